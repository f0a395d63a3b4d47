"""Light that has scattered many times within the liquid, by the diffusion approximation."""
