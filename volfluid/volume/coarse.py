"""The coarse grid on which thick liquid is smoothed, and the way between it and the volume's.

A coarse voxel is about one particle spacing wide and holds `ratio`³ of the volume's voxels, so each
coarse brick holds `ratio`³ of the volume's bricks.
"""

import torch
from torch import Tensor

from volfluid.core.runtime import Backend
from volfluid.core.tensors import lattice
from volfluid.volume.bricks import BRICK, Bricks, filter_axes, with_constants
from volfluid.volume.padding import pad

_APRON = 2  # the reach of the cubic B-spline
PADDED = BRICK + 2 * _APRON


def padded(coarse: Bricks, values: Tensor, backend: Backend) -> Tensor:
    """Return coarse values with the apron that `Refinement` reads."""
    return pad(values, coarse.neighbours, _APRON, backend)


def gradient_length(values: Tensor) -> Tensor:
    """Return |∇values| per coarse voxel, from `padded` values."""
    here, before, after = (slice(_APRON + shift, _APRON + shift + BRICK) for shift in (0, -1, 1))
    x = values[:, after, here, here] - values[:, before, here, here]
    y = values[:, here, after, here] - values[:, here, before, here]
    z = values[:, here, here, after] - values[:, here, here, before]
    return (x * x + y * y + z * z + 1e-12).sqrt() / 2


def child_ranges(coarse: Bricks, values: Tensor, ratio: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return every fine brick's coordinates, and the range of the `padded` values near it."""
    low = high = values.detach()[:, 1:-1, 1:-1, 1:-1]
    for axis in (1, 2, 3):
        width = BRICK // ratio
        parts = [(axis, child * width, width + 2) for child in range(ratio)]
        low = torch.stack([low.narrow(*part).amin(axis) for part in parts], axis)
        high = torch.stack([high.narrow(*part).amax(axis) for part in parts], axis)
    coords = coarse.coords[:, None] * ratio + lattice((ratio,) * 3, values.device)
    return coords.view(-1, 3), low.view(-1), high.view(-1)


class Refinement:
    """Carries values between the coarse bricks and some fine ones."""

    def __init__(self, coarse: Bricks, fine: Bricks, ratio: int) -> None:
        self._ratio, self._width = ratio, BRICK // ratio
        self.place = (coarse.find(fine.coords // ratio), *(fine.coords % ratio).unbind(1))
        centres = (torch.arange(BRICK).double() + 0.5) / ratio
        d = (centres[:, None] - (torch.arange(self._width + 2 * _APRON) - _APRON + 0.5)).abs()
        self.spline = ((2 - d).clamp_min(0) ** 3 - 4 * (1 - d).clamp_min(0) ** 3) / 6
        self._mean = torch.eye(self._width).repeat_interleave(ratio, 1) / ratio

    def refine(self, values: Tensor) -> Tensor:
        """Interpolate `padded` coarse values by the cubic B-spline."""
        windows = with_constants(values, 0.0)
        for axis in (1, 2, 3):
            windows = windows.unfold(axis, self._width + 2 * _APRON, self._width)
        return filter_axes(windows[self.place], self.spline)

    def means(self, values: Tensor) -> Tensor:
        """Return the means of fine `values` over each coarse voxel, brick by brick."""
        return filter_axes(values, self._mean)

    def coarsened(self, means: Tensor, elsewhere: Tensor) -> Tensor:
        """Return the coarse values `elsewhere`, with the fine bricks' `means` in their places."""
        blocks = with_constants(elsewhere, 0.0).view(-1, *(self._ratio, self._width) * 3)
        blocks.permute(0, 1, 3, 5, 2, 4, 6)[self.place] = means
        return blocks.view(-1, BRICK, BRICK, BRICK)[:-1]
