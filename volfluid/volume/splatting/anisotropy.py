"""Kernels that take the shape of the liquid around them (after Yu and Turk, 2013).

A kernel is flat in a sheet, long in a thread, and a small ball for a particle on its own. Its shape
is its neighbourhood's covariance plus a multiple of the identity. That bounds the ratio of its axes
without an eigendecomposition, and so stays differentiable. Lengths are in particle spacings.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.autograd import attached, pulled_back
from volfluid.core.maths.inline import greater
from volfluid.core.maths.lanes import LANES
from volfluid.core.maths.tensors import add_rows, dot, smoothstep
from volfluid.core.neighbours.grid import (
    Cells,
    find_pairs,
    run_around,
    slot_of,
    sort_by_cell,
)
from volfluid.core.neighbours.smoothing import SUPPORT
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    Vec,
    Vectors,
    floats,
    func,
    ivec,
    kernel,
    per_task,
    qd,
    schedule,
    vec,
)
from volfluid.volume.splatting.particle_to_grid import Ellipsoids

_RANGE = 2.5  # of the neighbourhood
_CLOSE = 1.6  # neighbours nearer than this belong to the same piece of liquid
_SHRINK = SUPPORT / _RANGE  # to the grid's unit
_ROUNDNESS = 0.32  # added to the covariance: a sheet's kernel is then 1.85 times as wide as thick
_CENTRING = 0.6  # the share of the way to its neighbours' mean that a kernel moves
# A kernel's mean radius grows with its close neighbours, such that the fill at a particle is about
# 1 whether it is alone, in a thread or in a sheet.
_LONE_RADIUS, _GROWTH, _FULL_RADIUS = 1.1, 0.48, 1.95
# Much of a small kernel's weight lies outside the surface. This much more, for a lone particle,
# lets its surface enclose its volume; the bonus ends at the close weight of a sheet.
_LONE_BONUS, _SHEET_WEIGHT = 0.65, 1.67
KERNEL_SIZES = 0.5, 4.0  # smaller kernels fall between voxels, so they get fainter instead
_INTEGRAL = 64 * math.pi / 315  # of (1 - r²)³ over the unit ball
LONE_AMPLITUDE = (1 + _LONE_BONUS) / (_INTEGRAL * _LONE_RADIUS**3)


@func
def _ellipsoid(
    close: float, mean: Vec, squares: Vec, crossed: Vec, scale: float
) -> tuple[Any, Any]:
    """As `_fit_in_torch`, from one neighbourhood's means. Return four rows, and the amplitude."""
    attached = qd.math.smoothstep(0.0, 1.0, close)
    diagonal = attached * (squares - mean**2) + _ROUNDNESS
    mixed = attached * (crossed - mean.yzx * mean.zxy)
    cofactor = diagonal.yzx * diagonal.zxy - mixed**2
    mixed_cofactor = mixed.yzx * mixed.zxy - diagonal * mixed
    determinant = diagonal.x * cofactor.x + mixed.yz.dot(mixed_cofactor.yz)
    radius = qd.min(_LONE_RADIUS + _GROWTH * close, _FULL_RADIUS)
    size = (radius * scale) ** 2 * determinant ** (-1 / 3)
    rows = qd.Matrix.rows([
        _CENTRING * attached * mean,
        qd.sqrt(size * diagonal),
        cofactor / (determinant * size),
        mixed_cofactor / (determinant * size),
    ])  # fmt: skip
    weight = 1.0 + _LONE_BONUS * qd.max(1.0 - close / _SHEET_WEIGHT, 0.0)
    return rows, weight / (_INTEGRAL * radius**3)


@kernel
def _fit(
    cells: Cells,
    queries: Vectors,
    share: Floats,
    scale: float,
    out: Vectors,
    amplitude: Floats,
) -> None:
    """Fit an ellipsoid to the weighted covariance around each of (Q, 3) `queries` (Yu and Turk).

    `out` is (4, Q, 3), the first four fields of `Ellipsoids`, in voxels of 1 / `scale` spacings.
    """
    schedule(Cost.HEAVY)
    for i in range(queries.shape[0]):
        total, close, first, squares, crossed = 0.0, 0.0, vec(0.0), vec(0.0), vec(0.0)
        here = queries[i] * _SHRINK
        slot, run, runs = slot_of(cells, here), 0, 9
        while run < runs:
            start, end, least = run_around(cells, slot, run)
            run, runs = run + 1, qd.max(runs, least)
            at = ivec([start + k * cells.stride for k in qd.static(range(3))]) & LOW_BITS
            # On the CPU the loop runs as SIMD, and its last lanes lie past the run's end.
            for j in range(
                (end - start + qd.static(per_task(LANES) - 1)) & -qd.static(per_task(LANES))
            ):
                there = vec([cells.columns[at[k] + j] for k in qd.static(range(3))])
                d = (there - here) * qd.select(j < end - start, 1 / _SHRINK, 0.0)
                square = qd.select(j < end - start, d.norm_sqr(), _RANGE**2)
                weight = greater(1.0 - square * _RANGE**-2, 0.0) ** 2
                total += weight
                close += greater(1.0 - square * _CLOSE**-2, 0.0) ** 2
                first += weight * d
                squares += weight * d * d
                crossed += weight * d * d.yzx
        rows, height = _ellipsoid(
            close - 1.0, first / total, squares / total, crossed.yzx / total, scale
        )
        rows[0, :] = (queries[i] + rows[0, :]) * scale
        for k in qd.static(range(4)):
            out[k * queries.shape[0] + i] = rows[k, :]
        amplitude[i] = share[i] * height


def _moments(x: Tensor, queries: Tensor) -> Tensor:
    """Return (11, Q) sums over the particles `x` around each query.

    They are the weights, the close weights, and the weighted d, d² and (yz, zx, xy) of the offsets.
    """
    x, queries = x * _SHRINK, queries * _SHRINK
    i, j = find_pairs(x, queries)
    d = (x[j] - queries[i]) / _SHRINK
    weight, close = ((1 - dot(d, d)[:, None] / r**2).clamp_min(0) ** 2 for r in (_RANGE, _CLOSE))
    terms = [weight, close, weight * d, weight * d * d, weight * d.roll(-1, 1) * d.roll(-2, 1)]
    return add_rows(x.new_zeros((len(queries), 11)), i, torch.cat(terms, 1)).T


def _fit_in_torch(x: Tensor, chosen: Tensor, share: Tensor, scale: float) -> Ellipsoids:
    sums = _moments(x, chosen)
    close = sums[1] - 1  # less the particle itself
    attached = smoothstep(close, 0.0, 1.0)
    mean, squares, crossed = (sums[2:] / sums[0]).split(3)
    diagonal = attached * (squares - mean**2) + _ROUNDNESS
    mixed = attached * (crossed - mean.roll(-1, 0) * mean.roll(-2, 0))

    cofactor = diagonal.roll(-1, 0) * diagonal.roll(-2, 0) - mixed**2
    mixed_cofactor = mixed.roll(-1, 0) * mixed.roll(-2, 0) - diagonal * mixed
    determinant = (
        diagonal[0] * cofactor[0] + mixed[1] * mixed_cofactor[1] + mixed[2] * mixed_cofactor[2]
    )
    radius = (_LONE_RADIUS + _GROWTH * close).clamp_max(_FULL_RADIUS)
    size = (radius * scale) ** 2 * (determinant.log() / -3).exp()
    weight = share * (1 + _LONE_BONUS * (1 - close / _SHEET_WEIGHT).clamp_min(0))
    return Ellipsoids(
        centre=(chosen + (_CENTRING * attached * mean).T) * scale,
        extent=(size * diagonal).sqrt().T,
        diagonal=(cofactor / (determinant * size)).T,
        mixed=(mixed_cofactor / (determinant * size)).T,
        amplitude=weight / (_INTEGRAL * radius**3),
    )


def fit_ellipsoids(
    x: Tensor, chosen: Tensor, share: Tensor, scale: float, backend: Backend
) -> Ellipsoids:
    """Fit a kernel of volume `share` to each `chosen` particle, in 1 / `scale` spacings."""
    if backend == "torch":
        return _fit_in_torch(x, chosen, share, scale)
    inputs = x, chosen, share
    x, chosen, share = map(floats, inputs)
    out, amplitude = x.new_empty((4, *chosen.shape)), torch.empty_like(share)
    _fit(sort_by_cell(x * _SHRINK)[1], chosen, share, scale, out.view(-1, 3), amplitude)

    def pullback(*by: Tensor) -> tuple[Tensor, ...]:
        return pulled_back(functools.partial(_fit_in_torch, scale=scale), (x, chosen, share), by)

    return Ellipsoids._make(attached([*out, amplitude], inputs, pullback))


def fit_sized_ellipsoids(
    x: Tensor, chosen: Tensor, sizes: Tensor, share: Tensor, scale: float, backend: Backend
) -> Ellipsoids:
    """As `fit_ellipsoids`, for `chosen` particles with (Q,) `sizes` of their own.

    Neighbourhoods are searched once for each half octave of size.
    """
    width = sizes.detach().clamp(*KERNEL_SIZES)
    steps = (2 * width.log2()).round()
    parts, members = [], []
    for step in steps.unique().tolist():
        members.append(index := (steps == step).nonzero()[:, 0])
        unit, volume = 2 ** (step / 2), share[index] * (sizes[index] / width[index]) ** 3
        one = fit_ellipsoids(x / unit, chosen[index] / unit, volume, scale * unit, backend)
        grown = (width[index] / unit)[:, None]
        forms = one.diagonal / grown**2, one.mixed / grown**2
        parts.append(Ellipsoids(one.centre, one.extent * grown, *forms, one.amplitude))
    order = torch.cat(members).argsort()
    return Ellipsoids._make(torch.cat(field)[order] for field in zip(*parts, strict=True))


# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.volume.splatting.anisotropy

    fit_kernels = volfluid.volume.splatting.anisotropy.fit_ellipsoids
    fit_sized_kernels = volfluid.volume.splatting.anisotropy.fit_sized_ellipsoids
else:

    def __getattr__(name):
        import importlib

        moved = {
            "fit_kernels": ("volfluid.volume.splatting.anisotropy", "fit_ellipsoids"),
            "fit_sized_kernels": ("volfluid.volume.splatting.anisotropy", "fit_sized_ellipsoids"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
