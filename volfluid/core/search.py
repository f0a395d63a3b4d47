"""Neighbour lists from the cell grid, in rows that grow to fit any number of neighbours."""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.grid import RUN_PADDING, Cells, slot_of
from volfluid.core.runtime import LOW_BITS, Bits, Ints, Vec, Vectors, func, kernel, qd
from volfluid.core.sph import SUPPORT

UNROLL = 4  # rows are filled up to a multiple of this with the query's own index


@dataclass
class Rows:
    """Row i lists the particles in reach of query i."""

    neighbour: Ints  # (queries * width,)
    count: Ints  # (queries,) entries of each row, without the filling
    width: int


@func
def _bit(place: int) -> Bits:
    return qd.u32(1) << qd.u32(place & 31)


@func
def _in_reach(cells: Cells, p: Vec, first: int, lanes: int) -> int:
    """Return a bit for each of the `lanes` particles from `first` on that is in reach of `p`."""
    at_x = first & LOW_BITS
    at_y = (first + cells.stride) & LOW_BITS
    at_z = (first + 2 * cells.stride) & LOW_BITS
    mask = 0
    for lane in range(lanes & 48):  # runs as SIMD, but only while its length is not a constant
        dx = cells.columns[at_x + lane] - p.x
        dy = cells.columns[at_y + lane] - p.y
        dz = cells.columns[at_z + lane] - p.z
        mask |= int(dx * dx + dy * dy + dz * dz < SUPPORT**2) << lane
    return mask


@kernel
def _search(queries: Vectors, cells: Cells, skip_own: int, lanes: int, rows: Rows) -> None:
    qd.loop_config(block_dim=256)
    for i in range(queries.shape[0]):
        p = queries[i]
        size = cells.start.shape[0] - 1
        corner = slot_of(p, size, cells.step_y, cells.step_z) - 1 - cells.step_y - cells.step_z
        row, found = i * rows.width, 0
        own = qd.select(skip_own, i, -1)
        for along_z in range(3):
            for along_y in range(3):
                low = (corner + along_y * cells.step_y + along_z * cells.step_z) & (size - 1)
                first, end = cells.start[low], cells.start[qd.min(low + 3, size)]
                wrapped = low + 3 - size  # slots of this run that lie at the table's start
                while True:
                    mask = qd.u32(_in_reach(cells, p, first, lanes))
                    mask &= qd.select(end - first < 32, _bit(end - first), qd.u32(0)) - qd.u32(1)
                    mask &= ~qd.select(qd.u32(own - first) < 32, _bit(own - first), qd.u32(0))
                    at = row + found
                    found += int(qd.math.popcnt(mask))
                    if found + UNROLL <= rows.width:
                        while mask != 0:  # four at a time saves branches; extras are overwritten
                            for lane in qd.static(range(UNROLL)):
                                below = mask - qd.u32(1)
                                index = first + int(qd.math.popcnt(below & ~mask))
                                rows.neighbour[(at & LOW_BITS) + lane] = index
                                mask &= below
                            at += UNROLL
                    first += RUN_PADDING
                    if first >= end:
                        if wrapped <= 0:
                            break
                        first, end, wrapped = 0, cells.start[wrapped], 0
        rows.count[i] = found
        if found + UNROLL <= rows.width:
            for lane in qd.static(range(UNROLL)):
                rows.neighbour[row + found + lane] = qd.max(own, 0)


def search(queries: Tensor, cells: Cells, *, skip_own: bool, reuse: Rows | None = None) -> Rows:
    """List the sorted particles within `SUPPORT` of each query.

    With `skip_own` the queries are the sorted particles themselves, and none lists itself.
    """
    width = reuse.width if reuse else 10 * UNROLL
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
        most = int(rows.count.max())
        if most + UNROLL <= width:
            return rows
        width = (most // UNROLL + 2) * UNROLL
