"""Stamp small kernels onto bricks, or read bricks under them. Lengths are in voxels.

Each function has a compiled kernel and a plain-torch twin. The kernels add fixed-point integers,
whose sum does not depend on the order in which threads arrive.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.autograd import attached
from volfluid.core.maths.lanes import counting, part_of, read_lanes, write_lanes
from volfluid.core.maths.tensors import add_rows, dot, lattice
from volfluid.core.runtime import (
    EITHER,
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    IntOctets,
    Ints,
    IntVec,
    Longs,
    Static,
    Vectors,
    floats,
    func,
    ivec,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
    span,
    tasks,
    vec,
)
from volfluid.volume.brick_keys import coordinate, key_of, search_keys
from volfluid.volume.bricks import BRICK, Bricks
from volfluid.volume.splatting import adjoints

_ONE = float(1 << 18)  # leaves room for a fill of 8,000, as from that many coincident particles
_ROUNDER = 2**23 / _ONE
_ROUNDER_BITS = int(torch.tensor(_ROUNDER, dtype=torch.float32).view(torch.int32))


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
                total[at] += qd.floor(weight * factor + 0.5, qd.i32)
        if qd.static(read):
            out[p] = sample


@dataclass
class _Lists:
    """The ellipsoids that reach into each brick, in any order."""

    keys: Longs
    ends: Ints  # of each brick's list, and once more of the last. Filled, they are the starts
    members: Ints


@kernel
def _enlist(centre: Vectors, extent: Vectors, step: int, lists: _Lists) -> None:
    """Count each brick's ellipsoids at a `step` of 1. At -1, fill its list from the end."""
    schedule(Cost.MEDIUM, loops_atomics=True)
    for p in range(centre.shape[0]):
        low = qd.ceil(centre[p] - 0.5 - extent[p], qd.i32) >> 3
        high = qd.floor(centre[p] - 0.5 + extent[p], qd.i32) >> 3
        for x in range(low.x, high.x + 1):
            for y in range(low.y, high.y + 1):
                slot = search_keys(lists.keys, key_of(ivec(x, y, low.z)))
                for brick in range(slot, slot + high.z - low.z + 1):
                    place = qd.atomic_add(lists.ends[brick], step)
                    if step < 0:
                        lists.members[place - 1] = p


@func
def _bits(lanes: Any) -> Any:
    return qd.Vector([qd.bit_cast(lanes[k], qd.i32) for k in qd.static(range(lanes.n))])


@kernel
@simd
def _ellipsoids(
    lists: _Lists,
    centre: Vectors,
    extent: Vectors,
    diagonal: Vectors,
    mixed: Vectors,
    amplitude: Floats,
    total: IntOctets,
) -> None:
    """Add to each voxel's fixed-point `total` the `Ellipsoids` that its brick lists."""
    schedule(Cost.ROW)
    for task in range(tasks(lists.keys.shape[0], BRICK**3)):
        brick, first, end = span(task, BRICK**3)
        key, z = lists.keys[brick], first & 7
        corner = vec([float(coordinate(key, axis) * BRICK) + 0.5 for axis in qd.static(range(3))])
        for entry in range(lists.ends[brick], lists.ends[brick + 1]):
            p = lists.members[entry]
            c, reach, height = part_of(centre, p) - corner, part_of(extent, p), amplitude[p]
            d, m, along = part_of(diagonal, p), 2.0 * part_of(mixed, p), counting(z) - c.z
            low, high = c - reach, c + reach
            first_j, last_j = first >> 3 & 7, (end - 1) >> 3 & 7
            first_j = qd.max(first_j, qd.ceil(low.y, qd.i32))
            last_j = qd.min(last_j, qd.floor(high.y, qd.i32))
            last_i = qd.min((end - 1) >> 6, qd.floor(high.x, qd.i32))
            for i in range(qd.max(first >> 6, qd.ceil(low.x, qd.i32)), last_i + 1):
                x = i - c.x
                rest, lean = (
                    1.0 - d.x * x * x - (d.z * along + m.y * x) * along,
                    m.x * along + m.z * x,
                )
                j = first_j
                while j <= last_j:
                    t = qd.max(rest - (d.y * (j - c.y) + lean) * (j - c.y), 0.0)
                    # From _ROUNDER to twice that, a float's last bit is the fixed point's.
                    added = _bits(qd.min(height * t * t * t, 0.999 * _ROUNDER) + _ROUNDER)
                    at = (brick * BRICK**3 + i * 64 + j * 8 + z) & LOW_BITS
                    write_lanes(total, at, read_lanes(total, at) + (added - _ROUNDER_BITS))
                    j = (j + 1) & LOW_BITS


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


def _slopes(bricks: Bricks, values: Tensor, points: Tensor) -> Tensor:
    adjoints.spline_slopes(bricks.keys, points, values.view(-1), out := torch.empty_like(points))
    return out


def deposit(
    bricks: Bricks, points: Tensor, weight: float, backend: Backend, shares: Tensor | None = None
) -> Tensor:
    """Spread a `weight`, or (N,) `shares` of it, from each point by the quadratic B-spline."""
    shares = points.new_ones(1) if shares is None else shares
    if backend == "torch":
        parts = ((shares[:, None] * own, at) for own, at in _spline_weights(bricks, points))
        return weight * _add_up(bricks, points, parts)
    total, inputs = _integers(bricks), (points, shares)
    points, shares = floats(points), floats(shares)
    _spline(bricks.keys, points, False, total.view(-1), shares, points.new_empty(1))

    def pullback(by: Tensor) -> tuple[Tensor, Tensor | None]:
        by_points = _slopes(bricks, by, points) * (weight * shares[:, None])
        is_given = inputs[1].requires_grad
        return by_points, weight * sample(bricks, by, points, backend) if is_given else None

    return attached([_as_floats(total, weight)], inputs, pullback)[0]


def sample(bricks: Bricks, values: Tensor, points: Tensor, backend: Backend) -> Tensor:
    """Read `values` at each point, with the weights of `deposit`."""
    flat = values.reshape(-1)
    if backend == "torch":
        return torch.stack(
            [(w * flat[at]).sum(1) for w, at in _spline_weights(bricks, points)]
        ).sum(0)
    inputs, flat, points = (values, points), floats(flat), floats(points)
    out = points.new_empty(len(points))
    _spline(bricks.keys, points, True, flat.new_empty(1, dtype=torch.int32), flat, out)

    def pullback(by: Tensor) -> tuple[Tensor, Tensor]:
        scale = by.abs().max().clamp_min(1e-30)  # for the fixed point
        spread = deposit(bricks, points, 1.0, backend, by / scale) * scale
        return spread, _slopes(bricks, flat, points) * by[:, None]

    return attached([out], inputs, pullback)[0]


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
    inputs, shapes = shapes, Ellipsoids._make(map(floats, shapes))
    total, boxes = _integers(bricks), (shapes.centre, shapes.extent)
    lists = _Lists(bricks.keys, total.new_zeros(len(bricks) + 1), total.new_empty(1))
    _enlist(*boxes, 1, lists)
    lists.members = total.new_empty(max(int(lists.ends.cumsum_(0)[-1]), 1))
    _enlist(*boxes, -1, lists)
    _ellipsoids(lists, *shapes, total.view(-1, BRICK))

    def pullback(by: Tensor) -> list[Tensor | None]:
        centre, extent, *rest = shapes
        found = [torch.empty_like(one) for one in (centre, *rest)]
        given, out = adjoints.Shapes(centre, *rest), adjoints.Shapes(*found)
        adjoints.of_ellipsoids(bricks.keys, given, extent, by.view(-1), out)
        return [found[0], None, *found[1:]]

    return attached([_as_floats(total, 1.0)], inputs, pullback)[0]
