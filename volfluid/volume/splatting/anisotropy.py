"""Fit smoothing kernels that take the shape of the liquid around them (after Yu and Turk, 2013).

A kernel is flat in a sheet, long in a thread, and a small ball for a particle on its own. Its shape
is its neighbourhood's covariance plus a multiple of the identity. That bounds the ratio of its axes
without an eigendecomposition, and so stays differentiable. Lengths are in particle spacings.

A symmetric matrix is held as its `diagonal`, xx, yy and zz, and its `mixed` entries, yz, zx and xy.
"""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater
from volfluid.core.maths.lanes import LANES
from volfluid.core.maths.tensors import add_rows, dot, smoothstep
from volfluid.core.neighbours.grid import CellGrid, find_pairs, next_run, sort_by_cell, walk_around
from volfluid.core.neighbours.smoothing import SUPPORT
from volfluid.core.pytorch.autograd import vector_jacobian_product, with_pullback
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
from volfluid.volume.splatting.ellipsoids import Ellipsoids

# These are tuned together. tests/volume/splatting holds them to a sheet without holes, and to
# droplets of the right volume.
_SEARCH_RADIUS = 2.5  # of the neighbourhood whose covariance is taken
_CONTACT_RADIUS = 1.6  # neighbours nearer than this, the *contacts*, are the same piece of liquid
_ROUNDNESS = 0.32  # added to the covariance: a sheet's kernel is then 1.85 times as wide as thick
_CENTRING = 0.6  # the share of the way to its neighbours' mean that a kernel moves
# A kernel's mean radius grows with the weight of its contacts, such that the fill at a particle is
# about 1 whether it is alone, in a thread or in a sheet.
_LONE_RADIUS = 1.1
_RADIUS_PER_CONTACT = 0.48
_MAX_RADIUS = 1.95
# Much of a small kernel's weight lies outside the surface. This much more, for a lone particle,
# lets its surface enclose its volume. The bonus ends at the weight of contacts in a sheet.
_LONE_BONUS = 0.65
_SHEET_CONTACTS = 1.67

_TO_SEARCH_UNITS = SUPPORT / _SEARCH_RADIUS  # the neighbour search has a fixed radius
_KERNEL_INTEGRAL = 64 * math.pi / 315  # of (1 - r²)³ over the unit ball
LONE_AMPLITUDE = (1 + _LONE_BONUS) / (_KERNEL_INTEGRAL * _LONE_RADIUS**3)
# The range of a kernel's relative size. A smaller one would fall between voxels, so it gets fainter
# instead.
_SIZE_RANGE = 0.5, 4.0


@func
def _shape_from_moments(
    contacts: float, mean: Vec, mean_squares: Vec, mean_products: Vec, scale: float
) -> tuple[Any, Any]:
    """As `_fit_in_torch`, from the means of one neighbourhood's offsets.

    Return the centre's shift, the extent, the diagonal and the mixed entries as the rows of one
    matrix, and then the amplitude.
    """
    attachment = qd.math.smoothstep(0.0, 1.0, contacts)
    diagonal = attachment * (mean_squares - mean**2) + _ROUNDNESS
    mixed = attachment * (mean_products - mean.yzx * mean.zxy)

    cofactor = diagonal.yzx * diagonal.zxy - mixed**2
    mixed_cofactor = mixed.yzx * mixed.zxy - diagonal * mixed
    determinant = diagonal.x * cofactor.x + mixed.yz.dot(mixed_cofactor.yz)
    radius = qd.min(_LONE_RADIUS + _RADIUS_PER_CONTACT * contacts, _MAX_RADIUS)
    squared_size = (radius * scale) ** 2 * determinant ** (-1 / 3)
    rows = qd.Matrix.rows([
        _CENTRING * attachment * mean,
        qd.sqrt(squared_size * diagonal),
        cofactor / (determinant * squared_size),
        mixed_cofactor / (determinant * squared_size),
    ])  # fmt: skip
    volume = 1.0 + _LONE_BONUS * qd.max(1.0 - contacts / _SHEET_CONTACTS, 0.0)
    return rows, volume / (_KERNEL_INTEGRAL * radius**3)


@kernel
def _fit(
    cells: CellGrid,
    queries: Vectors,
    volumes: Floats,
    scale: float,
    out: Vectors,
    amplitudes: Floats,
) -> None:
    """Fit an ellipsoid to the weighted covariance around each of (Q, 3) `queries`.

    `out` is (4, Q, 3), the first four fields of `Ellipsoids`, in voxels of 1 / `scale` spacings.
    """
    schedule(Cost.HEAVY)
    for i in range(queries.shape[0]):
        total = 0.0
        contacts = 0.0
        offsets = vec(0.0)
        squares = vec(0.0)
        products = vec(0.0)  # yz, zx, xy
        here = queries[i] * _TO_SEARCH_UNITS

        walk = walk_around(cells, here)
        while walk.has_runs():
            start, end = next_run(cells, walk)
            firsts = ivec([start + axis * cells.stride for axis in qd.static(range(3))]) & LOW_BITS
            # The count is rounded up to whole SIMD vectors, so that LLVM adds no scalar remainder.
            # The lanes past the run's end get no weight.
            lanes = qd.static(per_task(LANES))
            for j in range((end - start + (lanes - 1)) & -lanes):
                there = vec([cells.columns[firsts[axis] + j] for axis in qd.static(range(3))])
                is_in_run = j < end - start
                d = (there - here) * qd.select(is_in_run, 1 / _TO_SEARCH_UNITS, 0.0)
                squared = qd.select(is_in_run, d.norm_sqr(), _SEARCH_RADIUS**2)
                weight = greater(1.0 - squared * _SEARCH_RADIUS**-2, 0.0) ** 2
                total += weight
                contacts += greater(1.0 - squared * _CONTACT_RADIUS**-2, 0.0) ** 2
                offsets += weight * d
                squares += weight * d * d
                products += weight * d.yzx * d.zxy

        others = contacts - 1.0  # less the particle itself
        rows, amplitude = _shape_from_moments(
            others, offsets / total, squares / total, products / total, scale
        )
        rows[0, :] = (queries[i] + rows[0, :]) * scale
        for field in qd.static(range(4)):
            out[field * queries.shape[0] + i] = rows[field, :]
        amplitudes[i] = volumes[i] * amplitude


def _neighbourhood_sums(positions: Tensor, queries: Tensor) -> Tensor:
    """Return (11, Q) sums over the particles around each query.

    They are of the weights, of the contacts' weights, and of the weighted offsets, their squares
    and their products yz, zx and xy.
    """
    positions = positions * _TO_SEARCH_UNITS
    queries = queries * _TO_SEARCH_UNITS
    query, neighbour = find_pairs(positions, queries)
    d = (positions[neighbour] - queries[query]) / _TO_SEARCH_UNITS

    def weight_within(radius: float) -> Tensor:
        return (1 - dot(d, d)[:, None] / radius**2).clamp_min(0) ** 2

    weight = weight_within(_SEARCH_RADIUS)
    contact = weight_within(_CONTACT_RADIUS)
    terms = [weight, contact, weight * d, weight * d * d, weight * d.roll(-1, 1) * d.roll(-2, 1)]
    return add_rows(positions.new_zeros((len(queries), 11)), query, torch.cat(terms, 1)).T


def _fit_in_torch(positions: Tensor, queries: Tensor, volumes: Tensor, scale: float) -> Ellipsoids:
    """The twin of `_fit`. Its vectors are (3, Q), so that `roll` turns x, y, z into y, z, x."""
    sums = _neighbourhood_sums(positions, queries)
    contacts = sums[1] - 1  # less the particle itself
    mean, mean_squares, mean_products = (sums[2:] / sums[0]).split(3)

    # The covariance, which fades to a ball's for a particle that touches no other.
    attachment = smoothstep(contacts, 0.0, 1.0)
    diagonal = attachment * (mean_squares - mean**2) + _ROUNDNESS
    mixed = attachment * (mean_products - mean.roll(-1, 0) * mean.roll(-2, 0))

    # M is its inverse, scaled so that the ellipsoid has the volume of a ball of the `radius`.
    cofactor = diagonal.roll(-1, 0) * diagonal.roll(-2, 0) - mixed**2
    mixed_cofactor = mixed.roll(-1, 0) * mixed.roll(-2, 0) - diagonal * mixed
    determinant = (
        diagonal[0] * cofactor[0] + mixed[1] * mixed_cofactor[1] + mixed[2] * mixed_cofactor[2]
    )
    radius = (_LONE_RADIUS + _RADIUS_PER_CONTACT * contacts).clamp_max(_MAX_RADIUS)
    squared_size = (radius * scale) ** 2 * (determinant.log() / -3).exp()

    volumes = volumes * (1 + _LONE_BONUS * (1 - contacts / _SHEET_CONTACTS).clamp_min(0))
    return Ellipsoids(
        centre=(queries + (_CENTRING * attachment * mean).T) * scale,
        extent=(squared_size * diagonal).sqrt().T,
        diagonal=(cofactor / (determinant * squared_size)).T,
        mixed=(mixed_cofactor / (determinant * squared_size)).T,
        amplitude=volumes / (_KERNEL_INTEGRAL * radius**3),
    )


def fit_ellipsoids(
    positions: Tensor, queries: Tensor, volumes: Tensor, scale: float, backend: Backend
) -> Ellipsoids:
    """Fit a kernel to each of (Q, 3) `queries`, which are some of the particles' `positions`.

    `volumes` is (Q,), in particles. The kernels are in voxels, of which `scale` make a spacing.
    """
    if backend == "torch":
        return _fit_in_torch(positions, queries, volumes, scale)
    inputs = positions, queries, volumes
    positions, queries, volumes = map(floats, inputs)
    _, cells = sort_by_cell(positions * _TO_SEARCH_UNITS)
    out = positions.new_empty((4, *queries.shape))
    amplitudes = torch.empty_like(volumes)
    _fit(cells, queries, volumes, scale, out.view(-1, 3), amplitudes)

    def pullback(*by_fields: Tensor) -> tuple[Tensor, ...]:
        twin = functools.partial(_fit_in_torch, scale=scale)
        return vector_jacobian_product(twin, (positions, queries, volumes), by_fields)

    return Ellipsoids._make(with_pullback([*out, amplitudes], inputs, pullback))


def fit_sized_ellipsoids(
    positions: Tensor,
    queries: Tensor,
    sizes: Tensor,
    volumes: Tensor,
    scale: float,
    backend: Backend,
) -> Ellipsoids:
    """As `fit_ellipsoids`, for `queries` that have (Q,) `sizes` relative to the spacing.

    They are grouped by half octaves of size. A group is fitted with its own size as the unit of
    length, and each kernel is then scaled by what is left.
    """
    widths = sizes.detach().clamp(*_SIZE_RANGE)
    half_octaves = (2 * widths.log2()).round()
    groups = []
    fitted = []
    for half_octave in half_octaves.unique().tolist():
        group = (half_octaves == half_octave).nonzero()[:, 0]
        unit = 2 ** (half_octave / 2)
        own_volumes = volumes[group] * (sizes[group] / widths[group]) ** 3
        ellipsoids = fit_ellipsoids(
            positions / unit, queries[group] / unit, own_volumes, scale * unit, backend
        )
        groups.append(group)
        fitted.append(ellipsoids.scaled((widths[group] / unit)[:, None]))
    order = torch.cat(groups).argsort()
    return Ellipsoids._make(torch.cat(field)[order] for field in zip(*fitted, strict=True))
