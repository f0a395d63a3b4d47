"""Read a depth map: its normals, and means over the pixels that it covers.

A map is flat, row by row. Depths are in particle spacings, and 0 means no liquid.
"""

import torch
from torch import Tensor

from volfluid.core.runtime import (
    Cost,
    Floats,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec2,
)
from volfluid.renderers.cameras.view import View, pixel_ray

SAME_SURFACE = 2.5  # spacings. A larger step in depth is an edge; chosen by eye
_STUB = 1e-3  # of a pixel: a tangent's length where it has no neighbour, so that it is not 0


@func
def depth_at(view: View, depth: Floats, x: int, y: int) -> float:
    """Return the depth of a pixel. Beyond the picture, that of its edge holds."""
    column = qd.math.clamp(x, 0, view.width - 1)
    row = qd.math.clamp(y, 0, view.height - 1)
    return float(depth[row * view.width + column])


@func
def is_same_surface(depth: float, other: float) -> int:
    return int(other > 0.0 and qd.abs(other - depth) < SAME_SURFACE)


def normals_of(view: View, depth: Tensor) -> Tensor:
    """Return unit normals toward the viewer, each from its own side of any edge."""
    normals = torch.zeros((len(depth), 3), device=depth.device)
    _normals(view, depth, normals)
    return normals


@kernel
def _normals(view: View, depth: Floats, out: Vectors) -> None:
    """Find each covered pixel's unit normal, as the cross product of the surface's two tangents."""
    schedule(Cost.LIGHT)
    for pixel in range(depth.shape[0]):
        if depth[pixel] > 0.0:
            x = pixel % view.width
            y = pixel // view.width
            down = _tangent(view, depth, x, y, 0, 1)
            across = _tangent(view, depth, x, y, 1, 0)
            normal = down.cross(across)
            is_defined = normal.norm_sqr() > 1e-24
            out[pixel] = qd.select(is_defined, normal.normalized(1e-30), -view.forward)


@func
def _tangent(view: View, depth: Floats, x: int, y: int, dx: int, dy: int) -> Vec:
    """Return a tangent along (dx, dy): a central difference, or a one-sided one at an edge."""
    before = _neighbour_point(view, depth, x, y, -dx, -dy)
    after = _neighbour_point(view, depth, x, y, dx, dy)
    return after - before


@func
def _neighbour_point(view: View, depth: Floats, x: int, y: int, dx: int, dy: int) -> Vec:
    """Return the surface's point in the next pixel. Across an edge, it is almost this pixel's."""
    own_depth = depth[y * view.width + x]
    own_origin, own_step = pixel_ray(view, x + 0.5, y + 0.5)
    next_depth = depth_at(view, depth, x + dx, y + dy)
    next_origin, next_step = pixel_ray(view, x + dx + 0.5, y + dy + 0.5)

    level_step = next_origin - own_origin + own_depth * (next_step - own_step)
    point = own_origin + own_depth * own_step + _STUB * level_step
    if is_same_surface(own_depth, next_depth):
        point = next_origin + next_depth * next_step
    return point


def covered_mean(view: View, values: Tensor, coverage: Tensor, reach: int) -> Tensor:
    """Average (H, W) `values` over the covered pixels within `reach` of each."""
    out = torch.empty_like(values)
    row_sums = values.new_empty(2 * values.numel())
    reach = min(reach, view.width)
    _box_means(view, values.view(-1), coverage.view(-1), reach, row_sums, out.view(-1))
    return out


@kernel
def _box_means(
    view: View, values: Floats, coverage: Floats, reach: int, row_sums: Floats, out: Floats
) -> None:
    """Divide the sum of `values` by that of `coverage`, over `reach` pixels to each side.

    The first pass slides a window along each row, and leaves both sums in `row_sums`. The second
    adds those up along the columns.
    """
    schedule(Cost.ROW)
    for task in range(tasks(view.height, view.width)):
        y, first, end = span(task, view.width)
        row = y * view.width
        leftmost = qd.max(first - reach, 0)
        window = vec2(0.0)
        for x in range(leftmost - reach, end):
            entering = x + reach
            leaving = x - reach - 1
            if entering < view.width:
                window += vec2(values[row + entering], coverage[row + entering])
            if leaving >= leftmost:
                window -= vec2(values[row + leaving], coverage[row + leaving])
            if x >= first:
                row_sums[2 * (row + x)] = window.x
                row_sums[2 * (row + x) + 1] = window.y

    schedule(Cost.LIGHT)
    for pixel in range(out.shape[0]):
        total = vec2(0.0)
        if coverage[pixel] > 0.0:
            y = pixel // view.width
            for dy in range(qd.max(-reach, -y), qd.min(reach + 1, view.height - y)):
                index = 2 * (pixel + dy * view.width)
                total += vec2(row_sums[index], row_sums[index + 1])
        out[pixel] = qd.max(total.x, 0.0) / qd.max(total.y, 1.0)
