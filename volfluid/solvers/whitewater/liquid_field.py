"""The liquid as whitewater sees it: sums over the particles near a point."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.lanes import (
    LANES,
    broadcast,
    lane_indices,
    load_lanes,
    read_vec,
    square_root,
    sum_lanes,
    sum_lanes_by_axis,
    write_vec,
)
from volfluid.core.maths.tensors import dot, length, smoothstep, unit
from volfluid.core.neighbours.grid import CellGrid, next_run, sort_by_cell, walk_around
from volfluid.core.neighbours.smoothing import SUPPORT
from volfluid.core.runtime import (
    Bytes,
    Cost,
    Floats,
    Ints,
    Vec,
    Vectors,
    func,
    kernel,
    per_task,
    qd,
    schedule,
    simd,
    vec,
)

_FULL_WEIGHT = 32 * math.pi / 105 * SUPPORT**3  # ∫ (1 - r² / SUPPORT²)² over the support
# The fill's slope tells how near the surface a particle is.
_EXPOSED_SLOPES = 0.03, 0.25  # the range over which it comes to count as exposed to the air
_SURFACE_SQUARED_SLOPE = 0.04  # above which its normal can be trusted
_MIN_OUTWARD_COSINE = 0.6  # between its velocity and its normal, for a particle to be on a crest


class FieldSample(NamedTuple):
    """The liquid at Q points."""

    fill: Tensor  # (Q,) the share of a full count of neighbours: 0 in air, and 1 deep inside
    slope: Tensor  # (Q, 3) the fill's gradient
    velocity: Tensor  # (Q, 3) the neighbours' mean


@dataclass
class _Samples:
    """A `FieldSample`, as the kernel writes it."""

    fill: Floats
    slope: Vectors
    velocity: Vectors


@func
def _load_axes(columns: Floats, stride: int, first: int) -> list[Any]:
    """Read the lanes of x, of y and of z from the particle `first` on."""
    return [load_lanes(columns, first + axis * stride) for axis in qd.static(range(3))]


@func
def _offsets(columns: Floats, stride: int, first: int, origin: Vec) -> list[Any]:
    """As `_load_axes`, less an `origin`."""
    axes = _load_axes(columns, stride, first)
    return [axes[axis] - origin[axis] for axis in qd.static(range(3))]


@func
def _dot(a: list[Any], b: list[Any]) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@func
def _within_run(weights: Any, first: int, end: int) -> Any:
    """Return the lanes' weights, with 0 for negative ones and for those from the `end` on."""
    return qd.select(lane_indices(first - end) < 0.0, qd.max(weights, 0.0), broadcast(0.0))


@kernel
@simd
def _sample(cells: CellGrid, velocities: Floats, queries: Vectors, out: _Samples) -> None:
    """Write a `FieldSample` at (Q, 3) `queries`. The `velocities` are laid out as the positions."""
    schedule(Cost.MEDIUM)
    for i in range(queries.shape[0]):
        query = read_vec(queries, i)
        weights = broadcast(0.0)
        slope = [broadcast(0.0) for _ in qd.static(range(3))]
        momentum = [broadcast(0.0) for _ in qd.static(range(3))]

        walk = walk_around(cells, query)
        while walk.has_runs():
            first, end = next_run(cells, walk)
            while first < end:
                offset = _offsets(cells.columns, cells.stride, first, query)
                velocity = _load_axes(velocities, cells.stride, first)
                t = _within_run(1.0 - _dot(offset, offset) * (1 / SUPPORT**2), first, end)
                weights += t * t
                for axis in qd.static(range(3)):
                    slope[axis] += t * offset[axis]
                    momentum[axis] += t * t * velocity[axis]
                first += qd.static(per_task(LANES))

        total = sum_lanes(weights)
        out.fill[i] = total / _FULL_WEIGHT
        write_vec(out.slope, i, sum_lanes_by_axis(slope) * (1 / _FULL_WEIGHT))
        write_vec(out.velocity, i, sum_lanes_by_axis(momentum) * (1.0 / qd.max(total, 1e-9)))


@kernel
@simd
def _sum_impacts(
    cells: CellGrid, velocities: Floats, points: Vectors, own_velocities: Vectors, impacts: Floats
) -> None:
    """Sum how fast the neighbours of some particles move toward each, or past it."""
    schedule(Cost.MEDIUM)
    for i in range(points.shape[0]):
        point = read_vec(points, i)
        own_velocity = read_vec(own_velocities, i)
        impact = broadcast(0.0)

        walk = walk_around(cells, point)
        while walk.has_runs():
            first, end = next_run(cells, walk)
            while first < end:
                offset = _offsets(cells.columns, cells.stride, first, point)
                relative = _offsets(velocities, cells.stride, first, own_velocity)
                distance = qd.max(square_root(_dot(offset, offset)), 1e-3)
                weight = _within_run(1.0 - distance * (1 / SUPPORT), first, end)
                speed = square_root(_dot(relative, relative))
                impact += weight * (speed - _dot(relative, offset) / distance)
                first += qd.static(per_task(LANES))
        impacts[i] = sum_lanes(impact)


@func
def _position(cells: CellGrid, row: int) -> Vec:
    return vec([cells.columns[row + axis * cells.stride] for axis in qd.static(range(3))])


@func
def _convex_weight(point: Vec, normal: Vec, neighbour: Vec) -> float:
    """Return a neighbour's weight if it lies below the tangent plane, or else 0 or less."""
    offset = point - neighbour
    return float(qd.select(offset.dot(normal) > 0.0, 1.0 - offset.norm() / SUPPORT, 0.0))


@kernel
def _mark_below(cells: CellGrid, rows: Ints, normals: Vectors, is_below: Bytes) -> None:
    """Mark the neighbours that have a part in the curvature at the particles in some `rows`."""
    schedule(Cost.MEDIUM)
    for i in range(rows.shape[0]):
        point = _position(cells, rows[i])
        walk = walk_around(cells, point)
        while walk.has_runs():
            j, end = next_run(cells, walk)
            while j < end:
                if _convex_weight(point, normals[i], _position(cells, j)) > 0.0:
                    is_below[j] = qd.u8(1)
                j += 1


@kernel
def _sum_curvatures(
    cells: CellGrid, rows: Ints, normals: Vectors, slopes: Vectors, curvatures: Floats
) -> None:
    """Sum how far the surface turns away from the particles in some `rows`, by all `slopes`."""
    schedule(Cost.MEDIUM)
    for i in range(rows.shape[0]):
        point = _position(cells, rows[i])
        curvature = 0.0
        walk = walk_around(cells, point)
        while walk.has_runs():
            j, end = next_run(cells, walk)
            while j < end:
                if slopes[j].norm_sqr() > _SURFACE_SQUARED_SLOPE:
                    weight = qd.max(_convex_weight(point, normals[i], _position(cells, j)), 0.0)
                    curvature += weight * (1.0 + normals[i].dot(slopes[j].normalized()))
                j += 1
        curvatures[i] = curvature


@kernel
def _gather_columns(vectors: Vectors, rows: Ints, stride: int, columns: Floats) -> None:
    """Write some `rows` of vectors as three columns, each `stride` long."""
    schedule(Cost.TINY)
    for i in range(rows.shape[0]):
        for axis in qd.static(range(3)):
            columns[axis * stride + i] = vectors[rows[i]][axis]


def _rows_of(columns: Tensor, rows: Tensor) -> Tensor:
    """Return the (M, 3) vectors in some `rows` of flat `columns`: all x, all y and all z."""
    return torch.stack([column.index_select(0, rows) for column in columns.view(3, -1)], 1)


class LiquidField:
    """The liquid's particles, of which there is at least one, sorted by cell to be sampled."""

    def __init__(self, positions: Tensor, velocities: Tensor) -> None:
        order, self._cells = sort_by_cell(positions)
        self._count = len(order)
        self._velocity_columns = torch.zeros_like(self._cells.columns)
        _gather_columns(velocities, order, self._cells.stride, self._velocity_columns)

    def __len__(self) -> int:
        return self._count

    def motion_of(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the positions and the velocities of the particles in some sorted `rows`."""
        return _rows_of(self._cells.columns, rows), _rows_of(self._velocity_columns, rows)

    def squared_speeds(self) -> Tensor:
        """Return the (N,) squared speeds of the sorted particles."""
        x, y, z = self._velocity_columns.view(3, -1)[:, : self._count].square()
        squared_speeds: Tensor = x + y + z
        return squared_speeds

    def sample(self, points: Tensor) -> FieldSample:
        """Return the liquid at (Q, 3) points."""
        out = _Samples(points.new_empty(len(points)), *points.new_empty((2, len(points), 3)))
        if len(points):
            _sample(self._cells, self._velocity_columns, points, out)
        return FieldSample(out.fill, out.slope, out.velocity)

    def potentials(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return how much air the particles in some `rows` trap, and how sharp a crest they ride.

        Air is trapped where neighbours move toward each other. A crest is a convex part of the
        surface that moves outward.
        """
        points, velocities = self.motion_of(rows)
        slopes = self.sample(points).slope
        exposure = smoothstep(length(slopes), *_EXPOSED_SLOPES)
        impacts = torch.empty_like(exposure)
        _sum_impacts(self._cells, self._velocity_columns, points, velocities, impacts)

        normals = -unit(slopes)
        moves_outward = dot(velocities, normals) > _MIN_OUTWARD_COSINE * length(velocities)
        on_crests = (moves_outward & (exposure > 0)).nonzero()[:, 0]
        curvatures = torch.zeros_like(exposure)
        if len(on_crests):
            curvatures[on_crests] = self._curvatures(rows[on_crests].int(), normals[on_crests])
        return impacts * (0.5 + 0.5 * exposure), curvatures * exposure

    def _curvatures(self, rows: Tensor, normals: Tensor) -> Tensor:
        """Return how convex the surface is at some particles, whose (M, 3) `normals` are given."""
        is_below = normals.new_zeros(self._count, dtype=torch.uint8)
        _mark_below(self._cells, rows, normals, is_below)

        below = is_below.nonzero()[:, 0]
        slopes = normals.new_zeros((self._count, 3))
        slopes.index_copy_(0, below, self.sample(_rows_of(self._cells.columns, below)).slope)
        curvatures = normals.new_empty(len(rows))
        _sum_curvatures(self._cells, rows, normals, slopes, curvatures)
        return curvatures
