"""Transfer values between particles and bricks by the quadratic B-spline. Lengths are in voxels.

The bricks must hold the 3³ voxels around each particle. `deposit` and `sample` are each other's
adjoints, and each has a compiled kernel and a plain-torch twin.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from volfluid.core.pytorch.autograd import with_pullback
from volfluid.core.runtime import (
    EITHER,
    Backend,
    Cost,
    Floats,
    Ints,
    IntVec,
    Longs,
    Static,
    Vec,
    Vectors,
    floats,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.volume.brick_keys import key_of, search_keys
from volfluid.volume.bricks import BRICK, BRICK_VOXELS, Bricks, voxel_index
from volfluid.volume.splatting.accumulation import (
    FIXED_POINT_ONE,
    Stencil,
    fixed_point_zeros,
    from_fixed_point,
    sum_stencils,
    voxel_planes,
)


@func
def _brick_start(keys: Longs, brick: IntVec) -> int:
    """Return where a brick's values start. It must be in the set."""
    return search_keys(keys, key_of(brick)) * BRICK_VOXELS


@func
def _quadratic_weights(t: Vec) -> Any:
    """Return the weights of three voxels, as columns, for a point `t` into the middle one."""
    return qd.Matrix.cols([0.5 * (1.0 - t) ** 2, 0.5 + t * (1.0 - t), 0.5 * t**2])


@kernel(gathers=EITHER)
def _transfer(
    keys: Longs, points: Vectors, gathers: Static, total: Ints, values: Floats, out: Floats
) -> None:
    """Scatter to the fixed-point `total` from (N, 3) points, or else gather `out` at them.

    To scatter, `values` has a value for each point, or one for all. To gather, it has the voxels'.
    """
    schedule(Cost.MEDIUM)
    for p in range(points.shape[0]):
        first = qd.floor(points[p], qd.i32) - 1
        weights = _quadratic_weights(points[p] - qd.floor(points[p]))

        # The voxels lie in up to 2 x 2 x 2 bricks. Only those that they reach are searched for.
        starts = qd.Vector([_brick_start(keys, first >> 3)] * 8)
        reaches_next = int((first & 7) > BRICK - 3)
        for corner in range(1, 8):
            step = qd.Vector([corner >> 2, (corner >> 1) & 1, corner & 1])
            if (step <= reaches_next).all():
                starts[corner] = _brick_start(keys, (first >> 3) + step)

        gathered = 0.0
        scattered = FIXED_POINT_ONE * values[qd.min(p, values.shape[0] - 1)]
        for i, j, k in qd.static(qd.ndrange(3, 3, 3)):
            x = (first.x & 7) + i
            y = (first.y & 7) + j
            z = (first.z & 7) + k
            start = starts[(x >> 3) * 4 + (y >> 3) * 2 + (z >> 3)]
            at = start + voxel_index(x & 7, y & 7, z & 7)
            weight = weights[0, i] * weights[1, j] * weights[2, k]
            if qd.static(gathers):
                gathered += weight * values[at]
            else:
                total[at] += qd.floor(weight * scattered + 0.5, qd.i32)
        if qd.static(gathers):
            out[p] = gathered


@kernel
def _gather_gradients(keys: Longs, points: Vectors, values: Floats, out: Vectors) -> None:
    """Find the gradient in space of what `sample` reads at each of (N, 3) points."""
    schedule(Cost.MEDIUM)
    for p in range(points.shape[0]):
        first = qd.floor(points[p], qd.i32) - 1
        t = points[p] - qd.floor(points[p])
        weights = _quadratic_weights(t)
        slopes = qd.Matrix.cols([t - 1.0, 1.0 - 2.0 * t, t])

        gradient = vec(0.0)
        brick = first >> 3
        start = _brick_start(keys, brick)
        for i, j, k in qd.ndrange(3, 3, 3):
            voxel = first + ivec(i, j, k)
            if ((voxel >> 3) != brick).any():
                brick = voxel >> 3
                start = _brick_start(keys, brick)
            weight = vec(weights[0, i], weights[1, j], weights[2, k])
            weight_gradient = (
                vec(slopes[0, i], slopes[1, j], slopes[2, k]) * weight.yzx * weight.zxy
            )
            x, y, z = voxel & 7
            gradient += values[start + voxel_index(x, y, z)] * weight_gradient
        out[p] = gradient


def _sample_gradients(bricks: Bricks, values: Tensor, points: Tensor) -> Tensor:
    out = torch.empty_like(points)
    _gather_gradients(bricks.keys, points, values.view(-1), out)
    return out


def _stencils(bricks: Bricks, points: Tensor) -> Iterator[Stencil]:
    """Yield the B-spline's weights in plain torch."""
    first = points.detach().floor().long() - 1
    for centres, indices in voxel_planes(bricks, first, 3):
        distance = (centres - points[:, None]).abs()
        per_axis = torch.where(distance < 0.5, 0.75 - distance**2, 0.5 * (1.5 - distance) ** 2)
        x, y, z = per_axis.unbind(2)
        yield x * y * z, indices


def deposit(
    bricks: Bricks, points: Tensor, scale: float, backend: Backend, amounts: Tensor | None = None
) -> Tensor:
    """Spread `scale` times each of (N,) `amounts`, or 1, from (N, 3) points onto the bricks."""
    amounts = points.new_ones(1) if amounts is None else amounts
    if backend == "torch":
        weighted = ((amounts[:, None] * weights, at) for weights, at in _stencils(bricks, points))
        return scale * sum_stencils(bricks, weighted, points)

    inputs = points, amounts
    amounts_need_gradient = amounts.requires_grad
    points, amounts = map(floats, inputs)
    total = fixed_point_zeros(bricks)
    _transfer(bricks.keys, points, False, total.view(-1), amounts, points.new_empty(1))

    def pullback(by_total: Tensor) -> tuple[Tensor, Tensor | None]:
        by_points = _sample_gradients(bricks, by_total, points) * (scale * amounts[:, None])
        if not amounts_need_gradient:
            return by_points, None
        return by_points, scale * sample(bricks, by_total, points, backend)

    return with_pullback([from_fixed_point(total, scale)], inputs, pullback)[0]


def sample(bricks: Bricks, values: Tensor, points: Tensor, backend: Backend) -> Tensor:
    """Interpolate the bricks' `values` at (N, 3) points, with the weights of `deposit`."""
    flat = values.reshape(-1)
    if backend == "torch":
        planes = [(weights * flat[at]).sum(1) for weights, at in _stencils(bricks, points)]
        return torch.stack(planes).sum(0)

    inputs = values, points
    flat = floats(flat)
    points = floats(points)
    out = points.new_empty(len(points))
    _transfer(bricks.keys, points, True, flat.new_empty(1, dtype=torch.int32), flat, out)

    def pullback(by_out: Tensor) -> tuple[Tensor, Tensor]:
        largest = by_out.abs().max().clamp_min(1e-30)  # the fixed point suits amounts near 1
        by_values = deposit(bricks, points, 1.0, backend, by_out / largest) * largest
        return by_values, _sample_gradients(bricks, flat, points) * by_out[:, None]

    return with_pullback([out], inputs, pullback)[0]
