"""Choose an implementation of the walls."""

import torch

from volfluid.core.runtime import Backend
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.walls.compiled import CompiledWalls
from volfluid.solvers.walls.differentiable import DifferentiableWalls
from volfluid.solvers.walls.reference import Walls


def make_walls(
    backend: Backend, obstacles: Obstacles, device: torch.device, differentiable: bool = False
) -> Walls:
    """Return the walls of a `backend`. Those of "torch" are always differentiable."""
    if backend == "torch":
        return Walls()
    if differentiable:
        return DifferentiableWalls(obstacles, device)
    return CompiledWalls(obstacles, device)
