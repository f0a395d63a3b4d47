"""The neighbour operators as compiled kernels. `Neighbours` says what each one computes.

Those of the density and the pressure are in `pressure`. In those of viscosity `x` and `v` are
(N, 3), in spacings and spacings per second, and `slope` has a value for each entry of `rows`.
"""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.iteration import DONE, ITERATIONS, OWN, partial_sums
from volfluid.core.maths.lanes import LANES
from volfluid.core.neighbours import pressure
from volfluid.core.neighbours.grid import sort_by_cell
from volfluid.core.neighbours.operators import (
    LEAST_MOMENT,
    DfsphTerms,
    Friction,
    Neighbours,
    Projected,
    Projection,
    Relaxation,
    Spin,
)
from volfluid.core.neighbours.search import UNROLL, Rows, row_entries, search
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    Ints,
    Quads,
    Vectors,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.core.transfer import ReadBack


@kernel
def _laplacian(rows: Rows, slope: Floats, v: Vectors, out: Vectors) -> None:
    """Write ∇²v_i = 2 Σ_j s_ij (v_i - v_j) (Morris and others, 1997)."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        speed, total = v[i], vec(0.0)
        at, end, step = row_entries(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                total += slope[at + lane * step] * (
                    speed - v[rows.neighbour[at + lane * step] & LOW_BITS]
                )
            at = (at + UNROLL * step) & LOW_BITS
        out[i] = 2.0 * total


@kernel
def _spin(rows: Rows, x: Vectors, slope: Floats, v: Vectors, rate: Vectors, strain: Floats) -> None:
    """Fit each particle's `Spin`."""
    schedule(Cost.MEDIUM)
    for i in range(x.shape[0]):
        here, speed, squares = x[i], v[i], 0.0
        curl, diagonal, mixed = vec(0.0), vec(0.0), vec(0.0)
        at, end, step = row_entries(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                j, weight = rows.neighbour[at + lane * step] & LOW_BITS, -slope[at + lane * step]
                offset, closing = here - x[j], speed - v[j]
                arm = weight * offset
                curl += arm.cross(closing)
                diagonal += arm * offset
                mixed -= arm.yzx * offset.zxy
                squares += weight * closing.norm_sqr()
            at = (at + UNROLL * step) & LOW_BITS
        own = diagonal.sum() + LEAST_MOMENT - diagonal
        a, b, c = (
            vec(own.x, mixed.z, mixed.y),
            vec(mixed.z, own.y, mixed.x),
            vec(mixed.y, mixed.x, own.z),
        )
        found = (curl.x * b.cross(c) + curl.y * c.cross(a) + curl.z * a.cross(b)) / a.dot(
            b.cross(c)
        )
        rate[i], strain[i] = found, qd.sqrt(qd.max(squares - found.dot(curl), 1e-20))


@kernel
def _viscous_force(
    rows: Rows, x: Vectors, slope: Floats, v: Vectors, rate: Vectors, out: Vectors
) -> None:
    """Sum the force of what the spins `rate` leave of each pair's velocity."""
    schedule(Cost.MEDIUM)
    for i in range(x.shape[0]):
        here, speed, spin, total = x[i], v[i], rate[i], vec(0.0)
        at, end, step = row_entries(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                j = rows.neighbour[at + lane * step] & LOW_BITS
                rigid = (spin + rate[j]).cross(here - x[j])
                total += slope[at + lane * step] * (2.0 * (speed - v[j]) - rigid)
            at = (at + UNROLL * step) & LOW_BITS
        out[i] = 2.0 * total


@kernel
def _take(x: Vectors, order: Ints, out: Vectors, points: Quads) -> None:
    """Write the rows of `x` in an `order`, as they are and as quads."""
    schedule(Cost.TINY)
    for i in range(order.shape[0]):
        p = x[order[i]]
        out[i], points[i] = p, qd.Vector([p.x, p.y, p.z, 0.0])


class CompiledNeighbours(Neighbours):
    """`Neighbours` on contiguous float32 tensors, sorted by cell, with buffers that are reused."""

    _rows: Rows

    def __init__(self) -> None:
        self._slopes, self._octets = {}, dict[Smoothing, Tensor]()

    def sort(self, x: Tensor) -> tuple[Tensor, Tensor]:
        order, self._cells = sort_by_cell(x)
        self._x = torch.empty_like(x)
        if getattr(self, "_count", None) != len(x):
            self._points, self._more = x.new_empty((3 * len(x), 4)).split([len(x), 2 * len(x)])
        if count := len(x):
            _take(x, order, self._x, self._points)
        self._count = count
        return order, self._x

    def connect(self, trip: ReadBack) -> None:
        reuse = getattr(self, "_rows", None)
        self._rows = search(self._x, self._cells, skip_own=True, reuse=reuse, trip=trip)

    def _pairs(self, kind: Smoothing) -> pressure.Pairs:
        if kind not in self._slopes or len(self._slopes[kind]) != len(self._rows.neighbour):
            # A GPU writes no slope for a row's filling, and any finite one does.
            self._slopes[kind] = self._x.new_zeros(len(self._rows.neighbour))
            self._octets[kind] = self._slopes[kind].view(-1, LANES)
        return pressure.Pairs(self._rows, self._octets[kind], self._points, self._more)

    def density(self, kind: Smoothing) -> Tensor:
        out = self._x.new_empty(len(self._x))
        if len(out):
            pressure.sum_density(int(kind), self._pairs(kind), out)
        return out

    def project(self, problem: Projection, how: Relaxation) -> Projected:
        v, wall, excess, ahead, known, movers = problem
        if len(v) == 0:
            return Projected(v, ahead, 0, 0.0)
        k, status = torch.empty_like(ahead), v.new_zeros(OWN + 1)
        pairs = self._pairs(Smoothing.CUBIC)
        solve = pressure.Solve(
            v, wall, how.gain, how.momentum, int(how.pulls), how.tolerance, int(known is not None),
            ahead, k, torch.empty_like(v), torch.empty_like(k), partial_sums(v.device), status,
        )  # fmt: skip

        def iterate() -> None:
            nonlocal known
            if known is None:
                rest = excess - movers.flux(ahead) if movers else excess
            else:
                rest, known = known, None
            pressure.relax(pairs, rest, solve)

        def read() -> NDArray[Any]:
            if movers is None:
                return status.cpu().numpy()
            trip = ReadBack()
            apply, found = movers.answer(k, trip), trip.add(status)()
            if found[DONE]:
                apply()
            return found

        found = how.lookahead.run(iterate, read)
        return Projected(solve.pushed, k, int(found[ITERATIONS]) - 1, float(found[OWN]))

    def apply_pressure(self, kind: Smoothing, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            pressure.apply_pressure(self._pairs(kind), v, k, wall, out)
        return out

    def laplacian(self, kind: Smoothing, v: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            _laplacian(self._rows, self._slopes[kind], v, out)
        return out

    def spin(self, kind: Smoothing, v: Tensor) -> Spin:
        out = Spin(torch.empty_like(v), v.new_empty(len(v)))
        if len(v):
            _spin(self._rows, self._x, self._slopes[kind], v, *out)
        return out

    def viscous_force(self, kind: Smoothing, v: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            _viscous_force(self._rows, self._x, self._slopes[kind], v, self.spin(kind, v).rate, out)
        return out

    def apply_stress(self, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            pressure.apply_stress(self._pairs(Smoothing.CUBIC), v, k, wall, out)
        return out

    def dfsph_terms(
        self, v: Tensor, wall: Tensor, wall_virial: Tensor, friction: Friction
    ) -> DfsphTerms:
        sums, laplacian = v.new_empty((3, len(v))), torch.empty_like(v)
        skew = torch.empty_like(wall_virial)
        if len(v):
            given = self._pairs(Smoothing.CUBIC), v, wall, wall_virial
            pressure.sum_terms(*given, tuple(friction), pressure.Terms(sums, laplacian, skew))
        density, stiffness, divergence = sums.unbind()
        return DfsphTerms(density, stiffness, divergence, laplacian, skew)


def make_neighbours(backend: Backend) -> Neighbours:
    return CompiledNeighbours() if backend == "compiled" else Neighbours()
