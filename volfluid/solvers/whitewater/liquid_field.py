"""The liquid as whitewater sees it: sums over the particles near a point."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.neighbours.grid import sort_by_cell
from volfluid.core.neighbours.search import NeighbourLists, find_neighbours, row_entries
from volfluid.core.neighbours.smoothing import SUPPORT
from volfluid.core.runtime import LOW_BITS, Cost, Floats, Vectors, kernel, qd, schedule, vec

_FULL_WEIGHT = 32 * math.pi / 105 * SUPPORT**3  # ∫ (1 - r² / SUPPORT²)² over the support
_QUERIES_AT_ONCE = 1 << 17  # which bounds the neighbour lists
# The fill's slope tells how near the surface a particle is.
_EXPOSED_SLOPES = 0.03, 0.25  # the range over which it comes to count as exposed to the air
_SURFACE_SQUARED_SLOPE = 0.04  # above which its normal can be trusted
_MIN_OUTWARD_COSINE = 0.6  # between its velocity and its normal, for a particle to be on a crest


class FieldSample(NamedTuple):
    """The liquid at Q points."""

    fill: Tensor  # (Q,) the share of a full count of neighbours: 0 in air, and 1 deep inside
    slope: Tensor  # (Q, 3) the fill's gradient
    velocity: Tensor  # (Q, 3) the neighbours' mean


@kernel
def _sample(
    rows: NeighbourLists,
    positions: Vectors,
    velocities: Vectors,
    queries: Vectors,
    fill: Floats,
    vectors: Vectors,
) -> None:
    """Write a `FieldSample` at (Q, 3) `queries`. `vectors` is (2, Q, 3): slope and velocity."""
    schedule(Cost.MEDIUM)
    for i in range(queries.shape[0]):
        total = 0.0
        slope = vec(0.0)
        momentum = vec(0.0)
        at, end, step = row_entries(rows, i)
        while at < end:
            j = rows.neighbour[at] & LOW_BITS
            offset = positions[j] - queries[i]
            t = 1.0 - offset.norm_sqr() / SUPPORT**2
            total += t * t
            slope += t * offset
            momentum += t * t * velocities[j]
            at = (at + step) & LOW_BITS
        fill[i] = total / _FULL_WEIGHT
        vectors[i] = slope / _FULL_WEIGHT
        vectors[queries.shape[0] + i] = momentum / qd.max(total, 1e-9)


@kernel
def _potentials(
    rows: NeighbourLists,
    positions: Vectors,
    velocities: Vectors,
    slopes: Vectors,
    trapped_air: Floats,
    wave_crest: Floats,
) -> None:
    """Find each particle's two potentials.

    Air is trapped where neighbours move toward each other. A crest is a convex part of the surface
    that moves outward.
    """
    schedule(Cost.MEDIUM)
    for i in range(positions.shape[0]):
        impact = 0.0
        curvature = 0.0
        normal = -slopes[i].normalized(1e-12)
        at, end, step = row_entries(rows, i)
        while at < end:
            j = rows.neighbour[at] & LOW_BITS
            offset = positions[i] - positions[j]
            relative = velocities[i] - velocities[j]
            distance = qd.max(offset.norm(), 1e-3)
            weight = 1.0 - distance / SUPPORT
            impact += weight * (relative.norm() - relative.dot(offset) / distance)
            is_convex = offset.dot(normal) > 0.0  # the neighbour lies below the tangent plane
            if is_convex and slopes[j].norm_sqr() > _SURFACE_SQUARED_SLOPE:
                curvature += weight * (1.0 + normal.dot(slopes[j].normalized()))
            at = (at + step) & LOW_BITS

        exposure = qd.math.smoothstep(_EXPOSED_SLOPES[0], _EXPOSED_SLOPES[1], slopes[i].norm())
        trapped_air[i] = impact * (0.5 + 0.5 * exposure)
        moves_outward = velocities[i].dot(normal) > _MIN_OUTWARD_COSINE * velocities[i].norm()
        wave_crest[i] = qd.select(moves_outward, curvature * exposure, 0.0)


class LiquidField:
    """The liquid's particles, sorted by cell so that they can be sampled anywhere."""

    def __init__(self, positions: Tensor, velocities: Tensor) -> None:
        order, self._cells = sort_by_cell(positions)
        self.positions = positions.index_select(0, order)
        self.velocities = velocities.index_select(0, order)

    def _sample_neighbours(self, rows: NeighbourLists, points: Tensor) -> FieldSample:
        fill = points.new_empty(len(points))
        vectors = points.new_empty((2, len(points), 3))
        if len(points):
            _sample(rows, self.positions, self.velocities, points, fill, vectors.view(-1, 3))
        return FieldSample(fill, *vectors)

    def sample(self, points: Tensor) -> FieldSample:
        """Return the liquid at (Q, 3) points."""
        parts = []
        for batch in points.split(_QUERIES_AT_ONCE):
            rows = find_neighbours(batch, self._cells, skip_own=False)
            parts.append(self._sample_neighbours(rows, batch))
        return FieldSample._make(torch.cat(column) for column in zip(*parts, strict=True))

    def potentials(self) -> tuple[Tensor, Tensor]:
        """Return how much air each particle traps, and how sharp a crest it rides on."""
        rows = find_neighbours(self.positions, self._cells, skip_own=True)
        slopes = self._sample_neighbours(rows, self.positions).slope
        trapped_air, wave_crest = self.positions.new_empty((2, len(self.positions)))
        _potentials(rows, self.positions, self.velocities, slopes, trapped_air, wave_crest)
        return trapped_air, wave_crest
