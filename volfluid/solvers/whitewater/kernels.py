"""The liquid as whitewater sees it. Lengths are in particle spacings."""

import math

import torch
from torch import Tensor

from volfluid.core.neighbours.grid import sort_by_cell
from volfluid.core.neighbours.search import Rows, row_entries, search
from volfluid.core.neighbours.smoothing import SUPPORT
from volfluid.core.runtime import LOW_BITS, Cost, Floats, Vectors, kernel, qd, schedule, vec

_FULL = 32 * math.pi / 105 * SUPPORT**3  # Σ (1 - r²/4)² inside the liquid
_QUERIES = 1 << 17  # at a time, which bounds the neighbour lists


@kernel
def _around(
    rows: Rows, x: Vectors, v: Vectors, queries: Vectors, fill: Floats, out: Vectors
) -> None:
    """Sample the liquid at each of (Q, 3) `queries`: its `fill`, from 0 in air to 1 deep inside.

    `out` is (2, Q, 3): the direction in which the fill rises, and the liquid's mean velocity.
    """
    schedule(Cost.MEDIUM)
    for i in range(queries.shape[0]):
        total, slope, flow = 0.0, vec(0.0), vec(0.0)
        at, end, step = row_entries(rows, i)
        while at < end:
            j = rows.neighbour[at] & LOW_BITS
            offset = x[j] - queries[i]
            t = 1.0 - offset.norm_sqr() / SUPPORT**2
            total += t * t
            slope += t * offset
            flow += t * t * v[j]
            at = (at + step) & LOW_BITS
        fill[i] = total / _FULL
        out[i], out[queries.shape[0] + i] = slope / _FULL, flow / qd.max(total, 1e-9)


@kernel
def _potentials(
    rows: Rows, x: Vectors, v: Vectors, slope: Vectors, air: Floats, crest: Floats
) -> None:
    """Find each particle's trapped-`air` and wave-`crest` potentials (Ihmsen and others, 2012)."""
    schedule(Cost.MEDIUM)
    for i in range(x.shape[0]):
        trapped, curvature, outward = 0.0, 0.0, -slope[i].normalized(1e-12)
        at, end, step = row_entries(rows, i)
        while at < end:
            j = rows.neighbour[at] & LOW_BITS
            offset, closing = x[i] - x[j], v[i] - v[j]
            distance = qd.max(offset.norm(), 1e-3)
            weight = 1.0 - distance / SUPPORT
            trapped += weight * (closing.norm() - closing.dot(offset) / distance)
            if offset.dot(outward) > 0.0 and slope[j].norm_sqr() > 0.04:  # a convex surface
                curvature += weight * (1.0 + outward.dot(slope[j].normalized()))
            at = (at + step) & LOW_BITS
        exposed = qd.math.smoothstep(0.03, 0.25, slope[i].norm())
        air[i] = trapped * (0.5 + 0.5 * exposed)
        crest[i] = curvature * exposed * float(v[i].dot(outward) > 0.6 * v[i].norm())


class LiquidField:
    """The liquid's particles, sorted by cell so that they can be sampled anywhere."""

    def __init__(self, x: Tensor, v: Tensor) -> None:
        order, self._cells = sort_by_cell(x)
        self.x, self.v = x.index_select(0, order), v.index_select(0, order)

    def _sample(self, rows: Rows, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fill, out = points.new_empty(len(points)), points.new_empty((2, len(points), 3))
        if len(points):
            _around(rows, self.x, self.v, points, fill, out.view(-1, 3))
        return fill, out[0], out[1]

    def around(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the share of a full count of neighbours, its gradient and their velocity."""
        parts = [
            self._sample(search(p, self._cells, skip_own=False), p) for p in points.split(_QUERIES)
        ]
        fill, slope, flow = (torch.cat(column) for column in zip(*parts, strict=True))
        return fill, slope, flow

    def potentials(self) -> tuple[Tensor, Tensor]:
        """Return how much air each particle traps, and how sharp a crest it rides on."""
        rows = search(self.x, self._cells, skip_own=True)
        (air, crest) = self.x.new_empty((2, len(self.x)))
        _potentials(rows, self.x, self.v, self._sample(rows, self.x)[1], air, crest)
        return air, crest
