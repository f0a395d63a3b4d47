"""The SPH solvers and what feeds them."""
