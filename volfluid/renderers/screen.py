"""`screen`: the particles' depth, smoothed in the picture, with no volume and no mesh.

The filter is Truong and Yuksel's narrow-range filter (2018). Its radius is in particle spacings, so
the look does not depend on the resolution or the distance.
"""

import torch
from torch import Tensor

from volfluid.core.runtime import Floats, Vec, Vectors, func, kernel, qd
from volfluid.renderers.camera import View, pixel_ray
from volfluid.renderers.image import Image
from volfluid.renderers.layers import Layer, draw_layers
from volfluid.renderers.spheres import draw_spheres
from volfluid.renderers.stage import Stage

_RADIUS = 0.72  # spheres this large leave no gap in a sheet of particles
_SAME_SURFACE = 2.5  # a larger step in depth is an edge
_TAPS = 8  # on each side of a pixel; a wider filter strides
# Each pass's direction and reach. The diagonal ones remove the streaks of the straight ones.
_PASSES = ((1, 0, 3.0), (0, 1, 3.0), (1, 1, 2.2), (1, -1, 2.2), (1, 0, 0.9), (0, 1, 0.9))


@func
def _depth_at(view: View, depth: Floats, x: int, y: int) -> float:
    return float(
        depth[
            qd.math.clamp(y, 0, view.height - 1) * view.width + qd.math.clamp(x, 0, view.width - 1)
        ]
    )


@kernel
def _smooth(
    view: View, depth: Floats, thickness: Floats, dx: int, dy: int, reach: float, out: Floats
) -> None:
    qd.loop_config(block_dim=1024)
    for pixel in range(depth.shape[0]):
        z, thick = depth[pixel], 0.0
        if z > 0.0:
            y = pixel // view.width
            x = pixel - y * view.width
            radius = (
                reach
                * qd.select(view.parallel, view.focal, view.focal / z)
                / qd.sqrt(float(dx * dx + dy * dy))
            )
            stride = qd.max(radius / _TAPS, 1.0)
            total, weights, thick, thick_weights = 0.0, 1.0, thickness[pixel], 1.0
            last = qd.Vector([z, z])
            for tap in range(1, int(radius / stride) + 1):
                step, weight = int(tap * stride + 0.5), (1.0 - (tap * stride / radius) ** 2) ** 2
                pair, hidden = 0.0, False
                for side in qd.static(range(2)):
                    u = qd.math.clamp(x + (2 * side - 1) * step * dx, 0, view.width - 1)
                    v = qd.math.clamp(y + (2 * side - 1) * step * dy, 0, view.height - 1)
                    other = depth[v * view.width + u]
                    if other > 0.0 and qd.abs(other - last[side]) < _SAME_SURFACE:
                        last[side] = other  # the range follows a slope
                        pair += other - z
                        thick += weight * thickness[v * view.width + u]
                        thick_weights += weight
                    elif other > 0.0 and other < last[side]:
                        hidden = True  # by something in front: leave out both sides, to stay level
                    else:
                        pair += last[side] - z + _RADIUS  # behind, which rounds the edge off
                if not hidden:
                    total += weight * pair
                    weights += 2.0 * weight
            z, thick = z + total / weights, thick / thick_weights
        out[pixel], out[depth.shape[0] + pixel] = z, thick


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
    qd.loop_config(block_dim=1024)
    for pixel in range(depth.shape[0]):
        if depth[pixel] > 0.0:
            x, y = pixel % view.width, pixel // view.width
            across = _tangent(view, depth, x, y, 0, 1).cross(_tangent(view, depth, x, y, 1, 0))
            out[pixel] = qd.select(
                across.norm_sqr() > 1e-24, across.normalized(1e-30), -view.forward
            )


def _layer(view: View, points: Tensor) -> Layer:
    spheres = draw_spheres(view, points, _RADIUS)
    depth, thickness = spheres.depth.view(-1), spheres.thickness.view(-1)
    for dx, dy, reach in _PASSES:
        smoothed = depth.new_empty(2 * len(depth))
        _smooth(view, depth, thickness, dx, dy, reach, smoothed)
        depth, thickness = smoothed.view(2, -1)
    normal = torch.zeros((len(depth), 3), device=depth.device)
    _normals(view, depth, normal)
    shape = view.height, view.width
    return Layer(depth.view(shape), normal.view(*shape, 3), thickness.view(shape), spheres.coverage)


def screen(stage: Stage) -> Image:
    points = stage.local_points(stage.frame.particles.positions)
    return draw_layers(stage, lambda view: _layer(view, points))
