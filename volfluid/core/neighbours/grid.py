"""The hashed cell grid: particles sorted by cell, with no bound on the domain.

Cells are `SUPPORT` wide. A cell's slot is linear in its coordinates, with a step of 1 along x, so
the 27 cells around a particle are nine contiguous runs of the sorted particles, and no two of them
share a slot. The steps along y and z are the table's size times 1/g and 1/g², with g the plastic
number, which spreads rows of cells evenly over the table. Far cells that share a slot cost only a
distance test.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import bit
from volfluid.core.maths.tensors import R2_STEPS, lattice, starts
from volfluid.core.neighbours.smoothing import SUPPORT
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
)
from volfluid.core.transfer import upload

RUN_PADDING = 32  # the search reads this many coordinates at once, past the last particle too
_FARTHEST_CELL = 2.0**30


def table_shape(count: int) -> tuple[int, int, int]:
    """Return the table's size, a power of two, and the slot steps along y and z."""
    size = max(4096, 1 << max(count - 1, 1).bit_length())
    return size, int(size * R2_STEPS[0]), int(size * R2_STEPS[1])


@dataclass
class Cells:
    """Particles in cell order, as kernels read them."""

    start: Ints  # (size + 1,) each slot's first particle
    columns: Floats  # all x, then all y, then all z, each `stride` long
    stride: int
    step_y: int
    step_z: int


@func
def _slot_of(position: Vec, size: int, step_y: int, step_z: int) -> int:
    cell = qd.math.clamp(qd.floor(position * (1 / SUPPORT)), -_FARTHEST_CELL, _FARTHEST_CELL)
    return (int(cell.x) + step_y * int(cell.y) + step_z * int(cell.z)) & (size - 1)


@func
def slot_of(cells: Cells, position: Vec) -> int:
    return _slot_of(position, cells.start.shape[0] - 1, cells.step_y, cells.step_z)


@func
def run_around(cells: Cells, slot: int, run: int) -> tuple[int, int, int]:
    """Return the first particle and the end of a run around `slot`, and the least count of runs.

    There are nine. If one passes the end of the table, nine more hold what lies at its start.
    """
    size, row = cells.start.shape[0] - 1, run - 9 * int(run >= 9)
    along_z = row * 11 >> 5  # row // 3
    aside = (row - 3 * along_z - 1) * cells.step_y + (along_z - 1) * cells.step_z
    low = (slot + aside - 1) & (size - 1)
    first = cells.start[qd.select(run < 9, low, 0)]
    end = cells.start[qd.select(run < 9, qd.min(low + 3, size), qd.max(low + 3 - size, 0))]
    return first, end, qd.select(low + 3 > size, 18, 9)


@func
def in_reach(cells: Cells, p: Vec, first: int, end: int, lanes: int) -> int:
    """Return a bit for each particle in reach of `p`, of the `RUN_PADDING` `lanes` from `first`."""
    at_x = first & LOW_BITS
    at_y = (first + cells.stride) & LOW_BITS
    at_z = (first + 2 * cells.stride) & LOW_BITS
    mask = 0
    for lane in range(lanes & 48):  # runs as SIMD, but only while its length is not a constant
        dx = cells.columns[at_x + lane] - p.x
        dy = cells.columns[at_y + lane] - p.y
        dz = cells.columns[at_z + lane] - p.z
        mask |= bit(dx * dx + dy * dy + dz * dz < SUPPORT**2, lane)
    wanted = int(qd.u32(bit(1, end - first & 31)) - qd.u32(1))
    return int(mask & qd.select(end - first < 32, wanted, -1))


@kernel
def _count(x: Vectors, step_y: int, step_z: int, counts: Ints, slot: Ints, rank: Ints) -> None:
    """Count the (N, 3) points in each cell's slot, and give each its `rank` there, in any order."""
    schedule(Cost.TINY)
    for i in range(x.shape[0]):
        slot[i] = _slot_of(x[i], counts.shape[0], step_y, step_z)
        rank[i] = qd.atomic_add(counts[slot[i]], 1)


@kernel
def _place(x: Vectors, slot: Ints, rank: Ints, cells: Cells, racy: Ints, order: Ints) -> None:
    """Finish the counting sort. Points in one cell go by index, so the `order` is repeatable."""
    schedule(Cost.TINY)
    for i in range(x.shape[0]):
        racy[cells.start[slot[i]] + rank[i]] = i
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):  # the ranks came in the threads' order: sort each cell by index
        place = cells.start[slot[i]]
        for other in range(cells.start[slot[i]], cells.start[slot[i] + 1]):
            place += int(racy[other] < i)
        order[place] = i
        for axis in qd.static(range(3)):
            cells.columns[axis * cells.stride + place] = x[i][axis]


def sort_by_cell(x: Tensor) -> tuple[Tensor, Cells]:
    """Return the order that sorts finite float32 positions by cell, and the sorted cells."""
    size, step_y, step_z = table_shape(len(x))
    counts = x.new_zeros(size, dtype=torch.int32)
    slot, rank, racy, order = x.new_empty((4, len(x)), dtype=torch.int32)
    stride = len(x) + RUN_PADDING
    if len(x):
        _count(x, step_y, step_z, counts, slot, rank)
    cells = Cells(starts(counts), x.new_zeros(3 * stride), stride, step_y, step_z)
    if len(x):
        _place(x, slot, rank, cells, racy, order)
    return order, cells


def find_pairs(x: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """The grid's plain-torch twin: return all (i, j) with `queries[i]` in reach of `x[j]`."""
    x, queries = x.detach(), queries.detach()
    size, step_y, step_z = table_shape(len(x))
    steps = upload([1, step_y, step_z], x.device, torch.int64)

    def slots(points: Tensor) -> Tensor:
        cell = (points / SUPPORT).floor().clamp(-_FARTHEST_CELL, _FARTHEST_CELL).long()
        return (cell * steps).sum(1) % size

    order = slots(x).argsort(stable=True)
    start = starts(torch.bincount(slots(x), minlength=size))
    own, pairs = slots(queries), []
    for shift in ((lattice((3, 3, 3), x.device) - 1) * steps).sum(1):
        slot = (own + shift) % size
        counts = start[slot + 1] - start[slot]
        i = torch.repeat_interleave(counts)
        j = order[torch.arange(len(i), device=x.device) + (start[slot] - starts(counts)[:-1])[i]]
        near = (queries[i] - x[j]).square().sum(1) < SUPPORT**2
        pairs.append(torch.stack([i[near], j[near]]))
    i, j = torch.cat(pairs, 1)
    return i, j
