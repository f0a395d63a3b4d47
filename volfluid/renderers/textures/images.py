"""RGB textures, stored flat as (rows, columns, 3): reading them in kernels, and blurring them."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from volfluid.core.maths.inline import FAR, lesser, load_vec
from volfluid.core.runtime import (
    Cost,
    Floats,
    Vec,
    floats,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec,
)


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


@func
def beside(texel: int, x: int, y: int, width: int, height: int, axis: int) -> tuple[int, int]:
    """Return the texels before and after one. At the border it stands in for them."""
    at = qd.select(axis, y, x)
    count = qd.select(axis, height, width)
    step = qd.select(axis, width, 1)
    return texel - step * int(at > 0), texel + step * int(at < count - 1)


@kernel
def _soften(values: Floats, rows: int, height: int, length: int, step: int, out: Floats) -> None:
    """Blur maps of `height` rows each. A row has `length` values, and a texel `step` of them."""
    schedule(Cost.ROW)
    for task in range(tasks(rows, length)):
        row, first, end = span(task, length)
        y, middle = row % height, row * length
        above, below = middle - length * int(y > 0), middle + length * int(y < height - 1)
        for x in range(first, end):
            columns = ivec(x - step * int(x >= step), x, x + step * int(x + step < length))
            sums = vec(0.0)
            for k in qd.static(range(3)):
                at = columns[k]
                sums[k] = values[above + at] + values[below + at] + 2.0 * values[middle + at]
            out[middle + x] = (sums[0] + sums[2] + 2.0 * sums[1]) / 16.0


def soften(values: Tensor, times: int = 1) -> Tensor:
    """Blur (..., rows, columns, channels) by [1, 2, 1] / 4 along both sides. The sum is kept."""
    height, width, step = values.shape[-3:]
    if values.numel() == 0:
        return values
    flat, length = floats(values).view(-1), width * step
    for _ in range(times):
        given, flat = flat, torch.empty_like(flat)
        _soften(given, len(flat) // length, height, length, step, flat)
    return flat.view(values.shape)


def resized(values: Tensor, size: tuple[int, int]) -> Tensor:
    """Interpolate (maps, rows, columns, channels) to a greater size. The mean is kept."""
    return interpolate(values.movedim(3, 1), size, mode="bilinear").movedim(1, 3)


def fitted(picture: Tensor, size: tuple[int, int], margin: float) -> Tensor:
    """Scale an (H, W, C) picture to fit `size`, and fill the rest with `margin`."""
    scale = min(size[1] / len(picture), size[0] / picture.shape[1])
    height, width = (max(round(side * scale), 1) for side in picture.shape[:2])
    planes = picture.permute(2, 0, 1)[None]
    scaled = interpolate(planes, (height, width), mode="bilinear", antialias=True)
    x, y = size[0] - width, size[1] - height
    padded = torch.nn.functional.pad(scaled, (x // 2, x - x // 2, y // 2, y - y // 2), value=margin)
    return padded[0].permute(1, 2, 0).contiguous()


@kernel
def _least_nearby(
    values: Floats, width: int, height: int, reach: int, in_row: Floats, out: Floats
) -> None:
    """Take the minimum over a square of texels, along the rows and then along the columns."""
    schedule(Cost.ROW)
    for task in range(tasks(height, width)):
        y, first, end = span(task, width)
        for x in range(first, end):
            least = FAR
            for column in range(qd.max(x - reach, 0), qd.min(x + reach + 1, width)):
                least = lesser(least, values[y * width + column])
            in_row[y * width + x] = least
    schedule(Cost.ROW)
    for task in range(tasks(height, width)):
        y, first, end = span(task, width)
        for x in range(first, end):
            least = FAR
            for row in range(qd.max(y - reach, 0), qd.min(y + reach + 1, height)):
                least = lesser(least, in_row[row * width + x])
            out[y * width + x] = least


def least_nearby(values: Tensor, reach: int = 1) -> Tensor:
    """Replace each of (rows, columns) values, up to FAR, by the least within `reach` texels."""
    flat, (height, width) = floats(values).view(-1), values.shape
    out = torch.empty_like(flat)
    _least_nearby(flat, width, height, reach, torch.empty_like(flat), out)
    return out.view(height, width)
