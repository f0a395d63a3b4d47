"""The way between the coarse grid and the volume's own."""

import functools

import torch
from torch import Tensor

from volfluid.core.transfer import to_device
from volfluid.volume.bricks import BRICK, Bricks, with_constants
from volfluid.volume.padding import APRON


@functools.cache
def spline_matrix(ratio: int) -> Tensor:
    """Return the weights of a window of coarse voxels for each of a brick's eight, on one axis."""
    centres = (torch.arange(BRICK).double() + 0.5) / ratio
    d = (centres[:, None] - (torch.arange(BRICK // ratio + 2 * APRON) - APRON + 0.5)).abs()
    return ((2 - d).clamp_min(0) ** 3 - 4 * (1 - d).clamp_min(0) ** 3) / 6


def _filter_axes(values: Tensor, matrix: Tensor) -> Tensor:
    """Apply an (outputs, inputs) matrix along each of the three axes of every brick."""
    matrix = to_device(matrix.to(values.dtype), values.device)
    return torch.einsum("nijk,ai,bj,ck->nabc", values, matrix, matrix, matrix).contiguous()


class Refinement:
    """Carries values between the coarse bricks and some fine ones."""

    def __init__(self, coarse: Bricks, fine: Bricks, ratio: int) -> None:
        self._ratio, self._width = ratio, BRICK // ratio
        parents = fine.coords >> ratio.bit_length() - 1
        self.place = (coarse.find(parents), *(fine.coords & ratio - 1).unbind(1))

    def refine(self, values: Tensor) -> Tensor:
        """Interpolate padded coarse values by the cubic B-spline."""
        windows = with_constants(values, 0.0)
        for axis in (1, 2, 3):
            windows = windows.unfold(axis, self._width + 2 * APRON, self._width)
        return _filter_axes(windows[self.place], spline_matrix(self._ratio))

    def means(self, values: Tensor) -> Tensor:
        """Return the means of fine `values` over each coarse voxel, brick by brick."""
        mean = torch.eye(self._width).repeat_interleave(self._ratio, 1) / self._ratio
        return _filter_axes(values, mean)

    def coarsened(self, means: Tensor, elsewhere: Tensor) -> Tensor:
        """Return the coarse values `elsewhere`, with the fine bricks' `means` in their places."""
        blocks = with_constants(elsewhere, 0.0).view(-1, *(self._ratio, self._width) * 3)
        blocks.permute(0, 1, 3, 5, 2, 4, 6)[self.place] = means
        return blocks.view(-1, BRICK, BRICK, BRICK)[:-1]
