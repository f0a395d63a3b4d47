"""Perlin's gradient noise."""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, hash_uniform, lattice


def perlin(points: Tensor, seed: int = 0) -> Tensor:
    """Return smooth noise at (N, 3) points: about -1 to 1, and 0 at whole coordinates."""
    cell = points.floor()
    corners = lattice((2, 2, 2), points.device)  # (8, 3)
    within_cell = (points - cell)[:, None]

    # Each corner has a random gradient, from a hash of its coordinates and the axis.
    x, y, z = (cell.long()[:, None] + corners).unbind(2)
    corner_keys = (x << 42) + (y << 21) + z
    keys = corner_keys[..., None] * 3 + torch.arange(3, device=points.device)
    gradients = 4 * hash_uniform(keys, seed) - 2

    fade = within_cell**3 * (within_cell * (6 * within_cell - 15) + 10)
    weights = torch.where(corners > 0, fade, 1 - fade).prod(2)
    return (weights * dot(gradients, within_cell - corners)).sum(1)
