"""Surface tension and wetting, for both SPH solvers. Start with `tension`."""
