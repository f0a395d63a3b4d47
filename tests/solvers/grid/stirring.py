"""Random flows for the tests of the grid and of smoke."""

import torch

from volfluid.solvers.grid.staggered import StaggeredGrid, interior_faces

SHAPES = [(24, 20), (12, 16, 10)]


def stirred(shape):
    """Return a grid, and a velocity on it that is the same random one at each call."""
    grid = StaggeredGrid(shape, torch.device("cpu"))
    velocity = grid.zero_velocity()
    random = torch.Generator().manual_seed(0)
    for axis, component in enumerate(velocity):
        interior_faces(component, axis).normal_(generator=random)
    return grid, velocity
