"""Neighbour search on a hashed grid, and the smoothing kernels that weigh neighbours."""
