"""Sort the particles into bins, and make the grid that they need.

A *bin* is the cube between the centres of eight cells, its *corners*. It has the index of the first
of them. All particles in it exchange their values with those eight cells and no others.

Each step makes its grid anew, around the particles wherever they are. A hash table gathers the
tiles that are in use, and all else follows from their sorted keys, whatever the threads' order.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import clamped, wrapping_multiply_add
from volfluid.core.maths.tensors import R3_STEPS, exclusive_cumsum
from volfluid.core.pytorch.recycling import recycled_empty
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Ints,
    IntVec,
    Long,
    Longs,
    Static,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    qd,
    schedule,
)
from volfluid.solvers.grid.blocks import (
    KEY_BIAS,
    KEY_BITS,
    LANES,
    NO_TILE,
    TILE_WIDTH,
    BlockGrid,
    build_grid,
    cell_beyond,
    lane_offset,
    tile_key,
)
from volfluid.solvers.grid.cut_cells import Placement

CELL_WIDTH = 2.0  # in spacings
FULL_CELL = CELL_WIDTH**3  # the particles in one

_TILE_BINS = TILE_WIDTH**3
_FARTHEST_BIN = float(TILE_WIDTH * (KEY_BIAS - 2))  # float32 has long failed a particle that far
_FREE = -1  # in place of a tile, in a slot of the table
_HASH_X, _HASH_Y, _HASH_Z = (int(step * 2**32) | 1 for step in R3_STEPS)


@dataclass
class _TileTable:
    """A hash table of tiles, with a power of two of slots, and a list of those that are in use."""

    tiles: Longs  # (S,) each slot's `_packed` tile
    masks: Ints  # (S,) which of its blocks are needed
    counts: Ints  # (64 S,) the particles in each of its bins, and later the first one's new row
    size: Ints  # (1,) the slots in use. If that is more than the list holds, tiles are missing
    listed_keys: Longs  # (S / 2,) their Morton keys, in no order
    listed_slots: Ints  # (S / 2,)


@func
def in_bins(placement: Placement, x: Vec) -> Vec:
    """Return a position in cells from the first cell's centre. Its floor is its bin."""
    return (x - placement.origin) * (1 / CELL_WIDTH) - 0.5


@func
def _cube_from(grid: BlockGrid, first: int, side: Static) -> Any:
    """Return the 2 x 2 x 2 cells from the `first` on, toward its lower or its upper `side`."""
    cells = qd.Vector([first] * LANES)
    for axis in qd.static(range(3)):
        for lane in qd.static(range(1 << axis)):
            cells[lane + (1 << axis)] = cell_beyond(grid, cells[lane], 3 * side + axis)
    return cells


@func
def bin_corners(grid: BlockGrid, first: int) -> Any:
    """Return the eight cells at the corners of the bin with the index `first`, by lane."""
    return _cube_from(grid, first, 1)


@func
def bins_around(grid: BlockGrid, cell: int) -> Any:
    """Return the eight bins that have a cell as a corner."""
    return _cube_from(grid, cell, 0)


@func
def _packed(tile: IntVec) -> Long:
    biased = qd.cast(tile + KEY_BIAS, qd.i64)
    return biased.x | (biased.y << qd.i64(KEY_BITS)) | (biased.z << qd.i64(2 * KEY_BITS))


@func
def _unpacked(packed: Long) -> IntVec:
    fields = qd.Vector([packed >> qd.i64(axis * KEY_BITS) for axis in qd.static(range(3))])
    return qd.cast(fields & qd.i64(2 * KEY_BIAS - 1), qd.i32) - KEY_BIAS


@func
def _slot_of(table: _TileTable, tile: IntVec) -> int:
    """Return a tile's slot, and give it one if it has none. In a full table any slot will do."""
    mixed = wrapping_multiply_add(qd.u32(tile.x), qd.u32(_HASH_X), qd.u32(0))
    mixed = wrapping_multiply_add(qd.u32(tile.y), qd.u32(_HASH_Y), mixed)
    mixed = wrapping_multiply_add(qd.u32(tile.z), qd.u32(_HASH_Z), mixed)
    slots = table.tiles.shape[0]
    slot = qd.i32((qd.u64(mixed) * qd.u64(slots)) >> qd.u64(32))

    packed = _packed(tile)
    while table.tiles[slot] != packed:
        found = qd.atomic_cas(table.tiles[slot], qd.i64(_FREE), packed)
        if found == _FREE:
            row = qd.atomic_add(table.size[0], 1)
            if row < slots >> 1:
                table.listed_keys[row] = tile_key(tile)
                table.listed_slots[row] = slot
            break
        is_full = qd.atomic_add(table.size[0], 0) > slots >> 1
        if found == packed or is_full:
            break
        slot = (slot + 1) & (slots - 1)
    return int(slot)


@func
def _bin_in_tile(coordinates: IntVec) -> int:
    """Return 8 times the lane of a bin's block in its tile, plus the bin's lane in that block."""
    spread = (coordinates & 1) | ((coordinates & 2) << 2)
    return int(spread.x | (spread.y << 1) | (spread.z << 2))


@func
def _mark_corners(table: _TileTable, slot: int, margin: int) -> None:
    """Mark the blocks within `margin` cells of the corners of a tile's bins, in any tile."""
    reached = qd.u64(0)  # a bit for each of 4 x 4 x 4 blocks, whose middle eight are the tile's
    for place in range(_TILE_BINS):
        if table.counts[_TILE_BINS * slot + place] > 0:
            first_corner = 2 + 2 * lane_offset(place >> 3) + lane_offset(place)
            lowest = (first_corner - margin) >> 1
            highest = (first_corner + 1 + margin) >> 1
            box = qd.u64(1)
            for axis in qd.static(range(3)):
                row = qd.u64(0)
                for step in qd.static(range(3)):
                    block = qd.min(lowest + step, highest)
                    row |= qd.u64(1) << qd.u64(block[axis] * 4**axis)
                box *= row
            reached |= box

    tile = _unpacked(table.tiles[slot])
    for i, j, k in qd.ndrange((-margin, 2), (-margin, 2), (-margin, 2)):
        mask = 0
        for lane in range(LANES):
            block = 1 + 2 * ivec(i, j, k) + lane_offset(lane)
            if block.min() >= 0 and block.max() < 4:
                mask |= int((reached >> qd.u64(block.dot(ivec(1, 4, 16)))) & qd.u64(1)) << lane
        if mask != 0:
            qd.atomic_or(table.masks[_slot_of(table, tile + ivec(i, j, k))], mask)


@kernel
def _count(
    placement: Placement, x: Vectors, margin: int, table: _TileTable, places: Ints, ranks: Ints
) -> None:
    """Find each particle's place in `table.counts` and its rank there, and the blocks they need."""
    schedule(Cost.TINY, loops_atomics=True)
    for i in range(x.shape[0]):
        point = clamped(in_bins(placement, x[i]), -_FARTHEST_BIN, _FARTHEST_BIN)
        coordinates = qd.cast(qd.floor(point), qd.i32)
        place = _TILE_BINS * _slot_of(table, coordinates >> 2) + _bin_in_tile(coordinates)
        places[i] = place
        ranks[i] = qd.atomic_add(table.counts[place], 1)

    occupied = qd.min(table.size[0], table.listed_slots.shape[0])
    schedule(Cost.HEAVY, loops_atomics=True)
    for row in range(occupied):
        _mark_corners(table, table.listed_slots[row], margin)


@kernel
def _list_tiles(table: _TileTable, rows: Longs, slots: Ints, masks: Ints, totals: Ints) -> None:
    """Give the slot, the mask and the particles' count of each tile in the list's `rows`."""
    schedule(Cost.LIGHT)
    for tile in range(rows.shape[0]):
        slot = table.listed_slots[qd.i32(rows[tile])]
        total = 0
        if tile < table.size[0]:
            for place in range(_TILE_BINS * slot, _TILE_BINS * (slot + 1)):
                total += table.counts[place]
        slots[tile] = slot
        masks[tile] = table.masks[slot]
        totals[tile] = total


@kernel
def _find_starts(
    grid: BlockGrid, table: _TileTable, slots: Ints, tile_starts: Ints, starts: Ints
) -> None:
    """Find the first row of each bin, both by its index and by its place in the `table`."""
    schedule(Cost.HEAVY)
    for tile in range(grid.first_blocks[2] - grid.first_blocks[1]):
        row = tile_starts[tile]
        for place in range(_TILE_BINS):
            block = grid.children[LANES * (grid.first_blocks[1] + tile) + (place >> 3)]
            if block != 0:
                count = table.counts[_TILE_BINS * slots[tile] + place]
                table.counts[_TILE_BINS * slots[tile] + place] = row
                starts[LANES * block + (place & 7)] = row
                row += count
    starts[LANES * grid.first_blocks[1]] = tile_starts[tile_starts.shape[0] - 1]


@kernel
def _order(
    grid: BlockGrid, table: _TileTable, places: Ints, ranks: Ints, starts: Ints, order: Ints
) -> None:
    """Finish the counting sort. Particles in one bin keep their order."""
    schedule(Cost.TINY)
    for i in range(places.shape[0]):
        order[table.counts[places[i]] + ranks[i]] = i

    # The ranks went by the threads' timing, which on the CPU leaves little for this sort to do.
    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * grid.first_blocks[1]):
        first = starts[cell]
        for unsorted in range(first + 1, starts[cell + 1]):
            particle = order[unsorted]
            row = unsorted & LOW_BITS
            while row > first:
                if order[row - 1] < particle:
                    break
                order[row] = order[row - 1]
                row -= 1
            order[row] = particle


class Bins:
    """Particles in the order of their bins, and the grid that has those bins' corners.

    Attributes:
        grid: its capacity is fixed.
        starts: (C + 1,) int32, the first row of the particles in each cell's bin.
    """

    def __init__(self, most_tiles: int, most_blocks: int, device: torch.device) -> None:
        """Make room for so many blocks, and for a power of two of tiles."""

        def ints(count: int, dtype: torch.dtype = torch.int32) -> Tensor:
            return torch.zeros(count, dtype=dtype, device=device)

        self.grid = BlockGrid.with_room_for(most_blocks, device)
        self.starts = ints(LANES * most_blocks + 1)
        self._table = _TileTable(
            tiles=ints(2 * most_tiles, torch.int64),
            masks=ints(2 * most_tiles),
            counts=ints(2 * most_tiles * _TILE_BINS),
            size=ints(1),
            listed_keys=ints(most_tiles, torch.int64),
            listed_slots=ints(most_tiles),
        )

    def count(
        self, placement: Placement, positions: Tensor, margin: int = 0
    ) -> tuple[Tensor, Tensor]:
        """Make the grid for some (N, 3) `positions`, of which there is at least one.

        It reaches a `margin` of 0 or 1 cells beyond the corners of their bins.

        Return what `order` needs, and the (2,) room for tiles and for blocks that the grid needs.
        If either is lacking, the grid is of no use, and the need may be greater yet.
        """
        table = self._table
        table.tiles.fill_(_FREE)
        table.listed_keys.fill_(NO_TILE)
        for counters in (table.masks, table.counts, table.size):
            counters.zero_()

        places_and_ranks = recycled_empty(table.counts, (2, len(positions)))
        _count(placement, positions, margin, table, *places_and_ranks)

        keys, rows = table.listed_keys.sort()
        slots, masks, totals = table.counts.new_empty((3, len(keys)))
        _list_tiles(table, rows, slots, masks, totals)
        blocks = build_grid(self.grid, keys, masks)
        _find_starts(self.grid, table, slots, exclusive_cumsum(totals), self.starts)
        return places_and_ranks, torch.stack([table.size[0], blocks])

    def order(self, places_and_ranks: Tensor) -> Tensor:
        """Return the (N,) int32 order that sorts the particles that were last counted."""
        places, ranks = places_and_ranks
        order = recycled_empty(ranks, ranks.shape)
        _order(self.grid, self._table, places, ranks, self.starts, order)
        return order
