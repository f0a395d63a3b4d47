"""The filters that smooth `screen`'s depth, and the normals of a depth map.

A radius is in particle spacings, so the look depends neither on the resolution nor on the distance.
No filter reaches across an edge in depth. A depth of 0 means no liquid.
"""

import math
from typing import Any

import torch
from torch import Tensor

from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
)
from volfluid.renderers.cameras.view import View, pixel_ray

_SAME_SURFACE = 2.5  # a larger step in depth is an edge
_ROUNDING = 0.3  # how far behind an edge the narrow-range filter takes the background to lie
_RANGE = 1.2  # the bilateral filters' standard deviation in depth
_TAPS = 7  # on each side of a pixel; a wider filter strides
_GAUSSIAN, _BILATERAL, _NARROW_RANGE = range(3)
_FLOW_RATE = 0.2  # under the quarter at which explicit diffusion turns unstable
# Each pass's direction and share of the radius. The last two remove what striding leaves.
_SEPARABLE = ((1, 0, 1.35), (0, 1, 1.35), (1, 0, 0.3), (0, 1, 0.3))
_WITH_DIAGONALS = ((1, 0, 1.0), (0, 1, 1.0), (1, 1, 0.75), (1, -1, 0.75), *_SEPARABLE[2:])
_FLOW_STRIDES = (0.09, 0.13, 0.18, 0.25) * 3 + (0.13, 0.09, 0.06, 0.04, 0.03)


@func
def _depth_at(view: View, depth: Floats, x: int, y: int) -> float:
    column, row = qd.math.clamp(x, 0, view.width - 1), qd.math.clamp(y, 0, view.height - 1)
    return float(depth[row * view.width + column])


@func
def _pixels(view: View, z: float, length: float) -> float:
    return float(length * qd.select(view.parallel, view.focal, view.focal / z))


@func
def _bell(t: float) -> float:
    """Return nearly a Gaussian whose standard deviation is 0.38, which ends at 1."""
    return float(qd.max(1.0 - t * t, 0.0) ** 2)


@func
def _pair(kind: Static, z: float, last: Any, other: Any) -> tuple[Any, float, float]:
    """Weigh the depths on a pixel's two sides. `last` holds the last ones on its own surface.

    Return the new `last`, the weighted sum of the two steps from `z`, and the sum of the weights.
    """
    same = (other > 0.0) & (qd.abs(other - last) < _SAME_SURFACE)  # so the range follows a slope
    steps, shares = other - z, qd.cast(same, qd.f32)
    if qd.static(kind == _BILATERAL):
        shares *= qd.Vector([_bell(0.38 * steps[side] / _RANGE) for side in qd.static(range(2))])
    if qd.static(kind == _NARROW_RANGE):  # noqa: SIM102 - only this test is known when compiling
        if not same.all():
            # What lies in front cancels the pair, to stay level. So does the background on both
            # sides, or it would push a droplet away.
            hidden = (same == 0) & (other > 0.0) & (other < last)
            steps = qd.select(same, steps, last - z + _ROUNDING)
            shares.fill(float(same.any() and not hidden.any()))
    return qd.select(same, other, last), shares.dot(steps), shares.sum()


@kernel(kind=(_GAUSSIAN, _BILATERAL, _NARROW_RANGE))
def _along(
    view: View, kind: Static, depth: Floats, dx: int, dy: int, reach: float, out: Floats
) -> None:
    """Filter the flat `depth` along (`dx`, `dy`) pixels, over `reach` spacings to each side."""
    schedule(Cost.ROW)
    for task in range(tasks(view.height, view.width)):
        y, first, end = span(task, view.width)
        for x in range(first, end):
            pixel = y * view.width + x
            z = depth[pixel]
            if z > 0.0:
                radius = _pixels(view, z, reach)
                stride = qd.max(radius / _TAPS, 1.0)
                total, weights, last, offset = 0.0, 1.0, qd.Vector([z, z]), stride
                is_clear = qd.min(x, y, view.width - 1 - x, view.height - 1 - y) > radius + 1.0
                while offset < radius:
                    step, other = int(offset + 0.5), qd.Vector([0.0, 0.0])
                    for side in qd.static(range(2)):
                        away = (2 * side - 1) * step
                        if is_clear:
                            other[side] = depth[pixel + away * (dy * view.width + dx)]
                        else:
                            other[side] = _depth_at(view, depth, x + away * dx, y + away * dy)
                    last, steps, shares = _pair(kind, z, last, other)
                    weight = _bell(offset * (1.0 / radius))
                    total, weights = total + weight * steps, weights + weight * shares
                    offset += stride
                z += total / weights
            out[pixel] = z


@kernel
def _bilateral(view: View, depth: Floats, reach: float, taps: int, out: Floats) -> None:
    """Filter the flat `depth` in 2D, with weights that fall with distance and with the depth's
    step.
    """
    schedule(Cost.MEDIUM)
    for pixel in range(depth.shape[0]):
        z = depth[pixel]
        if z > 0.0:
            x, y, radius = pixel % view.width, pixel // view.width, _pixels(view, z, reach)
            stride, total, weights = qd.max(radius / taps, 1.0), 0.0, 0.0
            most = int(radius / stride)
            for j in range(-most, most + 1):
                for i in range(-most, most + 1):
                    other = _depth_at(
                        view, depth, x + int(qd.round(i * stride)), y + int(qd.round(j * stride))
                    )
                    weight = _bell(i * stride / radius) * _bell(j * stride / radius)
                    weight *= _bell(0.38 * (other - z) / _RANGE) * float(other > 0.0)
                    total += weight * (other - z)
                    weights += weight
            z += total / weights
        out[pixel] = z


@kernel
def _flow(view: View, depth: Floats, reach: float, out: Floats) -> None:
    """Move the surface by its mean curvature, measured over `reach`."""
    schedule(Cost.LIGHT)
    for pixel in range(depth.shape[0]):
        z = depth[pixel]
        if z > 0.0:
            x, y, wanted = pixel % view.width, pixel // view.width, _pixels(view, z, reach)
            step = int(qd.ceil(wanted))
            near, gap = qd.Matrix.zero(qd.f32, 3, 3), reach * step / wanted
            for i, j in qd.static(qd.ndrange(3, 3)):
                other = _depth_at(view, depth, x + (i - 1) * step, y + (j - 1) * step)
                near[i, j] = qd.select(
                    other > 0.0 and qd.abs(other - z) < _SAME_SURFACE, other - z, 0.0
                )
            p, q = (near[2, 1] - near[0, 1]) / (2.0 * gap), (near[1, 2] - near[1, 0]) / (2.0 * gap)
            twist = (near[2, 2] + near[0, 0] - near[2, 0] - near[0, 2]) / 2.0
            bend = (1.0 + q * q) * (near[2, 1] + near[0, 1]) + (1.0 + p * p) * (
                near[1, 2] + near[1, 0]
            )
            z += _FLOW_RATE * (wanted / step) ** 2 * (bend - p * q * twist) / (1.0 + p * p + q * q)
        out[pixel] = z


def smoothed(view: View, depth: Tensor, name: str, radius: float) -> Tensor:
    """Return the flat `depth` after the filter of that `name`."""
    kinds = {
        "gaussian": _GAUSSIAN,
        "bilateral-separable": _BILATERAL,
        "narrow-range": _NARROW_RANGE,
    }
    depth, out = depth.clone(), torch.empty_like(depth)
    if name == "bilateral":
        _bilateral(view, depth, _SEPARABLE[0][2] * radius, _TAPS, out)
        _bilateral(view, out, _SEPARABLE[2][2] * radius, _TAPS // 2, depth)
    elif name == "curvature-flow":
        for stride in _FLOW_STRIDES * 2:
            _flow(view, depth, stride * radius, out)
            depth, out = out, depth
    else:
        for dx, dy, share in _WITH_DIAGONALS if name == "narrow-range" else _SEPARABLE:
            _along(view, kinds[name], depth, dx, dy, share * radius / math.hypot(dx, dy), out)
            depth, out = out, depth
    return depth


@kernel
def _box_means(
    view: View, values: Floats, coverage: Floats, reach: int, rows: Floats, out: Floats
) -> None:
    """Divide the sum of `values` by that of `coverage`, over a square of `reach` pixels to each
    side.
    """
    schedule(Cost.ROW)
    for task in range(tasks(view.height, view.width)):
        y, first, end = span(task, view.width)
        total, row, leftmost = qd.Vector([0.0, 0.0]), y * view.width, qd.max(first - reach, 0)
        for x in range(leftmost - reach, end):
            if x + reach < view.width:
                total += qd.Vector([values[row + x + reach], coverage[row + x + reach]])
            if x - reach > leftmost:
                total -= qd.Vector([values[row + x - reach - 1], coverage[row + x - reach - 1]])
            if x >= first:
                rows[2 * (row + x)], rows[2 * (row + x) + 1] = total.x, total.y
    schedule(Cost.LIGHT)
    for pixel in range(out.shape[0]):
        total = qd.Vector([0.0, 0.0])
        if coverage[pixel] > 0.0:
            y = pixel // view.width
            for step in range(qd.max(-reach, -y), qd.min(reach + 1, view.height - y)):
                at = 2 * (pixel + step * view.width)
                total += qd.Vector([rows[at], rows[at + 1]])
        out[pixel] = qd.max(total.x, 0.0) / qd.max(total.y, 1.0)


def evened(view: View, values: Tensor, coverage: Tensor, reach: int) -> Tensor:
    """Average (H, W) `values` over the covered pixels within `reach` of each."""
    out, rows = torch.empty_like(values), values.new_empty(2 * values.numel())
    _box_means(view, values.view(-1), coverage.view(-1), min(reach, view.width), rows, out.view(-1))
    return out


@func
def _tangent(view: View, depth: Floats, x: int, y: int, dx: int, dy: int) -> Vec:
    """Return the surface's step per pixel, from the neighbours that are on the same surface."""
    z = depth[y * view.width + x]
    ends = qd.Matrix.zero(qd.f32, 2, 3)
    origin, step = pixel_ray(view, x + 0.5, y + 0.5)
    for side in qd.static(range(2)):
        u, v = x + (2 * side - 1) * dx, y + (2 * side - 1) * dy
        other = _depth_at(view, depth, u, v)
        start, way = pixel_ray(view, u + 0.5, v + 0.5)
        end = origin + z * step + 1e-3 * (start - origin + z * (way - step))
        if other > 0.0 and qd.abs(other - z) < _SAME_SURFACE:
            end = start + other * way
        ends[side, :] = end
    return ends[1, :] - ends[0, :]


@kernel
def _normals(view: View, depth: Floats, out: Vectors) -> None:
    """Find each covered pixel's unit normal, as the cross product of the surface's two tangents."""
    schedule(Cost.LIGHT)
    for pixel in range(depth.shape[0]):
        if depth[pixel] > 0.0:
            x, y = pixel % view.width, pixel // view.width
            across = _tangent(view, depth, x, y, 0, 1).cross(_tangent(view, depth, x, y, 1, 0))
            out[pixel] = qd.select(
                across.norm_sqr() > 1e-24, across.normalized(1e-30), -view.forward
            )


def normals_of(view: View, depth: Tensor) -> Tensor:
    """Return unit normals toward the viewer, each from its own side of any edge."""
    normals = torch.zeros((len(depth), 3), device=depth.device)
    _normals(view, depth, normals)
    return normals
