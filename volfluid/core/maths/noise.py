"""Perlin's gradient noise."""

from collections.abc import Sequence

import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, hash_uniform, lattice


def _gradients(x: Tensor, y: Tensor, z: Tensor, seed: int) -> Tensor:
    """Return the (..., 3) random gradients at whole coordinates, by a hash of each axis."""
    corner_keys = (x << 42) + (y << 21) + z
    keys = corner_keys[..., None] * 3 + torch.arange(3, device=x.device)
    return 4 * hash_uniform(keys, seed) - 2


def _fade(t: Tensor) -> Tensor:
    return t**3 * (t * (6 * t - 15) + 10)


def perlin(points: Tensor, seed: int = 0) -> Tensor:
    """Return smooth noise at (N, 3) points: about -1 to 1, and 0 at whole coordinates."""
    cell = points.floor()
    corners = lattice((2, 2, 2), points.device)  # (8, 3)
    within_cell = (points - cell)[:, None]
    x, y, z = (cell.long()[:, None] + corners).unbind(2)

    fade = _fade(within_cell)
    weights = torch.where(corners > 0, fade, 1 - fade).prod(2)
    return (weights * dot(_gradients(x, y, z, seed), within_cell - corners)).sum(1)


def perlin_on_lattice(coordinates: Sequence[Tensor], seed: int = 0) -> Tensor:
    """Return `perlin` at all (X, Y, Z) combinations of some coordinates along the three axes.

    The weights are products over the axes, so each gradient is hashed only once.
    """
    corners = [torch.cat([along.floor(), along.floor() + 1]).unique() for along in coordinates]
    x, y, z = torch.meshgrid(*(whole.long() for whole in corners), indexing="ij")
    terms = _gradients(x, y, z, seed)  # one for each component of the gradients
    for axis, (along, whole) in enumerate(zip(coordinates, corners, strict=True)):
        below = torch.searchsorted(whole, along.floor())
        within_cell = (along - along.floor())[:, None, None, None]
        lower = terms[below]
        upper = terms[below + 1]
        lower[..., axis] *= within_cell[..., 0]
        upper[..., axis] *= within_cell[..., 0] - 1
        terms = (lower + _fade(within_cell) * (upper - lower)).movedim(0, 2)  # the next axis leads
    return terms[..., 0] + terms[..., 1] + terms[..., 2]
