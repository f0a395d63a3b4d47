"""The neighbour operators as compiled kernels. `Neighbours` says what each one computes."""

from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.iteration import DONE, ITERATIONS, OWN, partial_sums
from volfluid.core.maths.lanes import LANES
from volfluid.core.neighbours.grid import sort_by_cell
from volfluid.core.neighbours.search import Rows, search
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.runtime import (
    Backend,
    Cost,
    Ints,
    Quads,
    Vectors,
    kernel,
    schedule,
)
from volfluid.core.transfer import ReadBack
from volfluid.solvers.sph.operators import pressure, viscous
from volfluid.solvers.sph.operators.pairs import Pairs, quad_of
from volfluid.solvers.sph.operators.reference import (
    DfsphTerms,
    Friction,
    Neighbours,
    Projected,
    Projection,
    Relaxation,
    Spin,
)


@kernel
def _take(x: Vectors, order: Ints, out: Vectors, points: Quads) -> None:
    """Write the rows of `x` in an `order`, as they are and as quads."""
    schedule(Cost.TINY)
    for i in range(order.shape[0]):
        p = x[order[i]]
        out[i], points[i] = p, quad_of(p)


class CompiledNeighbours(Neighbours):
    """`Neighbours` on contiguous float32 tensors, sorted by cell, with buffers that are reused."""

    def __init__(self) -> None:
        self._slopes = {}
        self._points = self._more = torch.empty((0, 4))
        self.rows: Rows | None = None

    def with_own_buffers(self) -> "CompiledNeighbours":
        """Return another, which leaves this one's lists alone, and starts with their width."""
        other = CompiledNeighbours()
        other.rows = self.rows and replace(self.rows, neighbour=self.rows.neighbour[:0])
        return other

    def sort(self, x: Tensor) -> tuple[Tensor, Tensor]:
        order, self._cells = sort_by_cell(x)
        self.x = torch.empty_like(x)
        if len(self._points) != len(x):
            self._points, self._more = x.new_empty((3 * len(x), 4)).split([len(x), 2 * len(x)])
        if len(x):
            _take(x, order, self.x, self._points)
        return order, self.x

    def connect(self, trip: ReadBack) -> None:
        self.rows = search(self.x, self._cells, skip_own=True, reuse=self.rows, trip=trip)

    def _pairs(self, kind: Smoothing) -> Pairs:
        assert self.rows is not None
        rows = len(self.rows.neighbour) // LANES
        if kind not in self._slopes or len(self._slopes[kind]) != rows:
            self._slopes[kind] = self.x.new_empty((rows, LANES))
        return Pairs(self.rows, self._slopes[kind], self._points, self._more)

    def density(self, kind: Smoothing) -> Tensor:
        out = self.x.new_empty(len(self.x))
        if len(out):
            pressure.sum_density(int(kind), self._pairs(kind), out)
        return out

    def divergence(self, kind: Smoothing, v: Tensor, wall: Tensor) -> Tensor:
        out = v.new_empty(len(v))
        if len(out):
            pressure.sum_divergence(self._pairs(kind), v, wall, out)
        return out

    def project(
        self, problem: Projection, how: Relaxation, tried: list[tuple[Tensor, Tensor]] | None = None
    ) -> Projected:
        """`tried` gets the velocities and the impulses after each iteration that is queued."""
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
            if tried is not None:
                tried.append((solve.pushed.clone(), k.clone()))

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
            viscous.laplacian(self._pairs(kind), v, out)
        return out

    def spin(self, kind: Smoothing, v: Tensor) -> Spin:
        out = Spin(torch.empty_like(v), v.new_empty(len(v)))
        if len(v):
            viscous.fit_spin(self._pairs(kind), v, *out)
        return out

    def viscous_force(self, kind: Smoothing, v: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            viscous.viscous_force(self._pairs(kind), v, self.spin(kind, v).rate, out)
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
