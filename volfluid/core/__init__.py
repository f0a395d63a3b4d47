"""Particles, meshes, the cell grid, SPH operators, the kernel runtime and errors."""
