"""The sums over neighbours and walls that the SPH solvers are written with."""
