"""Marching cubes over a sparse grid, and what is done to a mesh before it is exported."""
