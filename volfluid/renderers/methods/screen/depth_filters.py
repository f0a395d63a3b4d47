"""The filters that smooth `screen`'s depth map.

A radius is in particle spacings, so the look depends neither on the resolution nor on the distance.
No filter reaches across an edge in depth. The narrow-range filter is Truong and Yuksel's.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Vec2,
    func,
    kernel,
    qd,
    schedule,
    span,
    tasks,
    vec2,
)
from volfluid.renderers.cameras.view import View
from volfluid.renderers.methods.screen.depth_maps import SAME_SURFACE, depth_at, is_same_surface

_GAUSSIAN, _BILATERAL, _NARROW_RANGE = range(3)  # the kinds of weights of a 1D pass
_BELL_DEVIATION = 0.38  # the standard deviation of `_bell`, which is 1 / √7
_FLOW_RATE = 0.2  # under the quarter at which explicit diffusion turns unstable

# The rest are chosen by eye.
_TAPS = 7  # on each side of a pixel. A wider filter strides, so that its cost stays the same
_RANGE_DEVIATION = 1.2  # spacings: the bilateral filters' standard deviation in depth
_BACKGROUND_OFFSET = 0.3  # spacings behind an edge, where narrow-range takes the background to lie
_WIDE = 1.35  # of the radius: the reach of a filter's main passes
_FINE = 0.3  # and of its last ones, which remove what striding leaves
# The reach of each step of curvature flow, in radii. Varied steps smooth all wavelengths alike.
_FLOW_REACHES = ((0.09, 0.13, 0.18, 0.25) * 3 + (0.13, 0.09, 0.06, 0.04, 0.03)) * 2


class _Pass(NamedTuple):
    """One 1D pass: its direction in pixels, and its reach in radii."""

    dx: int
    dy: int
    reach: float


_FINE_PASSES = _Pass(1, 0, _FINE), _Pass(0, 1, _FINE)
_AXIS_PASSES = _Pass(1, 0, _WIDE), _Pass(0, 1, _WIDE), *_FINE_PASSES
_STAR_PASSES = (
    _Pass(1, 0, 1.0),
    _Pass(0, 1, 1.0),
    _Pass(1, 1, 0.75),
    _Pass(1, -1, 0.75),
    *_FINE_PASSES,
)


@func
def _in_pixels(view: View, depth: float, length: float) -> float:
    """Return how many pixels a `length` covers at a `depth`."""
    return float(length * qd.select(view.parallel, view.focal, view.focal / depth))


@func
def _bell(t: float) -> float:
    """Return the biweight kernel, which is nearly a Gaussian but ends at 1."""
    return float(qd.max(1.0 - t * t, 0.0) ** 2)


@func
def _range_weight(step: float) -> float:
    """Return a bilateral filter's weight for a `step` in depth."""
    return _bell(_BELL_DEVIATION * step / _RANGE_DEVIATION)


# Separable filters


def _separable(
    kind: int, passes: Sequence[_Pass], view: View, depth: Tensor, radius: float
) -> Tensor:
    """Filter the depth in 1D passes, with one `kind` of weights."""
    depth = depth.clone()
    spare = torch.empty_like(depth)
    for dx, dy, reach in passes:
        _filter_along(view, kind, depth, dx, dy, reach * radius / math.hypot(dx, dy), spare)
        depth, spare = spare, depth
    return depth


@kernel(kind=(_GAUSSIAN, _BILATERAL, _NARROW_RANGE))
def _filter_along(
    view: View, kind: Static, depth: Floats, dx: int, dy: int, reach: float, out: Floats
) -> None:
    """Filter the `depth` along (`dx`, `dy`) pixels, over `reach` spacings to each side."""
    schedule(Cost.ROW)
    for task in range(tasks(view.height, view.width)):
        y, first, end = span(task, view.width)
        for x in range(first, end):
            pixel = y * view.width + x
            z = depth[pixel]
            if z > 0.0:
                z += _mean_step(view, kind, depth, x, y, dx, dy, _in_pixels(view, z, reach))
            out[pixel] = z


@func
def _mean_step(
    view: View, kind: Static, depth: Floats, x: int, y: int, dx: int, dy: int, radius: float
) -> float:
    """Return the weighted mean step in depth from a pixel, over `radius` pixels each way."""
    pixel = y * view.width + x
    z = depth[pixel]
    stride = qd.max(radius / _TAPS, 1.0)
    is_far_from_border = qd.min(x, y, view.width - 1 - x, view.height - 1 - y) > radius + 1.0

    total = 0.0
    total_weight = 1.0
    last = vec2(z, z)
    offset = stride
    while offset < radius:
        taps = vec2(0.0)
        for side in qd.static(range(2)):
            away = (2 * side - 1) * int(offset + 0.5)
            if is_far_from_border:  # which spares the clamps
                taps[side] = depth[pixel + away * (dy * view.width + dx)]
            else:
                taps[side] = depth_at(view, depth, x + away * dx, y + away * dy)

        last, steps, range_weights = _weigh_taps(kind, z, last, taps)
        spatial_weight = _bell(offset * (1.0 / radius))
        total += spatial_weight * range_weights.dot(steps)
        total_weight += spatial_weight * range_weights.sum()
        offset += stride
    return total / total_weight


@func
def _weigh_taps(kind: Static, z: float, last: Vec2, taps: Vec2) -> tuple[Vec2, Vec2, Vec2]:
    """Weigh the depths at one offset on the two sides of a pixel of depth `z`.

    `last` holds the last depths that were on the pixel's own surface. Taps are compared with those,
    so that the filter follows a slope. Return the new `last`, the steps from `z` and their weights.
    """
    is_same = (taps > 0.0) & (qd.abs(taps - last) < SAME_SURFACE)
    steps = taps - z
    weights = qd.cast(is_same, qd.f32)
    if qd.static(kind == _BILATERAL):
        weights *= vec2(_range_weight(steps[0]), _range_weight(steps[1]))
    if qd.static(kind == _NARROW_RANGE):  # noqa: SIM102 - only this test is known when compiling
        if not is_same.all():
            # A tap on the background is clamped. One on something in front cancels the pair, to
            # stay level. So does the background on both sides, or it would push a droplet away.
            is_in_front = (is_same == 0) & (taps > 0.0) & (taps < last)
            steps = qd.select(is_same, steps, last - z + _BACKGROUND_OFFSET)
            weights.fill(qd.select(is_same.any() and not is_in_front.any(), 1.0, 0.0))
    return qd.select(is_same, taps, last), steps, weights


# The bilateral filter in 2D


def _bilateral(view: View, depth: Tensor, radius: float) -> Tensor:
    rough = torch.empty_like(depth)
    out = torch.empty_like(depth)
    _bilateral_pass(view, depth, _WIDE * radius, _TAPS, rough)
    _bilateral_pass(view, rough, _FINE * radius, _TAPS // 2, out)
    return out


@kernel
def _bilateral_pass(view: View, depth: Floats, reach: float, taps: int, out: Floats) -> None:
    """Filter the `depth`, with weights that fall with the distance and with the step in depth."""
    schedule(Cost.MEDIUM)
    for pixel in range(depth.shape[0]):
        z = depth[pixel]
        if z > 0.0:
            radius = _in_pixels(view, z, reach)
            stride = qd.max(radius / taps, 1.0)
            count = int(radius / stride)
            total = 0.0
            total_weight = 0.0
            for j in range(-count, count + 1):
                for i in range(-count, count + 1):
                    x = pixel % view.width + int(qd.round(i * stride))
                    y = pixel // view.width + int(qd.round(j * stride))
                    other = depth_at(view, depth, x, y)
                    spatial_weight = _bell(i * stride / radius) * _bell(j * stride / radius)
                    weight = qd.select(other > 0.0, spatial_weight * _range_weight(other - z), 0.0)
                    total += weight * (other - z)
                    total_weight += weight
            z += total / total_weight
        out[pixel] = z


# Curvature flow


def _curvature_flow(view: View, depth: Tensor, radius: float) -> Tensor:
    depth = depth.clone()
    spare = torch.empty_like(depth)
    for reach in _FLOW_REACHES:
        _flow_step(view, depth, reach * radius, spare)
        depth, spare = spare, depth
    return depth


@kernel
def _flow_step(view: View, depth: Floats, reach: float, out: Floats) -> None:
    """Move the surface by its mean curvature, measured by central differences over `reach`."""
    schedule(Cost.LIGHT)
    for pixel in range(depth.shape[0]):
        z = depth[pixel]
        if z > 0.0:
            x = pixel % view.width
            y = pixel // view.width
            exact_stride = _in_pixels(view, z, reach)
            stride = int(qd.ceil(exact_stride))
            h = reach * stride / exact_stride  # that stride in spacings

            # The depths around the pixel, less its own. Across an edge they count as level.
            near = qd.Matrix.zero(qd.f32, 3, 3)
            for i, j in qd.static(qd.ndrange(3, 3)):
                other = depth_at(view, depth, x + (i - 1) * stride, y + (j - 1) * stride)
                near[i, j] = qd.select(is_same_surface(z, other), other - z, 0.0)

            # The slopes, and the second derivatives times h².
            z_x = (near[2, 1] - near[0, 1]) / (2.0 * h)
            z_y = (near[1, 2] - near[1, 0]) / (2.0 * h)
            z_xx = near[2, 1] + near[0, 1]
            z_yy = near[1, 2] + near[1, 0]
            z_xy = (near[2, 2] + near[0, 0] - near[2, 0] - near[0, 2]) / 4.0

            bend = (1.0 + z_y * z_y) * z_xx + (1.0 + z_x * z_x) * z_yy - 2.0 * z_x * z_y * z_xy
            rate = _FLOW_RATE * (exact_stride / stride) ** 2
            z += rate * bend / (1.0 + z_x * z_x + z_y * z_y)
        out[pixel] = z


# By the values of `render.filter`. Each takes the view, the flat depth and the radius.
DEPTH_FILTERS: dict[str, Callable[[View, Tensor, float], Tensor]] = {
    "narrow-range": functools.partial(_separable, _NARROW_RANGE, _STAR_PASSES),
    "bilateral": _bilateral,
    "bilateral-separable": functools.partial(_separable, _BILATERAL, _AXIS_PASSES),
    "gaussian": functools.partial(_separable, _GAUSSIAN, _AXIS_PASSES),
    "curvature-flow": _curvature_flow,
}
