"""The walls, the solids and gravity, as whitewater meets them within one frame."""

from dataclasses import replace

from torch import Tensor

from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.walls.compiled import CompiledWalls
from volfluid.solvers.walls.reference import WallContact, wall_profile


class Surroundings:
    """Obstacles that stand still in the tank's frame, and the (3,) `gravity` in that frame."""

    def __init__(self, obstacles: Obstacles, gravity: Tensor) -> None:
        # Walls leave it to the liquid's solver to stop particles at a free solid that moves.
        still = tuple(replace(solid, moves=False) for solid in obstacles.solids)
        obstacles = replace(obstacles, solids=still)

        self.gravity = gravity
        self._obstacles = obstacles
        self._walls = CompiledWalls(obstacles, gravity.device)

    def move(self, positions: Tensor, velocities: Tensor, dt: float) -> tuple[Tensor, Tensor]:
        """Return the positions and velocities after `dt`, with what the walls have stopped."""
        obstacles = self._obstacles
        return self._walls.move(obstacles, obstacles, positions, velocities, dt, 0.0)

    def contact(self, positions: Tensor) -> WallContact:
        """Return how much of each point's neighbourhood the walls and the solids fill."""
        return self._walls.contact(self._obstacles, positions, wall_profile(Smoothing.CUBIC))
