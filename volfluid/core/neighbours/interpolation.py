"""Values that particles carry, at points near them. Lengths are in particle spacings."""

import torch
from torch import Tensor

from volfluid.core.maths.inline import lowest_bit, without_lowest
from volfluid.core.neighbours.grid import (
    RUN_PADDING,
    Cells,
    in_reach,
    run_around,
    slot_of,
    sort_by_cell,
)
from volfluid.core.neighbours.smoothing import SUPPORT
from volfluid.core.runtime import Cost, Floats, Vectors, kernel, qd, schedule, vec

_SHARPNESS = 8
_LEAST_WEIGHT = 1e-12  # under it the particles are too near the edge of the reach to count


@kernel
def _shepard(
    points: Vectors,
    cells: Cells,
    lanes: int,
    x: Vectors,
    values: Vectors,
    means: Vectors,
    weights: Floats,
) -> None:
    """Write the weighted mean of the sorted particles' `values` at each point, and the weight."""
    schedule(Cost.MEDIUM)
    for i in range(points.shape[0]):
        p, total, weight = points[i], vec(0.0), 0.0
        slot, run, runs = slot_of(cells, p), 0, 9
        while run < runs:
            first, end, least = run_around(cells, slot, run)
            run, runs = run + 1, qd.max(runs, least)
            while first < end:
                mask = in_reach(cells, p, first, end, lanes)
                while mask != 0:
                    j, mask = first + lowest_bit(mask), without_lowest(mask)
                    own = (1.0 - (x[j] - p).norm_sqr() / SUPPORT**2) ** _SHARPNESS
                    total, weight = total + own * values[j], weight + own
                first += RUN_PADDING
        means[i], weights[i] = total / qd.max(weight, _LEAST_WEIGHT), weight


def interpolate(x: Tensor, values: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (N, 3) `values` of particles at (M, 3) points, and which points none reaches.

    It is Shepard's mean, with a weight of (1 - d² / SUPPORT²)⁸. All are contiguous float32.
    """
    means, weights = torch.zeros_like(points), points.new_zeros(len(points))
    if len(x) and len(points):
        order, cells = sort_by_cell(x)
        rows = x.index_select(0, order), values.index_select(0, order)
        _shepard(points, cells, RUN_PADDING, *rows, means, weights)
    return means, weights < _LEAST_WEIGHT
