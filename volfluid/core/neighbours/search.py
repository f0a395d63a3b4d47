"""Neighbour lists from the cell grid, in rows that grow to fit any number of neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.maths.inline import clear_lowest_bit, lowest_bit, shift_left
from volfluid.core.maths.lanes import LANES
from volfluid.core.neighbours.grid import CANDIDATE_BATCH, CellGrid, in_reach, next_run, walk_around
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.core.runtime import LOW_BITS, Cost, Ints, Vectors, func, kernel, on_gpu, qd, schedule

_UNROLL = 4  # entries that are written without a branch between them
_FIRST_WIDTH = 6 * LANES  # a liquid at rest has about 33 neighbours, and the padding takes 8


@dataclass
class NeighbourLists:
    """Row i lists the particles in reach of query i. See `row_layout` for where it lies."""

    neighbour: Ints  # (queries * width,)
    count: Ints  # (queries,) entries of each row, without the padding
    width: int


@func
def row_layout(lists: NeighbourLists, i: int) -> tuple[int, int]:
    """Return where row i starts, and the step from one of its entries to the next.

    On a GPU the rows are interleaved, so that the threads of a warp read adjacent entries.
    """
    first = i * lists.width
    step = 1
    if qd.static(on_gpu()):
        first = i
        step = lists.count.shape[0]
    return first & LOW_BITS, step


@func
def row_entries(lists: NeighbourLists, i: int) -> tuple[int, int, int]:
    """Return the start and the end of row i, and the step between its entries.

    Go through it with `entry = (entry + step) & LOW_BITS`. LLVM cannot count the turns of such a
    loop, and so does not turn it into SIMD gathers, which take twice as long.
    """
    first, step = row_layout(lists, i)
    return first, first + lists.count[i] * step, step


@func
def _write_entries(lists: NeighbourLists, entry: int, step: int, first: int, bits: int) -> None:
    """List the particle `first` + n for each bit n. Up to three spare entries are written too."""
    while bits != 0:
        for k in qd.static(range(_UNROLL)):
            lists.neighbour[(entry & LOW_BITS) + k * step] = first + lowest_bit(bits)
            bits = clear_lowest_bit(bits)
        entry += _UNROLL * step


@kernel
def _list_neighbours(
    queries: Vectors, cells: CellGrid, skip_own: int, batch_size: int, lists: NeighbourLists
) -> None:
    """List the particles within `SUPPORT` of each query in its row.

    A row that is too narrow gets only its count. Any other is padded to whole `LANES`. With
    `skip_own` the padding is the query's own index, which adds nothing to a sum of differences.
    Otherwise it is 0.
    """
    schedule(Cost.MEDIUM)
    for i in range(queries.shape[0]):
        query = queries[i]
        own_index = qd.select(skip_own, i, -1)
        row, step = row_layout(lists, i)
        count = 0

        walk = walk_around(cells, query)
        while walk.has_runs():
            first, end = next_run(cells, walk)
            while True:  # nearly always once, so the test comes last
                near_bits = in_reach(cells, query, first, end, batch_size)
                own_lane = own_index - first
                is_among_them = qd.u32(own_lane) < CANDIDATE_BATCH
                near_bits &= ~qd.select(is_among_them, shift_left(1, own_lane & 31), 0)

                entry = row + count * step
                count += int(qd.math.popcnt(near_bits))
                if count + _UNROLL <= lists.width:
                    _write_entries(lists, entry, step, first, near_bits)
                first += CANDIDATE_BATCH
                if first >= end:
                    break

        lists.count[i] = count
        if count + LANES <= lists.width:
            for k in qd.static(range(LANES)):
                lists.neighbour[row + (count + k) * step] = qd.max(own_index, 0)


def _empty_lists(queries: Tensor, width: int, reuse: NeighbourLists | None) -> NeighbourLists:
    """Allocate a row of `width` entries for each query, in the memory of `reuse` if they fit."""
    entries = len(queries) * width
    if entries > LOW_BITS:
        raise VolfluidError(
            f"{len(queries):,} particles with up to {width} neighbours each do not fit the "
            "neighbour lists; use a larger fluid.spacing, and check that it matches the data"
        )
    if reuse is not None and len(reuse.neighbour) >= entries:
        neighbour = reuse.neighbour
    else:
        neighbour = queries.new_empty(entries, dtype=torch.int32)
    return NeighbourLists(neighbour, queries.new_empty(len(queries), dtype=torch.int32), width)


def find_neighbours(
    queries: Tensor,
    cells: CellGrid,
    *,
    skip_own: bool,
    reuse: NeighbourLists | None = None,
    batch: ReadBackBatch | None = None,
) -> NeighbourLists:
    """List the grid's particles within `SUPPORT` of each query, by their sorted indices.

    With `skip_own` the queries are the sorted particles themselves, and none lists itself. The
    lists to `reuse` are overwritten. The longest row is read back, in the caller's `batch` if there
    is one, and the search is repeated with wider rows if it did not fit.
    """
    batch = batch or ReadBackBatch()
    width = reuse.width if reuse else _FIRST_WIDTH
    while True:
        lists = _empty_lists(queries, width, reuse)
        if len(queries) == 0:
            return lists
        _list_neighbours(queries, cells, int(skip_own), CANDIDATE_BATCH, lists)
        read_longest = batch.add(lists.count.max())
        longest = int(read_longest())
        if longest + LANES <= width:
            return lists
        width = (longest // LANES + 2) * LANES
