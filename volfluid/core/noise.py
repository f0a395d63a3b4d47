"""Perlin's gradient noise."""

import torch
from torch import Tensor

from volfluid.core.tensors import dot, lattice, uniform


def perlin(points: Tensor, seed: int = 0) -> Tensor:
    """Return smooth noise at (N, 3) points: about -1 to 1, and 0 at whole coordinates."""
    cell = points.floor()
    t, total = points - cell, torch.zeros_like(points[:, 0])
    eased = t**3 * (t * (6 * t - 15) + 10)
    for corner in lattice((2, 2, 2), points.device):
        x, y, z = (cell.long() + corner).unbind(1)
        key = (x << 42) + (y << 21) + z
        gradient = torch.stack([4 * uniform(key, 3 * seed + k) - 2 for k in range(3)], 1)
        total += torch.where(corner > 0, eased, 1 - eased).prod(1) * dot(gradient, t - corner)
    return total
