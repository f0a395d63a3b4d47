"""A sparse grid of cells, with the coarser grids that multigrid needs.

Cells come in *blocks* of 2 x 2 x 2, so that a block's values are one SIMD vector. The cell with the
index 8 b + k is in the block b, and the bit 1 << axis of its *lane* k is set if it lies on the
block's upper side along that axis. A block of one level is a cell of the next. The blocks of level
1, which are 4 x 4 x 4 of the finest cells, are called *tiles*.

All levels' blocks are numbered in one sequence, finest first and each level in Morton's order. The
block 0 stands for all that are absent. Its cells hold zeros, and nothing writes to them.

A cell has six *faces*. The face 3 side + axis is its lower one along that axis if the side is 0,
and its upper one if the side is 1.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.tensors import exclusive_cumsum
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Ints,
    IntVec,
    IntVectors,
    Long,
    Longs,
    Static,
    func,
    ivec,
    kernel,
    qd,
    schedule,
)

LEVELS = 8  # the coarsest cells are 128 of the finest wide
LANES = 8
FACES = 6
TILE_WIDTH = 4  # in cells
KEY_BITS = 21  # for each of a tile's coordinates
# A key holds a tile's coordinates plus this, so they may lie so far from 0 on either side.
KEY_BIAS = 1 << (KEY_BITS - 1)
NO_TILE = (1 << 63) - 1  # the key that pads a list of tiles

_X_BITS = sum(1 << 3 * bit for bit in range(KEY_BITS))  # of a Morton key


@dataclass
class BlockGrid:
    """How the blocks hang together. Each tensor has room for more blocks than there are."""

    # (LEVELS + 1,) each level's first block, and then the end of the last level's. If the blocks
    # have outgrown the tensors, all levels are empty.
    first_blocks: Ints
    neighbours: Ints  # (6 B,) the block beyond each face of each block
    parents: Ints  # (B,) the cell of the next level that each block is
    children: Ints  # (8 B,) the block that each cell is, on all levels but the finest
    corners: IntVectors  # (B, 3) the coordinates of each block's first cell, on the finest level

    @classmethod
    def with_room_for(cls, blocks: int, device: torch.device) -> "BlockGrid":
        """Return an empty grid."""

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(shape, dtype=torch.int32, device=device)

        return cls(
            first_blocks=zeros(LEVELS + 1) + 1,
            neighbours=zeros(FACES * blocks),
            parents=zeros(blocks),
            children=zeros(LANES * blocks),
            corners=zeros(blocks, 3),
        )

    @property
    def capacity(self) -> int:
        """How many blocks there is room for."""
        return len(self.parents)


@func
def finest_blocks(grid: BlockGrid) -> int:
    """Return the end of the finest level's blocks, which start at 1."""
    return int(grid.first_blocks[1])


@func
def lane_offset(lane: int) -> IntVec:
    """Return the place of a lane in its block, as 0 or 1 along each axis."""
    return ivec(lane & 1, (lane >> 1) & 1, (lane >> 2) & 1)


@func
def cell_coordinates(grid: BlockGrid, cell: int) -> IntVec:
    """Return the coordinates of a cell of the finest level. It spans from them to 1 beyond."""
    block = cell >> 3
    corner = ivec(grid.corners[block][0], grid.corners[block][1], grid.corners[block][2])
    return corner + lane_offset(cell)


@func
def cell_beyond(grid: BlockGrid, cell: int, face: Static) -> int:
    """Return the cell on the other side of a face. It is in the block 0 if there is none."""
    bit = qd.static(1 << face % 3)
    block = (cell >> 3) & LOW_BITS
    leaves_block = (cell & bit) == qd.static(bit * (face // 3))
    other_block = qd.select(leaves_block, grid.neighbours[FACES * block + face], block)
    return int((LANES * other_block + ((cell & 7) ^ bit)) & LOW_BITS)


@func
def tile_key(tile: IntVec) -> Long:
    """Return a tile's Morton key: the bits of its three coordinates in turn."""
    key = qd.i64(0)
    for bit in range(KEY_BITS):
        digits = ((tile + KEY_BIAS) >> bit) & 1
        key |= qd.i64(digits.dot(ivec(1, 2, 4))) << qd.i64(3 * bit)
    return key


@func
def tile_coordinates(key: Long) -> IntVec:
    """Return the tile that has a Morton key."""
    tile = ivec(0)
    for bit in range(KEY_BITS):
        tile |= lane_offset(qd.i32((key >> qd.i64(3 * bit)) & 7)) << bit
    return tile - KEY_BIAS


@func
def _key_beyond(key: Long, face: Static) -> Long:
    """Return the Morton key that is one step further across a face, by carrying within one axis."""
    bits = qd.i64(qd.static(_X_BITS << face % 3))
    own = qd.u64(key & bits)
    if qd.static(face < 3):
        own = own + qd.u64(NO_TILE)  # which is -1 in 63 bits
    else:
        own = (own | qd.u64(~bits & qd.i64(NO_TILE))) + qd.u64(1)
    return qd.i64(own & qd.u64(bits)) | (key & ~bits)


@func
def _first_tile_from(keys: Longs, key: Long) -> int:
    """Return the first tile whose key is not below `key`, or else the last one."""
    first = 0
    count = keys.shape[0]
    while count > 1:
        half = count >> 1
        first = qd.select(keys[first + half - 1] < key, first + half, first)
        count -= half
    return first


@kernel
def _count_new_blocks(keys: Longs, masks: Ints, counts: Ints) -> None:
    """Find for each level and tile how many blocks begin with that tile."""
    tiles = keys.shape[0]
    schedule(Cost.LIGHT)
    for tile in range(tiles):
        is_used = keys[tile] != qd.i64(NO_TILE)
        counts[tile] = qd.select(is_used, int(qd.math.popcnt(qd.u32(masks[tile]))), 0)
        changed_bits = keys[tile] ^ keys[qd.max(tile - 1, 0)]
        for level in qd.static(range(1, LEVELS)):
            begins = tile == 0 or (changed_bits >> qd.i64(3 * (level - 1))) != 0
            counts[level * tiles + tile] = qd.select(is_used and begins, 1, 0)


@func
def _link_coarse_block(grid: BlockGrid, keys: Longs, before: Ints, level: int, tile: int) -> None:
    """Find the neighbours and the parent of the block of a `level` that begins with a `tile`."""
    row = level * keys.shape[0]
    block = 1 + before[row + tile]
    shift = qd.i64(3 * (level - 1))
    key = keys[tile] >> shift
    for face in qd.static(range(FACES)):
        wanted = _key_beyond(key, face) & (qd.i64(NO_TILE) >> shift)
        found = _first_tile_from(keys, wanted << shift)
        wraps_around = (wanted > key) == qd.static(face < 3)  # at the end of the keys' range
        is_listed = keys[found] != qd.i64(NO_TILE) and keys[found] >> shift == wanted
        exists = is_listed and not wraps_around
        grid.neighbours[FACES * block + face] = qd.select(exists, 1 + before[row + found], 0)

    if level < LEVELS - 1:
        # The count up to and with this tile is the index of the block that it lies in.
        parent = LANES * before[row + keys.shape[0] + tile + 1] + qd.i32(key & 7)
        grid.parents[block] = parent
        grid.children[parent] = block


@kernel
def _link_blocks(grid: BlockGrid, keys: Longs, masks: Ints, before: Ints) -> None:
    """Fill the `grid`. For each level and tile, so many blocks come `before` its own."""
    tiles = keys.shape[0]
    fits = int(before[LEVELS * tiles] < grid.parents.shape[0])
    for level in qd.static(range(LEVELS + 1)):
        grid.first_blocks[level] = 1 + fits * before[level * tiles]
    used_tiles = grid.first_blocks[2] - grid.first_blocks[1]

    schedule(Cost.TINY)
    for cell in range(LANES * grid.first_blocks[1], LANES * grid.first_blocks[LEVELS]):
        grid.children[cell] = 0

    schedule(Cost.HEAVY)
    for tile in range(used_tiles):
        for level in range(1, LEVELS):
            if before[level * tiles + tile + 1] > before[level * tiles + tile]:
                _link_coarse_block(grid, keys, before, level, tile)

        corner = TILE_WIDTH * tile_coordinates(keys[tile])
        block = 1 + before[tile]
        for lane in range(LANES):
            if (masks[tile] >> lane) & 1:
                parent = LANES * (grid.first_blocks[1] + tile) + lane
                grid.parents[block] = parent
                grid.children[parent] = block
                grid.corners[block] = corner + 2 * lane_offset(lane)
                block += 1

    schedule(Cost.LIGHT)
    for block in range(1, finest_blocks(grid)):
        for face in qd.static(range(FACES)):
            beyond = cell_beyond(grid, grid.parents[block], face)
            grid.neighbours[FACES * block + face] = grid.children[beyond]


def build_grid(grid: BlockGrid, keys: Tensor, masks: Tensor) -> Tensor:
    """Make the `grid` that of some tiles. Return the capacity that it needs, on the device.

    Args:
        grid: is left empty if its capacity is less than that.
        keys: (T,) int64, each `tile_key` in rising order, and then any number of `NO_TILE`.
        masks: (T,) int32, with a bit for each lane of a tile whose block is in the grid.
    """
    counts = masks.new_empty(LEVELS * len(keys))
    _count_new_blocks(keys, masks, counts)
    before = exclusive_cumsum(counts)
    _link_blocks(grid, keys, masks, before)
    return before[-1] + 1
