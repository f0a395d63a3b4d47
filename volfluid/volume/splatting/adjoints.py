"""The gradients of `particle_to_grid` with respect to the particles. Each is a gather."""

from dataclasses import dataclass

from volfluid.core.runtime import (
    Cost,
    Floats,
    Longs,
    Vectors,
    ivec,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.volume.brick_keys import key_of, search_keys
from volfluid.volume.bricks import BRICK


@kernel
def spline_slopes(keys: Longs, points: Vectors, values: Floats, out: Vectors) -> None:
    """Find the gradient of what `sample` reads at each of (N, 3) points."""
    schedule(Cost.MEDIUM)
    for p in range(points.shape[0]):
        first, t = qd.floor(points[p], qd.i32) - 1, points[p] - qd.floor(points[p])
        weights = qd.Matrix.cols([0.5 * (1.0 - t) ** 2, 0.5 + t * (1.0 - t), 0.5 * t**2])
        slopes, total = qd.Matrix.cols([t - 1.0, 1.0 - 2.0 * t, t]), vec(0.0)
        brick, start = first >> 3, search_keys(keys, key_of(first >> 3)) * BRICK**3
        for i, j, k in qd.ndrange(3, 3, 3):
            voxel = first + ivec(i, j, k)
            if (voxel >> 3 != brick).any():
                brick, start = voxel >> 3, search_keys(keys, key_of(voxel >> 3)) * BRICK**3
            own = vec(weights[0, i], weights[1, j], weights[2, k])
            rise = vec(slopes[0, i], slopes[1, j], slopes[2, k]) * own.yzx * own.zxy
            total += values[start + (voxel & 7).dot(ivec(64, 8, 1))] * rise
        out[p] = total


@dataclass
class Shapes:
    """`Ellipsoids` less their extents, or the gradients of those."""

    centre: Vectors
    diagonal: Vectors
    mixed: Vectors
    amplitude: Floats


@kernel
def of_ellipsoids(keys: Longs, shapes: Shapes, extent: Vectors, by: Floats, out: Shapes) -> None:
    """Take the gradients `by` the voxels back to the ellipsoids that were stamped on them."""
    schedule(Cost.HEAVY)
    for p in range(extent.shape[0]):
        centre, diagonal, mixed = shapes.centre[p] - 0.5, shapes.diagonal[p], shapes.mixed[p]
        low, high = qd.ceil(centre - extent[p], qd.i32), qd.floor(centre + extent[p], qd.i32)
        first, squares, crossed, height = vec(0.0), vec(0.0), vec(0.0), 0.0
        for x in range(low.x, high.x + 1):
            for y in range(low.y, high.y + 1):
                slot = search_keys(keys, key_of(ivec(x, y, low.z) >> 3)) - (low.z >> 3)
                for z in range(low.z, high.z + 1):
                    d = vec(x, y, z) - centre
                    t = qd.max(1.0 - diagonal.dot(d * d) - 2.0 * mixed.dot(d.yzx * d.zxy), 0.0)
                    at = (slot + (z >> 3)) * BRICK**3 + (x & 7) * 64 + (y & 7) * 8 + (z & 7)
                    own = by[at] * t * t
                    first, height = first + own * d, height + own * t
                    squares, crossed = squares + own * d * d, crossed + own * d.yzx * d.zxy
        scale = 3.0 * shapes.amplitude[p]
        leaning = diagonal * first + mixed.zxy * first.yzx + mixed.yzx * first.zxy
        out.centre[p], out.amplitude[p] = 2.0 * scale * leaning, height
        out.diagonal[p], out.mixed[p] = -scale * squares, -2.0 * scale * crossed
