"""Smooth values on the grid by the weights 1/4, 1/2 and 1/4 along each axis, but not through walls.

What one cell gives, another gets, so the sum is kept. The result reaches a cell further than the
values do, which is why the grid has a margin when there is surface tension.
"""

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Floats, Octets, Static, kernel, qd, schedule, simd
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import CutCells, open_shares_of
from volfluid.solvers.grid.multigrid import values_beyond

_NEIGHBOUR_WEIGHT = 0.25


@kernel
def _list_shares(grid: BlockGrid, cuts: CutCells, lower_shares: Floats) -> None:
    """Write the open shares of the cells' lower faces, axis by axis."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        shares = open_shares_of(cuts, cell)
        for axis in qd.static(range(3)):
            lower_shares[axis * cuts.room.shape[0] + cell] = shares[axis]


@kernel(axis=(0, 1, 2))
@simd
def _smooth_along(
    grid: BlockGrid, axis: Static, lower_shares: Octets, source: Octets, target: Octets
) -> None:
    """Mix each cell with its two neighbours along an axis, as far as their faces are open."""
    schedule(Cost.TINY)
    for block in range(1, finest_blocks(grid)):
        own = source[block]
        upper_shares = values_beyond(grid, lower_shares, block, 3 + axis)
        from_below = lower_shares[block] * (values_beyond(grid, source, block, axis) - own)
        from_above = upper_shares * (values_beyond(grid, source, block, 3 + axis) - own)
        target[block] = own + _NEIGHBOUR_WEIGHT * (from_below + from_above)


class Smoother:
    """Smooths any values on one grid, whose blocks and walls may change."""

    def __init__(self, grid: BlockGrid) -> None:
        self._grid = grid
        self._lower_shares = torch.zeros((3, grid.capacity, LANES), device=grid.parents.device)
        self._halfway = torch.zeros_like(self._lower_shares[:2])

    def prepare(self, cuts: CutCells) -> None:
        _list_shares(self._grid, cuts, self._lower_shares.view(-1))

    def smooth(self, values: Tensor) -> None:
        """Smooth (C,) `values` in place."""
        by_block = values.view(-1, LANES)
        stages = by_block, *self._halfway, by_block
        for axis, shares in enumerate(self._lower_shares):
            _smooth_along(self._grid, axis, shares, stages[axis], stages[axis + 1])
