"""The neighbour operators as compiled kernels. `Neighbours` says what each one computes.

A pair stores only its index and its slope. The offset is gathered again from the positions, which
stay in the cache. In every kernel `x` and `v` are (N, 3), in spacings and spacings per second,
`slope` has a value for each entry of `rows`, and `wall` is the (N, 3) gradient of the walls'
density.
"""

from dataclasses import dataclass
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.inline import clamped
from volfluid.core.maths.iteration import DONE, ITERATIONS, OWN, fixed_total, partial_sums
from volfluid.core.neighbours.grid import sort_by_cell
from volfluid.core.neighbours.operators import (
    LEAST_MOMENT,
    MOST_ITERATIONS,
    SURROUNDED,
    DfsphTerms,
    Friction,
    Neighbours,
    Projected,
    Projection,
    Relaxation,
    Spin,
)
from volfluid.core.neighbours.search import UNROLL, Rows, row_layout, search
from volfluid.core.neighbours.smoothing import Smoothing, compiled_smoothing
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    Static,
    Symmetrics,
    Table,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.core.transfer import ReadBack


@func
def _entries(rows: Rows, i: int) -> tuple[int, int, int]:
    """Return the start and the end of row i, and the step between its entries.

    Go through it with `at = (at + UNROLL * step) & LOW_BITS`. LLVM cannot count the turns of such a
    loop, and so does not turn it into SIMD gathers, which take twice as long.
    """
    first, step = row_layout(rows, i)
    return first, first + rows.count[i] * step, step


@func
def _own_weight(kind: Static, rows: Rows, i: int) -> float:
    """Return the particle's own weight, less that of the copies that fill up its row."""
    weight, _ = compiled_smoothing(kind, 0.0)
    return weight * float(1 - (-rows.count[i] & (UNROLL - 1)))


@kernel(kind=range(len(Smoothing)))
def _density(kind: Static, rows: Rows, x: Vectors, slope: Floats, out: Floats) -> None:
    """Sum the density ρ_i = Σ_j W_ij, and store each pair's slope."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        here, density = x[i], _own_weight(kind, rows, i)
        at, end, step = _entries(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                offset = here - x[rows.neighbour[at + lane * step] & LOW_BITS]
                weight, pair_slope = compiled_smoothing(kind, offset.norm())
                density += weight
                slope[at + lane * step] = pair_slope
            at = (at + UNROLL * step) & LOW_BITS
        out[i] = density


@dataclass
class _Terms:
    """`DfsphTerms`, as the kernel writes them."""

    sums: Table  # (3, N) the density, the stiffness and the divergence
    friction: Vectors
    skew: Symmetrics


@kernel
def _dfsph_terms(
    rows: Rows,
    x: Vectors,
    slope: Floats,
    v: Vectors,
    wall: Vectors,
    wall_virial: Symmetrics,
    friction: Vec,
    out: _Terms,
) -> None:
    """Sum all of `DfsphTerms` in one pass (Bender and Koschier, 2015), and store the slopes."""
    schedule(Cost.MEDIUM)
    for i in range(x.shape[0]):
        here, speed, own = x[i], v[i], wall[i]
        density = _own_weight(Smoothing.CUBIC, rows, i)
        squares, divergence, laplacian = 0.0, speed.dot(own), vec(0.0)
        diagonal, mixed = wall_virial[i][:3], wall_virial[i][3:]
        at, end, step = _entries(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                j = rows.neighbour[at + lane * step] & LOW_BITS
                offset, closing = here - x[j], speed - v[j]
                distance = offset.norm()
                weight, pair_slope = compiled_smoothing(Smoothing.CUBIC, distance)
                slope[at + lane * step] = pair_slope
                density += weight
                gradient, approach = pair_slope * offset, offset.dot(closing)
                own += gradient
                diagonal -= gradient * offset
                mixed -= gradient.yzx * offset.zxy
                squares += (pair_slope * distance) ** 2
                divergence += pair_slope * approach
                viscosity = clamped(friction[1] * qd.abs(approach), friction[0], friction[2])
                laplacian += pair_slope * viscosity * closing
            at = (at + UNROLL * step) & LOW_BITS
        out.sums[0, i] = density
        out.sums[1, i] = own.norm_sqr() + squares
        out.sums[2, i] = divergence
        out.friction[i] = 2.0 * laplacian
        scale = qd.math.smoothstep(SURROUNDED[0], SURROUNDED[1], diagonal.sum() / 3.0)
        out.skew[i][:3], out.skew[i][3:] = scale * (1.0 - diagonal), -scale * mixed


@func
def _closing(rows: Rows, x: Vectors, slope: Floats, v: Vectors, wall: Vectors, i: int) -> float:
    here, speed = x[i], v[i]
    total = speed.dot(wall[i])
    at, end, step = _entries(rows, i)
    while at < end:
        for lane in qd.static(range(UNROLL)):
            j = rows.neighbour[at + lane * step] & LOW_BITS
            total += slope[at + lane * step] * (here - x[j]).dot(speed - v[j])
        at = (at + UNROLL * step) & LOW_BITS
    return float(total)


@func
def _pressure(rows: Rows, x: Vectors, slope: Floats, k: Floats, wall: Vectors, i: int) -> Vec:
    here, own = x[i], k[i]
    total = own * wall[i]
    at, end, step = _entries(rows, i)
    while at < end:
        for lane in qd.static(range(UNROLL)):
            j = rows.neighbour[at + lane * step] & LOW_BITS
            total += (own + k[j]) * slope[at + lane * step] * (here - x[j])
        at = (at + UNROLL * step) & LOW_BITS
    return total


@kernel
def _apply_pressure(
    rows: Rows, x: Vectors, slope: Floats, v: Vectors, k: Floats, wall: Vectors, out: Vectors
) -> None:
    """Write v_i - Σ_j (k_i + k_j) ∇W_ij - k_i wall_i, for (N,) pressure impulses `k`."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        out[i] = v[i] - _pressure(rows, x, slope, k, wall, i)


@dataclass
class _Solve:
    """A pressure solve under way. Each tensor but the last two has a row for each particle."""

    v: Vectors
    wall: Vectors
    gain: Floats
    momentum: float
    pulls: int
    tolerance: float
    skips: int  # 1 if the first guess is zero, and its residual comes in place of the excess
    ahead: Floats  # the impulses to try next
    k: Floats  # those last tried
    pushed: Vectors  # the velocities after them
    errors: Floats
    partial: Floats
    status: Floats  # counts the guesses tried, and ends with the mean error


@kernel
def _relax(rows: Rows, x: Vectors, slope: Floats, excess: Floats, solve: _Solve) -> None:
    """Try the next guess of a pressure solve and make another, unless the solve is done."""
    count = x.shape[0] * int(solve.status[DONE] == 0.0)
    is_first = int(solve.status[ITERATIONS] == 0.0)
    schedule(Cost.MEDIUM)
    for i in range(count):
        speed = solve.v[i]
        if not (is_first & solve.skips):
            speed -= _pressure(rows, x, slope, solve.ahead, solve.wall, i)
        solve.pushed[i] = speed
    schedule(Cost.MEDIUM)
    for i in range(count):
        residual, k = excess[i], solve.ahead[i]
        if not (is_first & solve.skips):
            residual += _closing(rows, x, slope, solve.pushed, solve.wall, i)
        impulse = k + solve.gain[i] * residual
        impulse += qd.select(is_first, 0.0, solve.momentum * (k - solve.k[i]))
        solve.k[i], solve.ahead[i] = k, qd.select(solve.pulls, impulse, qd.max(impulse, 0.0))
        solve.errors[i] = qd.select(solve.pulls, qd.abs(residual), qd.max(residual, 0.0))
    error = fixed_total(solve.errors, solve.errors, count, solve.partial, False) / x.shape[0]
    if count > 0:
        is_last = solve.status[ITERATIONS] >= MOST_ITERATIONS
        solve.status[DONE], solve.status[OWN] = float(error <= solve.tolerance or is_last), error
        solve.status[ITERATIONS] = solve.status[ITERATIONS] + 1.0


@func
def _times(diagonal: Vec, mixed: Vec, a: Vec) -> Vec:
    return diagonal * a + mixed.zxy * a.yzx + mixed.yzx * a.zxy


@kernel
def _apply_stress(
    rows: Rows, x: Vectors, slope: Floats, v: Vectors, k: Symmetrics, wall: Vectors, out: Vectors
) -> None:
    """As `_apply_pressure`, for impulses `k` that are (N, 6) symmetric tensors."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        here, own, total = x[i], wall[i], vec(0.0)
        at, end, step = _entries(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                j = rows.neighbour[at + lane * step] & LOW_BITS
                gradient = slope[at + lane * step] * (here - x[j])
                own += gradient
                total += _times(k[j][:3], k[j][3:], gradient)
            at = (at + UNROLL * step) & LOW_BITS
        out[i] = v[i] - total - _times(k[i][:3], k[i][3:], own)


@kernel
def _laplacian(rows: Rows, slope: Floats, v: Vectors, out: Vectors) -> None:
    """Write ∇²v_i = 2 Σ_j s_ij (v_i - v_j) (Morris and others, 1997)."""
    schedule(Cost.MEDIUM)
    for i in range(out.shape[0]):
        speed, total = v[i], vec(0.0)
        at, end, step = _entries(rows, i)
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
        at, end, step = _entries(rows, i)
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
        at, end, step = _entries(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                j = rows.neighbour[at + lane * step] & LOW_BITS
                rigid = (spin + rate[j]).cross(here - x[j])
                total += slope[at + lane * step] * (2.0 * (speed - v[j]) - rigid)
            at = (at + UNROLL * step) & LOW_BITS
        out[i] = 2.0 * total


class CompiledNeighbours(Neighbours):
    """`Neighbours` on contiguous float32 tensors, sorted by cell, with buffers that are reused."""

    _rows: Rows

    def __init__(self) -> None:
        self._slopes = {}

    def sort(self, x: Tensor) -> tuple[Tensor, Tensor]:
        order, self._cells = sort_by_cell(x)
        self._x = x.index_select(0, order)
        return order, self._x

    def connect(self, trip: ReadBack) -> None:
        reuse = getattr(self, "_rows", None)
        self._rows = search(self._x, self._cells, skip_own=True, reuse=reuse, trip=trip)

    def _slope(self, kind: Smoothing) -> Tensor:
        if kind not in self._slopes or len(self._slopes[kind]) != len(self._rows.neighbour):
            self._slopes[kind] = self._x.new_empty(len(self._rows.neighbour))
        return self._slopes[kind]

    def density(self, kind: Smoothing) -> Tensor:
        out = self._x.new_empty(len(self._x))
        if len(out):
            _density(int(kind), self._rows, self._x, self._slope(kind), out)
        return out

    def project(self, problem: Projection, how: Relaxation) -> Projected:
        v, wall, excess, ahead, known, movers = problem
        if len(v) == 0:
            return Projected(v, ahead, 0, 0.0)
        k, status = torch.empty_like(ahead), v.new_zeros(OWN + 1)
        solve = _Solve(
            v, wall, how.gain, how.momentum, int(how.pulls), how.tolerance, int(known is not None),
            ahead, k, torch.empty_like(v), torch.empty_like(k), partial_sums(v.device), status,
        )  # fmt: skip

        def iterate() -> None:
            nonlocal known
            if known is None:
                rest = excess - movers.flux(ahead) if movers else excess
            else:
                rest, known = known, None
            _relax(self._rows, self._x, self._slopes[Smoothing.CUBIC], rest, solve)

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
            _apply_pressure(self._rows, self._x, self._slopes[kind], v, k, wall, out)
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
            _apply_stress(self._rows, self._x, self._slopes[Smoothing.CUBIC], v, k, wall, out)
        return out

    def dfsph_terms(
        self, v: Tensor, wall: Tensor, wall_virial: Tensor, friction: Friction
    ) -> DfsphTerms:
        sums, laplacian = v.new_empty((3, len(v))), torch.empty_like(v)
        skew = torch.empty_like(wall_virial)
        if len(v):
            given = self._rows, self._x, self._slope(Smoothing.CUBIC), v, wall, wall_virial
            _dfsph_terms(*given, tuple(friction), _Terms(sums, laplacian, skew))
        density, stiffness, divergence = sums.unbind()
        return DfsphTerms(density, stiffness, divergence, laplacian, skew)


def make_neighbours(backend: Backend) -> Neighbours:
    return CompiledNeighbours() if backend == "compiled" else Neighbours()
