"""Stamp small kernels onto bricks, or read bricks under them. Lengths are in voxels.

Each function has a compiled kernel and a plain-torch twin. The kernels add fixed-point integers,
whose sum does not depend on the order in which threads arrive.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, dot, lattice
from volfluid.core.runtime import (
    EITHER,
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    Ints,
    IntVec,
    Longs,
    Static,
    Vectors,
    func,
    kernel,
    per_task,
    qd,
    schedule,
    span,
    tasks,
)
from volfluid.volume.brick_kernels import key_of, search_keys
from volfluid.volume.bricks import BRICK, Bricks

_ONE = float(1 << 18)  # leaves room for a fill of 8,000, as from that many coincident particles


class Ellipsoids(NamedTuple):
    """Kernels of the form amplitude x (1 - dᵀ M d)³, for the offset d from the centre."""

    centre: Tensor  # (N, 3)
    extent: Tensor  # (N, 3) half the bounding box
    diagonal: Tensor  # (N, 3) M's xx, yy, zz
    mixed: Tensor  # (N, 3) M's yz, zx, xy
    amplitude: Tensor  # (N,)


@func
def _slot(keys: Longs, brick: IntVec) -> int:
    """Return where a brick's values start. It must be in the set."""
    return search_keys(keys, key_of(brick)) * BRICK**3


@kernel(read=EITHER)
def _spline(
    keys: Longs, points: Vectors, read: Static, total: Ints, values: Floats, out: Floats
) -> None:
    """Scatter each of (N, 3) points to the fixed-point `total`, by the quadratic B-spline.

    `values` has a factor for each point, or one for all. With `read`, gather the voxels' `values`
    into `out` by the same weights instead.
    """
    schedule(Cost.MEDIUM)
    for p in range(points.shape[0]):
        first, t = qd.floor(points[p], qd.i32) - 1, points[p] - qd.floor(points[p])
        weights = qd.Matrix.cols([0.5 * (1.0 - t) ** 2, 0.5 + t * (1.0 - t), 0.5 * t**2])
        starts = qd.Vector([_slot(keys, first >> 3)] * 8)
        crosses = int((first & 7) > 5)
        for corner in range(1, 8):
            step = qd.Vector([corner >> 2, corner >> 1 & 1, corner & 1])
            if (step <= crosses).all():
                starts[corner] = _slot(keys, (first >> 3) + step)
        sample, factor = 0.0, _ONE * values[qd.min(p, values.shape[0] - 1)]
        for i, j, k in qd.static(qd.ndrange(3, 3, 3)):
            x, y, z = (first.x & 7) + i, (first.y & 7) + j, (first.z & 7) + k
            start = starts[(x >> 3) * 4 + (y >> 3) * 2 + (z >> 3)]
            at = start + (x & 7) * 64 + (y & 7) * 8 + (z & 7)
            weight = weights[0, i] * weights[1, j] * weights[2, k]
            if qd.static(read):
                sample += weight * values[at]
            else:
                total[at] += int(weight * factor + 0.5)
        if qd.static(read):
            out[p] = sample


@kernel
def _ellipsoids(
    keys: Longs,
    centre: Vectors,
    extent: Vectors,
    diagonal: Vectors,
    mixed: Vectors,
    amplitude: Floats,
    total: Ints,
) -> None:
    """Add each of the `Ellipsoids` to the fixed-point `total` of the bricks with these `keys`."""
    schedule(Cost.HEAVY, loops_atomics=True)
    for p in range(centre.shape[0]):
        c, d, m, scale = centre[p] - 0.5, diagonal[p], 2.0 * mixed[p], amplitude[p] * _ONE
        low, high = qd.ceil(c - extent[p], qd.i32), qd.floor(c + extent[p], qd.i32)
        for bx in range(low.x >> 3, (high.x >> 3) + 1):
            for by in range(low.y >> 3, (high.y >> 3) + 1):
                for bz in range(low.z >> 3, (high.z >> 3) + 1):
                    corner = qd.Vector([bx, by, bz]) * BRICK
                    start, own = _slot(keys, corner >> 3), c - corner
                    first, end = qd.max(low - corner, 0), qd.min(high - corner + 1, BRICK)
                    for i in range(first.x, end.x):
                        for j in range(first.y, end.y):
                            x, y = i - own.x, j - own.y
                            rest = 1.0 - d.x * x * x - (d.y * y + m.z * x) * y
                            lean = m.x * y + m.y * x
                            row = (start + i * 64 + j * 8) & LOW_BITS
                            if 4.0 * d.z * rest + lean * lean > 0.0:  # the row meets the ellipsoid
                                for k in range(first.z, end.z):
                                    t = rest - (d.z * (k - own.z) + lean) * (k - own.z)
                                    if t > 0.0:
                                        total[row + k] += int(scale * t * t * t + 0.5)


@kernel
def _convert(total: Ints, rows: int, scale: float) -> None:
    """Turn `rows` of eight fixed-point values into floats times `scale`, in place."""
    schedule(Cost.LIGHT)
    for task in range(tasks(rows, BRICK)):
        row, first, _ = span(task, BRICK)
        for k in qd.static(range(per_task(BRICK))):
            at = ((BRICK * row + first) & LOW_BITS) + k
            total[at] = qd.bit_cast(scale * float(total[at]), qd.i32)


def _voxels(bricks: Bricks, first: Tensor, width: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the centres of a cube of voxels from each `first`, and their indices, by planes."""
    for plane in lattice((width,) * 3, first.device).view(width, -1, 3):
        voxel = first[:, None] + plane
        x, y, z = (voxel & 7).unbind(2)
        yield voxel + 0.5, bricks.find(voxel >> 3) * BRICK**3 + x * 64 + y * 8 + z


def _spline_weights(bricks: Bricks, points: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    for centres, at in _voxels(bricks, points.detach().floor().long() - 1, 3):
        d = (centres - points[:, None]).abs()
        x, y, z = torch.where(d < 0.5, 0.75 - d**2, 0.5 * (1.5 - d) ** 2).unbind(2)
        yield x * y * z, at


def _add_up(bricks: Bricks, like: Tensor, parts: Iterator[tuple[Tensor, Tensor]]) -> Tensor:
    total = like.new_zeros((len(bricks) + 1) * BRICK**3)
    for weight, at in parts:
        total = add_rows(total, at.view(-1), weight.view(-1))
    return total.view(-1, BRICK, BRICK, BRICK)[:-1]


def _integers(bricks: Bricks) -> Tensor:
    return torch.zeros((len(bricks), *[BRICK] * 3), dtype=torch.int32, device=bricks.keys.device)


def _as_floats(total: Tensor, scale: float) -> Tensor:
    """Convert fixed-point values in place."""
    _convert(total.view(-1), total.numel() // BRICK, scale / _ONE)
    return total.view(torch.float32)


def deposit(
    bricks: Bricks, points: Tensor, weight: float, backend: Backend, shares: Tensor | None = None
) -> Tensor:
    """Spread a `weight`, or (N,) `shares` of it, from each point by the quadratic B-spline."""
    shares = points.new_ones(1) if shares is None else shares
    if backend == "torch":
        parts = ((shares[:, None] * own, at) for own, at in _spline_weights(bricks, points))
        return weight * _add_up(bricks, points, parts)
    total = _integers(bricks)
    _spline(bricks.keys, points, False, total.view(-1), shares, points.new_empty(1))
    return _as_floats(total, weight)


def sample(bricks: Bricks, values: Tensor, points: Tensor, backend: Backend) -> Tensor:
    """Read `values` at each point, with the weights of `deposit`."""
    flat = values.reshape(-1)
    if backend == "torch":
        return torch.stack(
            [(w * flat[at]).sum(1) for w, at in _spline_weights(bricks, points)]
        ).sum(0)
    out = points.new_empty(len(points))
    _spline(bricks.keys, points, True, flat.new_empty(1, dtype=torch.int32), flat, out)
    return out


def _ellipsoid_weights(bricks: Bricks, shapes: Ellipsoids) -> Iterator[tuple[Tensor, Tensor]]:
    first = (shapes.centre - shapes.extent - 0.5).detach().ceil().long()
    for centres, at in _voxels(bricks, first, int(2 * shapes.extent.detach().max()) + 1):
        d = centres - shapes.centre[:, None]
        crossed = d.roll(-1, 2) * d.roll(-2, 2)
        form = dot(d * d, shapes.diagonal[:, None]) + 2 * dot(crossed, shapes.mixed[:, None])
        yield shapes.amplitude[:, None] * (1 - form).clamp_min(0) ** 3, at


def stamp_ellipsoids(bricks: Bricks, shapes: Ellipsoids, backend: Backend) -> Tensor:
    """Return the sum of one or more `shapes`, all of which `bricks` must cover."""
    if backend == "torch":
        return _add_up(bricks, shapes.centre, _ellipsoid_weights(bricks, shapes))
    total = _integers(bricks)
    _ellipsoids(bricks.keys, *shapes, total.view(-1))
    return _as_floats(total, 1.0)
