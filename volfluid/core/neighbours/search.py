"""Neighbour lists from the cell grid, in rows that grow to fit any number of neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.maths.inline import bit, lowest_bit, without_lowest
from volfluid.core.maths.lanes import LANES
from volfluid.core.neighbours.grid import RUN_PADDING, Cells, in_reach, run_around, slot_of
from volfluid.core.runtime import LOW_BITS, Cost, Ints, Vectors, func, kernel, on_gpu, qd, schedule
from volfluid.core.transfer import ReadBack

_UNROLL = 4


@dataclass
class Rows:
    """Row i lists the particles in reach of query i. See `row_layout` for where it lies."""

    neighbour: Ints  # (queries * width,)
    count: Ints  # (queries,) entries of each row, without the filling
    width: int


@func
def row_layout(rows: Rows, i: int) -> tuple[int, int]:
    """Return where row i starts, and the step from one of its entries to the next.

    On a GPU the rows are interleaved, so that the threads of a warp read adjacent entries.
    """
    first, step = i * rows.width, 1
    if qd.static(on_gpu()):
        first, step = i, rows.count.shape[0]
    return first & LOW_BITS, step


@func
def row_entries(rows: Rows, i: int) -> tuple[int, int, int]:
    """Return the start and the end of row i, and the step between its entries.

    Go through it with `at = (at + count * step) & LOW_BITS`. LLVM cannot count the turns of such a
    loop, and so does not turn it into SIMD gathers, which take twice as long.
    """
    first, step = row_layout(rows, i)
    return first, first + rows.count[i] * step, step


@kernel
def _search(queries: Vectors, cells: Cells, skip_own: int, lanes: int, rows: Rows) -> None:
    """List the points within the support of each of (N, 3) `queries`, in its row.

    A row that is too narrow gets only its count. A row is filled up to whole `LANES` with the
    query's own index.
    """
    schedule(Cost.MEDIUM)
    for i in range(queries.shape[0]):
        p, found = queries[i], 0
        row, step = row_layout(rows, i)
        slot, own, run, runs = slot_of(cells, p), qd.select(skip_own, i, -1), 0, 9
        while run < runs:
            first, end, least = run_around(cells, slot, run)
            run, runs = run + 1, qd.max(runs, least)
            while True:
                mask = in_reach(cells, p, first, end, lanes)
                mask &= ~qd.select(qd.u32(own - first) < 32, bit(1, own - first & 31), 0)
                at = row + found * step
                found += int(qd.math.popcnt(mask))
                if found + _UNROLL <= rows.width:
                    while mask != 0:  # four at a time saves branches; extras are overwritten
                        for lane in qd.static(range(_UNROLL)):
                            rows.neighbour[(at & LOW_BITS) + lane * step] = first + lowest_bit(mask)
                            mask = without_lowest(mask)
                        at += _UNROLL * step
                first += RUN_PADDING
                if first >= end:
                    break
        rows.count[i] = found
        if found + LANES <= rows.width:
            for lane in qd.static(range(LANES)):
                rows.neighbour[row + (found + lane) * step] = qd.max(own, 0)


def search(
    queries: Tensor,
    cells: Cells,
    *,
    skip_own: bool,
    reuse: Rows | None = None,
    trip: ReadBack | None = None,
) -> Rows:
    """List the sorted particles within `SUPPORT` of each query.

    With `skip_own` the queries are the sorted particles themselves, and none lists itself. The
    longest row is read back, on the caller's `trip` if there is one.
    """
    width = reuse.width if reuse else 6 * LANES
    while True:
        entries = len(queries) * width
        if entries > LOW_BITS:
            raise VolfluidError(
                f"{len(queries):,} particles with up to {width} neighbours each do not fit the "
                "neighbour lists; use a larger fluid.spacing, and check that it matches the data"
            )
        fits = reuse is not None and len(reuse.neighbour) >= entries
        rows = Rows(
            reuse.neighbour if reuse and fits else queries.new_empty(entries, dtype=torch.int32),
            queries.new_empty(len(queries), dtype=torch.int32),
            width,
        )
        if len(queries) == 0:
            return rows
        _search(queries, cells, int(skip_own), RUN_PADDING, rows)
        most = int((trip or ReadBack()).add(rows.count.max())())
        if most + LANES <= width:
            return rows
        width = (most // LANES + 2) * LANES
