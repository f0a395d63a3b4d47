"""A box of cells as a `BlockGrid`, and the way between its cells and dense tensors."""

import math

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Ints, Longs, Vec, ivec, kernel, qd, schedule
from volfluid.solvers.grid.blocks import (
    LANES,
    LEVELS,
    TILE_WIDTH,
    BlockGrid,
    build_grid,
    cell_coordinates,
    finest_blocks,
    lane_offset,
    tile_key,
)


@kernel
def _list_tiles(sides: Vec, keys: Longs, masks: Ints) -> None:
    """Give the key and the mask of each tile of a box, as `build_grid` takes them once sorted."""
    schedule(Cost.HEAVY)
    for row in range(keys.shape[0]):
        counts = (qd.cast(sides, qd.i32) + TILE_WIDTH - 1) // TILE_WIDTH
        tile = ivec(row // (counts.y * counts.z), row // counts.z % counts.y, row % counts.z)
        mask = 0
        for lane in range(LANES):
            corner = TILE_WIDTH * tile + 2 * lane_offset(lane)
            mask |= qd.select((sides - corner).min() > 0, 1 << lane, 0)
        keys[row] = tile_key(tile)
        masks[row] = mask


@kernel
def _find_cells(grid: BlockGrid, sides: Vec, cells: Ints) -> None:
    """Give each cell of a box, in the order of a dense tensor, its index in the `grid`."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        at = cell_coordinates(grid, cell)
        shape = qd.cast(sides, qd.i32)
        if (shape - at).min() > 0:
            cells[(at.x * shape.y + at.y) * shape.z + at.z] = cell


class BoxBlocks:
    """The blocks that hold a box, whose first cell has the coordinates 0. In 2D it is one deep.

    Attributes:
        grid: has just the room that it needs.
        first_blocks: the host's copy of the grid's.
    """

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        sides = (*shape, 1)[:3]
        self.first_blocks = [1]
        for level in range(LEVELS):
            blocks = math.prod(math.ceil(side / (2 << level)) for side in sides)
            self.first_blocks.append(self.first_blocks[-1] + blocks)
        self.grid = BlockGrid.with_room_for(self.first_blocks[-1], device)

        tiles = self.first_blocks[2] - self.first_blocks[1]
        keys = torch.empty(tiles, dtype=torch.int64, device=device)
        masks = torch.empty(tiles, dtype=torch.int32, device=device)
        _list_tiles(sides, keys, masks)
        keys, order = keys.sort()
        build_grid(self.grid, keys, masks[order])

        cells = masks.new_empty(math.prod(shape))
        _find_cells(self.grid, sides, cells)
        self._shape = shape
        self._cells = cells.long()

    def zeros(self) -> Tensor:
        """Return a value for each cell of the grid's capacity."""
        return torch.zeros(LANES * self.grid.capacity, device=self._cells.device)

    def scatter(self, dense: Tensor, by_cell: Tensor) -> None:
        """Write a `dense` tensor of the box's shape to its cells of the grid."""
        by_cell.scatter_(0, self._cells, dense.reshape(-1))

    def gather(self, by_cell: Tensor) -> Tensor:
        """Return the box's values as a dense tensor."""
        return by_cell.gather(0, self._cells).view(self._shape)
