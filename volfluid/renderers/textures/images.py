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
    """Interpolate the texture that starts at texel `first`.

    Texel (0, 0) is at column 0 and row 0. A place outside reads the nearest edge.
    """
    x = lesser(qd.max(column, 0.0), width - 1.0)
    y = lesser(qd.max(row, 0.0), height - 1.0)
    left = qd.min(int(x), width - 2)
    top = qd.min(int(y), height - 2)

    upper_left = 3 * (first + top * width + left)
    lower_left = upper_left + 3 * width
    upper = qd.math.mix(load_vec(texels, upper_left), load_vec(texels, upper_left + 3), x - left)
    lower = qd.math.mix(load_vec(texels, lower_left), load_vec(texels, lower_left + 3), x - left)
    return qd.math.mix(upper, lower, y - top)


@func
def beside(texel: int, x: int, y: int, width: int, height: int, axis: int) -> tuple[int, int]:
    """Return the texels before and after `texel`, at (x, y), along an `axis`: 0 for x, 1 for y.

    At the border, the texel itself stands in for the missing one.
    """
    place = qd.select(axis, y, x)
    count = qd.select(axis, height, width)
    step = qd.select(axis, width, 1)
    before = texel - qd.select(place > 0, step, 0)
    after = texel + qd.select(place < count - 1, step, 0)
    return before, after


@kernel
def _soften(
    values: Floats, rows: int, height: int, row_length: int, channels: int, out: Floats
) -> None:
    """Blur maps of `height` rows each. A row has `row_length` values, and a texel `channels`."""
    schedule(Cost.ROW)
    for task in range(tasks(rows, row_length)):
        row, first, end = span(task, row_length)
        y = row % height
        middle = row * row_length
        above = middle - qd.select(y > 0, row_length, 0)
        below = middle + qd.select(y < height - 1, row_length, 0)
        for x in range(first, end):
            left = x - qd.select(x >= channels, channels, 0)
            right = x + qd.select(x + channels < row_length, channels, 0)
            columns = ivec(left, x, right)
            sums = vec(0.0)
            for k in qd.static(range(3)):
                at = columns[k]
                sums[k] = values[above + at] + values[below + at] + 2.0 * values[middle + at]
            out[middle + x] = (sums[0] + sums[2] + 2.0 * sums[1]) / 16.0


def soften(values: Tensor, times: int = 1) -> Tensor:
    """Blur (..., rows, columns, channels) by [1, 2, 1] / 4 along both sides. The sum is kept."""
    height, width, channels = values.shape[-3:]
    if values.numel() == 0:
        return values

    row_length = width * channels
    flat = floats(values).view(-1)
    for _ in range(times):
        blurred = torch.empty_like(flat)
        _soften(flat, len(flat) // row_length, height, row_length, channels, blurred)
        flat = blurred
    return flat.view(values.shape)


def resized(values: Tensor, size: tuple[int, int]) -> Tensor:
    """Interpolate (maps, rows, columns, channels) to a greater size. The mean is kept."""
    return interpolate(values.movedim(3, 1), size, mode="bilinear").movedim(1, 3)


def fitted(picture: Tensor, size: tuple[int, int], margin: float) -> Tensor:
    """Scale an (H, W, C) picture to fit a (width, height), and fill the rest with `margin`."""
    scale = min(size[1] / len(picture), size[0] / picture.shape[1])
    height, width = (max(round(side * scale), 1) for side in picture.shape[:2])
    planes = picture.permute(2, 0, 1)[None]
    scaled = interpolate(planes, (height, width), mode="bilinear", antialias=True)

    spare_x = size[0] - width
    spare_y = size[1] - height
    margins = spare_x // 2, spare_x - spare_x // 2, spare_y // 2, spare_y - spare_y // 2
    padded = torch.nn.functional.pad(scaled, margins, value=margin)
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
    height, width = values.shape
    flat = floats(values).view(-1)
    out = torch.empty_like(flat)
    _least_nearby(flat, width, height, reach, torch.empty_like(flat), out)
    return out.view(height, width)
