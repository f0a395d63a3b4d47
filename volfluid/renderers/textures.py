"""RGB textures, stored flat as (rows, columns, 3): reading them in kernels, and blurring them."""

import torch
from torch import Tensor

from volfluid.core.inline import lesser, load_vec
from volfluid.core.runtime import Floats, Vec, func, qd


@func
def bilinear(texels: Floats, first: int, width: int, height: int, column: float, row: float) -> Vec:
    """Interpolate the texture from texel `first` on. Texel (0, 0) is at (0, 0); edges hold."""
    x, y = lesser(qd.max(column, 0.0), width - 1.0), lesser(qd.max(row, 0.0), height - 1.0)
    i, j = qd.min(int(x), width - 2), qd.min(int(y), height - 2)
    at = 3 * (first + j * width + i)
    above = qd.math.mix(load_vec(texels, at), load_vec(texels, at + 3), x - i)
    below = qd.math.mix(
        load_vec(texels, at + 3 * width), load_vec(texels, at + 3 * width + 3), x - i
    )
    return qd.math.mix(above, below, y - j)


def _sides(values: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Return each texel's neighbour before and after it along `axis`, repeating the edges."""
    count = values.shape[axis]
    wide = torch.cat([values.narrow(axis, 0, 1), values, values.narrow(axis, count - 1, 1)], axis)
    return wide.narrow(axis, 0, count), wide.narrow(axis, 2, count)


def soften(values: Tensor, times: int = 1, axes: tuple[int, ...] = (-2, -3)) -> Tensor:
    """Blur (..., rows, columns, channels) by [1, 2, 1] / 4 along the `axes`. The sum is kept."""
    for axis in axes * times:
        before, after = _sides(values, axis)
        values = (before + after).add_(values, alpha=2).mul_(0.25)
    return values


def double(values: Tensor) -> Tensor:
    """Interpolate (..., rows, columns, channels) to twice the size. The mean is kept."""
    for axis in (-2, -3):
        halves = [values.lerp(side, 0.25) for side in _sides(values, axis)]
        values = torch.stack(halves, axis).flatten(axis - 1, axis)
    return values


def least_nearby(values: Tensor, times: int = 1) -> Tensor:
    """Replace each of (rows, columns) values by the least within `times` texels."""
    for axis in (-1, -2) * times:
        before, after = _sides(values, axis)
        values = values.minimum(before).minimum(after)
    return values
