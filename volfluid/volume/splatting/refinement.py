"""Carry values between the splat's coarse grid and its fine one, in plain torch."""

import functools

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import to_device
from volfluid.volume.bricks import BRICK, BRICK_SHAPE, Bricks, with_constants
from volfluid.volume.padding import APRON


@functools.cache
def spline_matrix(ratio: int) -> Tensor:
    """Return the cubic B-spline's weights along one axis: (8, 8 / ratio + 4) float64.

    A row is for one of a fine brick's voxels. A column is for one of the coarse voxels of its
    *window*, which are those that the brick covers and an apron.
    """
    fine_centres = (torch.arange(BRICK).double() + 0.5) / ratio
    coarse_centres = torch.arange(BRICK // ratio + 2 * APRON) - APRON + 0.5
    distance = (fine_centres[:, None] - coarse_centres).abs()
    return ((2 - distance).clamp_min(0) ** 3 - 4 * (1 - distance).clamp_min(0) ** 3) / 6


def _filter_axes(values: Tensor, matrix: Tensor) -> Tensor:
    """Apply an (outputs, inputs) matrix along each of the three axes of every brick."""
    matrix = to_device(matrix.to(values.dtype), values.device)
    return torch.einsum("nijk,ai,bj,ck->nabc", values, matrix, matrix, matrix).contiguous()


class GridTransfer:
    """Carries values between the coarse bricks and some of their children."""

    def __init__(self, coarse: Bricks, fine: Bricks, ratio: int) -> None:
        self._ratio = ratio
        self._width = BRICK // ratio  # of a fine brick, in coarse voxels
        parents = coarse.find(fine.coords >> (ratio.bit_length() - 1))
        # Each fine brick's parent, and which of its children it is along x, y and z.
        self._places = (parents, *(fine.coords & (ratio - 1)).unbind(1))

    def refine(self, padded: Tensor) -> Tensor:
        """Interpolate padded coarse values at the fine voxels, by the cubic B-spline."""
        windows = with_constants(padded, 0.0)
        for axis in (1, 2, 3):
            windows = windows.unfold(axis, self._width + 2 * APRON, self._width)
        return _filter_axes(windows[self._places], spline_matrix(self._ratio))

    def means(self, values: Tensor) -> Tensor:
        """Return the means of fine `values` over each coarse voxel, fine brick by fine brick."""
        averaging = torch.eye(self._width).repeat_interleave(self._ratio, 1) / self._ratio
        return _filter_axes(values, averaging)

    def coarsen(self, means: Tensor, elsewhere: Tensor) -> Tensor:
        """Return coarse values: the `means` where there is a fine brick, and else `elsewhere`."""
        blocks = with_constants(elsewhere, 0.0).view(-1, *(self._ratio, self._width) * 3)
        blocks.permute(0, 1, 3, 5, 2, 4, 6)[self._places] = means
        return blocks.view(-1, *BRICK_SHAPE)[:-1]
