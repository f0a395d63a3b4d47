"""The neighbour operators as compiled kernels. `Neighbours` says what each one computes.

A pair stores only its index and its slope, and the offset is
gathered again from the positions, which stay in the cache.
"""

import torch
from torch import Tensor

from volfluid.core.grid import sort_by_cell
from volfluid.core.inline import clamped
from volfluid.core.neighbours import SURROUNDED, Friction, Neighbours, Relaxation, Survey
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Floats,
    Static,
    Symmetrics,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    vec,
)
from volfluid.core.search import UNROLL, Rows, search
from volfluid.core.sph import Smoothing, compiled_smoothing


@func
def _span(rows: Rows, i: int) -> tuple[int, int]:
    """Return the start and the end of row i.

    Step through it with `at = (at + UNROLL) & LOW_BITS`. LLVM cannot count the turns of such a
    loop, and so does not turn it into SIMD gathers, which take twice as long.
    """
    return (i * rows.width) & LOW_BITS, i * rows.width + rows.count[i]


@func
def _own_weight(kind: Static, rows: Rows, i: int) -> float:
    """Return the particle's own weight, less that of the copies that fill up its row."""
    weight, _ = compiled_smoothing(kind, 0.0)
    return weight * float(1 - (-rows.count[i] & (UNROLL - 1)))


@kernel
def _density(kind: Static, rows: Rows, x: Vectors, slope: Floats, out: Floats) -> None:
    qd.loop_config(block_dim=256)
    for i in range(out.shape[0]):
        here, density = x[i], _own_weight(kind, rows, i)
        at, end = _span(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                offset = here - x[rows.neighbour[at + lane] & LOW_BITS]
                weight, pair_slope = compiled_smoothing(kind, offset.norm())
                density += weight
                slope[at + lane] = pair_slope
            at = (at + UNROLL) & LOW_BITS
        out[i] = density


@kernel
def _survey(
    rows: Rows,
    x: Vectors,
    slope: Floats,
    v: Vectors,
    wall: Vectors,
    wall_virial: Symmetrics,
    friction: Vec,
    sums: Floats,
    curve: Vectors,
    skew: Symmetrics,
) -> None:
    qd.loop_config(block_dim=128)
    for i in range(x.shape[0]):
        here, speed, own = x[i], v[i], wall[i]
        density = _own_weight(Smoothing.CUBIC, rows, i)
        squares, divergence, laplacian = 0.0, speed.dot(own), vec(0.0)
        diagonal, mixed = wall_virial[i][:3], wall_virial[i][3:]
        at, end = _span(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                j = rows.neighbour[at + lane] & LOW_BITS
                offset, closing = here - x[j], speed - v[j]
                distance = offset.norm()
                weight, pair_slope = compiled_smoothing(Smoothing.CUBIC, distance)
                slope[at + lane] = pair_slope
                density += weight
                gradient, approach = pair_slope * offset, offset.dot(closing)
                own += gradient
                diagonal -= gradient * offset
                mixed -= gradient.yzx * offset.zxy
                squares += (pair_slope * distance) ** 2
                divergence += pair_slope * approach
                viscosity = clamped(friction[1] * qd.abs(approach), friction[0], friction[2])
                laplacian += pair_slope * viscosity * closing
            at = (at + UNROLL) & LOW_BITS
        sums[i] = density
        sums[x.shape[0] + i] = own.norm_sqr() + squares
        sums[2 * x.shape[0] + i] = divergence
        curve[i] = 2.0 * laplacian
        scale = qd.math.smoothstep(SURROUNDED[0], SURROUNDED[1], diagonal.sum() / 3.0)
        skew[i][:3], skew[i][3:] = scale * (1.0 - diagonal), -scale * mixed


@func
def _closing(rows: Rows, x: Vectors, slope: Floats, v: Vectors, wall: Vectors, i: int) -> float:
    here, speed = x[i], v[i]
    total = speed.dot(wall[i])
    at, end = _span(rows, i)
    while at < end:
        for lane in qd.static(range(UNROLL)):
            j = rows.neighbour[at + lane] & LOW_BITS
            total += slope[at + lane] * (here - x[j]).dot(speed - v[j])
        at = (at + UNROLL) & LOW_BITS
    return float(total)


@kernel
def _divergence(
    rows: Rows, x: Vectors, slope: Floats, v: Vectors, wall: Vectors, out: Floats
) -> None:
    qd.loop_config(block_dim=256)
    for i in range(out.shape[0]):
        out[i] = _closing(rows, x, slope, v, wall, i)


@kernel
def _relax(
    rows: Rows, x: Vectors, slope: Floats, v: Vectors, wall: Vectors, excess: Floats, k: Floats,
    previous: Floats, gain: Floats, momentum: float, pulls: int, ahead: Floats, error: Floats,
) -> None:  # fmt: skip
    qd.loop_config(block_dim=256)
    for i in range(k.shape[0]):
        residual = excess[i] + _closing(rows, x, slope, v, wall, i)
        impulse = k[i] + gain[i] * residual + momentum * (k[i] - previous[i])
        ahead[i] = qd.select(pulls, impulse, qd.max(impulse, 0.0))
        error[i] = qd.select(pulls, qd.abs(residual), qd.max(residual, 0.0))


@kernel
def _push(
    rows: Rows, x: Vectors, slope: Floats, v: Vectors, k: Floats, wall: Vectors, out: Vectors
) -> None:
    qd.loop_config(block_dim=256)
    for i in range(out.shape[0]):
        here, own = x[i], k[i]
        total = own * wall[i]
        at, end = _span(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                j = rows.neighbour[at + lane] & LOW_BITS
                total += (own + k[j]) * slope[at + lane] * (here - x[j])
            at = (at + UNROLL) & LOW_BITS
        out[i] = v[i] - total


@func
def _times(diagonal: Vec, mixed: Vec, a: Vec) -> Vec:
    return diagonal * a + mixed.zxy * a.yzx + mixed.yzx * a.zxy


@kernel
def _push_skewed(
    rows: Rows, x: Vectors, slope: Floats, v: Vectors, k: Symmetrics, wall: Vectors, out: Vectors
) -> None:
    qd.loop_config(block_dim=256)
    for i in range(out.shape[0]):
        here, own, total = x[i], wall[i], vec(0.0)
        at, end = _span(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                j = rows.neighbour[at + lane] & LOW_BITS
                gradient = slope[at + lane] * (here - x[j])
                own += gradient
                total += _times(k[j][:3], k[j][3:], gradient)
            at = (at + UNROLL) & LOW_BITS
        out[i] = v[i] - total - _times(k[i][:3], k[i][3:], own)


@kernel
def _laplacian(rows: Rows, slope: Floats, v: Vectors, out: Vectors) -> None:
    qd.loop_config(block_dim=256)
    for i in range(out.shape[0]):
        speed, total = v[i], vec(0.0)
        at, end = _span(rows, i)
        while at < end:
            for lane in qd.static(range(UNROLL)):
                total += slope[at + lane] * (speed - v[rows.neighbour[at + lane] & LOW_BITS])
            at = (at + UNROLL) & LOW_BITS
        out[i] = 2.0 * total


class CompiledNeighbours(Neighbours):
    """`Neighbours` on contiguous float32 tensors, sorted by cell, with buffers that are reused."""

    _rows: Rows

    def __init__(self) -> None:
        self._slopes = {}

    def find(self, x: Tensor) -> tuple[Tensor, Tensor]:
        order, cells = sort_by_cell(x)
        self._x = x.index_select(0, order)
        self._rows = search(self._x, cells, skip_own=True, reuse=getattr(self, "_rows", None))
        return order, self._x

    def _slope(self, kind: Smoothing) -> Tensor:
        if kind not in self._slopes or len(self._slopes[kind]) != len(self._rows.neighbour):
            self._slopes[kind] = self._x.new_empty(len(self._rows.neighbour))
        return self._slopes[kind]

    def density(self, kind: Smoothing) -> Tensor:
        out = self._x.new_empty(len(self._x))
        if len(out):
            _density(int(kind), self._rows, self._x, self._slope(kind), out)
        return out

    def divergence(self, kind: Smoothing, v: Tensor, wall: Tensor) -> Tensor:
        out = v.new_empty(len(v))
        if len(out):
            _divergence(self._rows, self._x, self._slopes[kind], v, wall, out)
        return out

    def relax(
        self, v: Tensor, wall: Tensor, excess: Tensor, k: Tensor, previous: Tensor, how: Relaxation
    ) -> tuple[Tensor, Tensor]:
        ahead, error = torch.empty_like(k), torch.empty_like(k)
        if len(k):
            given = self._rows, self._x, self._slopes[Smoothing.CUBIC], v, wall, excess, k, previous
            _relax(*given, *how, ahead, error)
        return ahead, error

    def push(self, kind: Smoothing, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            _push(self._rows, self._x, self._slopes[kind], v, k, wall, out)
        return out

    def laplacian(self, kind: Smoothing, v: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            _laplacian(self._rows, self._slopes[kind], v, out)
        return out

    def push_skewed(self, v: Tensor, k: Tensor, wall: Tensor) -> Tensor:
        out = torch.empty_like(v)
        if len(out):
            _push_skewed(self._rows, self._x, self._slopes[Smoothing.CUBIC], v, k, wall, out)
        return out

    def survey(self, v: Tensor, wall: Tensor, wall_virial: Tensor, friction: Friction) -> Survey:
        sums, laplacian = v.new_empty((3, len(v))), torch.empty_like(v)
        skew = torch.empty_like(wall_virial)
        if len(v):
            given = self._rows, self._x, self._slope(Smoothing.CUBIC), v, wall, wall_virial
            _survey(*given, tuple(friction), sums.view(-1), laplacian, skew)
        return Survey(sums[0], sums[1], sums[2], laplacian, skew)


def make_neighbours(backend: Backend) -> Neighbours:
    return CompiledNeighbours() if backend == "compiled" else Neighbours()
