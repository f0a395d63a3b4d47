"""Fields of particles: their density, and their values and their distance at points near them.

Lengths are in particle spacings, and tensors are contiguous float32.
"""

import torch
from torch import Tensor

from volfluid.core.maths.inline import clear_lowest_bit, lesser, lowest_bit
from volfluid.core.neighbours.grid import (
    CANDIDATE_BATCH,
    CellGrid,
    in_reach,
    next_run,
    sort_by_cell,
    walk_around,
)
from volfluid.core.neighbours.search import NeighbourLists, find_neighbours, row_entries
from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing, compiled_smoothing
from volfluid.core.runtime import LOW_BITS, Cost, Floats, Vectors, kernel, qd, schedule, vec

_SHARPNESS = 8  # the weight's exponent: it halves in 0.6 spacings, so the nearest particles decide
_LEAST_WEIGHT = 1e-12  # under it the particles are too near the edge of the reach to count


@kernel
def _shepard(
    points: Vectors,
    cells: CellGrid,
    batch_size: int,
    x: Vectors,
    values: Vectors,
    means: Vectors,
    weights: Floats,
) -> None:
    """Write the weighted mean of the sorted particles' `values` at each point, and the weight."""
    schedule(Cost.MEDIUM)
    for i in range(points.shape[0]):
        point = points[i]
        total = vec(0.0)
        total_weight = 0.0

        walk = walk_around(cells, point)
        while walk.has_runs():
            first, end = next_run(cells, walk)
            while first < end:
                near_bits = in_reach(cells, point, first, end, batch_size)
                while near_bits != 0:
                    j = first + lowest_bit(near_bits)
                    near_bits = clear_lowest_bit(near_bits)
                    weight = (1.0 - (x[j] - point).norm_sqr() / SUPPORT**2) ** _SHARPNESS
                    total = total + weight * values[j]
                    total_weight = total_weight + weight
                first += CANDIDATE_BATCH

        means[i] = total / qd.max(total_weight, _LEAST_WEIGHT)
        weights[i] = total_weight


def interpolate(x: Tensor, values: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (N, 3) `values` of particles at (M, 3) points, and which points none reaches.

    It is Shepard's mean, with a weight of (1 - d² / SUPPORT²)⁸.
    """
    means = torch.zeros_like(points)
    weights = points.new_zeros(len(points))
    if len(x) and len(points):
        order, cells = sort_by_cell(x)
        sorted_x = x.index_select(0, order)
        sorted_values = values.index_select(0, order)
        _shepard(points, cells, CANDIDATE_BATCH, sorted_x, sorted_values, means, weights)
    return means, weights < _LEAST_WEIGHT


@kernel
def _nearest(points: Vectors, cells: CellGrid, x: Vectors, distances: Floats) -> None:
    """Write each point's distance to the nearest of the sorted particles, up to `SUPPORT`."""
    schedule(Cost.MEDIUM)
    for i in range(points.shape[0]):
        point = points[i]
        least_square = SUPPORT**2
        walk = walk_around(cells, point)
        while walk.has_runs():
            first, end = next_run(cells, walk)
            while first < end:
                least_square = lesser(least_square, (x[first] - point).norm_sqr())
                first += 1
        distances[i] = qd.sqrt(least_square)


def nearest_distances(x: Tensor, points: Tensor) -> Tensor:
    """Return the distance from each of (M, 3) points to the nearest particle, up to `SUPPORT`."""
    distances = points.new_full((len(points),), SUPPORT)
    if len(x) and len(points):
        order, cells = sort_by_cell(x)
        _nearest(points, cells, x.index_select(0, order), distances)
    return distances


@kernel
def _sum_weights(x: Vectors, lists: NeighbourLists, density: Floats) -> None:
    """Sum the cubic spline over each sorted particle's list, which has the particle itself too."""
    schedule(Cost.MEDIUM)
    for i in range(x.shape[0]):
        total = 0.0
        entry, end, step = row_entries(lists, i)
        while entry < end:
            distance = (x[i] - x[lists.neighbour[entry]]).norm()
            weight, _ = compiled_smoothing(Smoothing.CUBIC, distance)
            total += weight
            entry = (entry + step) & LOW_BITS
        density[i] = total


def number_density(x: Tensor) -> Tensor:
    """Return the (N,) SPH density of (N, 3) particles by the cubic spline. It is 1 at rest."""
    density = x.new_empty(len(x))
    if len(x) == 0:
        return density
    order, cells = sort_by_cell(x)
    sorted_x = x.index_select(0, order)
    _sum_weights(sorted_x, find_neighbours(sorted_x, cells, skip_own=False), density)
    return torch.empty_like(density).index_copy_(0, order.long(), density)
