"""TEMPORARY: for benchmarks/validation/air.py."""

import importlib
from typing import Any

from volfluid.solvers.grid.staggered import StaggeredGrid


class Flow:
    """TEMPORARY."""

    def __init__(
        self, shape: Any, device: Any, slip: bool = True, lid: float = 0.0, maccormack: bool = False
    ) -> None:
        grid = StaggeredGrid(shape, device, slip, lid)
        solver = importlib.import_module("volfluid.solvers.smoke.step").AirSolver
        self._air = solver(grid, maccormack=maccormack)
        self.velocity = grid.zero_velocity()

    def step(self, dt: float, viscosity: float) -> None:
        self.velocity, _ = self._air.step(self.velocity, dt, viscosity)
