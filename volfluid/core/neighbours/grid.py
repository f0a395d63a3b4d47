"""The hashed cell grid: particles sorted by cell, with no bound on the domain.

Cells are `SUPPORT` wide. A cell's slot in the hash table is linear in its coordinates, with a step
of 1 along x. So the 27 cells around a particle are nine *runs*: three adjacent slots each, whose
particles are contiguous. No two of those cells share a slot. The steps along y and z are the
table's size times 1/g and 1/g², with g the plastic number, which spreads rows of cells evenly over
the table. Far cells that share a slot cost only a distance test.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import shift_left
from volfluid.core.maths.tensors import R2_STEPS, exclusive_cumsum, lattice
from volfluid.core.neighbours.smoothing import SUPPORT
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    InOut,
    Ints,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    struct,
)

_RUNS = 9  # around a cell
# `in_reach` tests this many particles at once. It reads past the last one too, so the grid's
# coordinates are padded by as many.
CANDIDATE_BATCH = 32
_SMALLEST_TABLE = 4096  # large enough that the runs around a cell do not overlap
_FARTHEST_CELL = 2.0**30  # keeps a cell's coordinates within an int32


def table_shape(count: int) -> tuple[int, int, int]:
    """Return the table's size, a power of two, and the slot steps along y and z."""
    size = max(_SMALLEST_TABLE, 1 << max(count - 1, 1).bit_length())
    return size, int(size * R2_STEPS[0]), int(size * R2_STEPS[1])


@dataclass
class CellGrid:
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


@struct
class CellWalk:
    """A walk over the runs around a point. Every particle within `SUPPORT` is in one of them.

        walk = walk_around(cells, point)
        while walk.has_runs():
            first, end = next_run(cells, walk)

    A run that passes the end of the table doubles the number of `runs`: the run n + 9 is the part
    of the run n that wraps round to the table's start, and is mostly empty.
    """

    slot: int  # of the point's cell
    run: int  # the next one
    runs: int

    @func
    def has_runs(self) -> bool:
        return self.run < self.runs


@func
def walk_around(cells: CellGrid, point: Vec) -> CellWalk:
    slot = _slot_of(point, cells.start.shape[0] - 1, cells.step_y, cells.step_z)
    return CellWalk(slot=slot, run=0, runs=_RUNS)


@func
def next_run(cells: CellGrid, walk: InOut[CellWalk]) -> tuple[int, int]:
    """Return the range of the particles in a walk's next run, and move the walk on."""
    size = cells.start.shape[0] - 1
    is_wrapped_part = walk.run >= _RUNS
    row = qd.select(is_wrapped_part, walk.run - _RUNS, walk.run)
    z = (row * 11) >> 5  # row // 3
    y = row - 3 * z
    row_offset = (y - 1) * cells.step_y + (z - 1) * cells.step_z
    first_slot = (walk.slot + row_offset - 1) & (size - 1)
    end_slot = first_slot + 3

    first = cells.start[qd.select(is_wrapped_part, 0, first_slot)]
    wrapped_end = qd.max(end_slot - size, 0)
    end = cells.start[qd.select(is_wrapped_part, wrapped_end, qd.min(end_slot, size))]

    walk.run += 1
    walk.runs = qd.select(end_slot > size, 2 * _RUNS, walk.runs)
    return first, end


@func
def in_reach(cells: CellGrid, point: Vec, first: int, end: int, batch_size: int) -> int:
    """Return a mask of 32 bits that tells which particles from `first` on are near a `point`.

    Bit n is set if the particle `first` + n comes before `end`, and is within `SUPPORT` of the
    point.

    `batch_size` must be `CANDIDATE_BATCH`, as an argument of the kernel. LLVM turns the loop into
    SIMD only if its length is not a constant, and the mask tells it that this is a multiple of 16.
    """
    first_x = first & LOW_BITS
    first_y = (first + cells.stride) & LOW_BITS
    first_z = (first + 2 * cells.stride) & LOW_BITS
    near_bits = 0
    for lane in range(batch_size & 0b110000):
        dx = cells.columns[first_x + lane] - point.x
        dy = cells.columns[first_y + lane] - point.y
        dz = cells.columns[first_z + lane] - point.z
        near_bits |= shift_left(dx * dx + dy * dy + dz * dz < SUPPORT**2, lane)

    count = end - first
    bits_before_end = int(qd.u32(shift_left(1, count & 31)) - qd.u32(1))
    return int(near_bits & qd.select(count < CANDIDATE_BATCH, bits_before_end, -1))


@kernel
def _count_slots(
    x: Vectors, step_y: int, step_z: int, counts: Ints, slot: Ints, rank: Ints
) -> None:
    """Count the points in each slot, and give each its `rank` there, in the threads' order."""
    schedule(Cost.TINY)
    for i in range(x.shape[0]):
        slot[i] = _slot_of(x[i], counts.shape[0], step_y, step_z)
        rank[i] = qd.atomic_add(counts[slot[i]], 1)


@kernel
def _place_in_slots(
    x: Vectors, slot: Ints, rank: Ints, cells: CellGrid, unstable_order: Ints, order: Ints
) -> None:
    """Finish the counting sort. Points in one slot go by index, so the `order` is repeatable."""
    schedule(Cost.TINY)
    for i in range(x.shape[0]):
        unstable_order[cells.start[slot[i]] + rank[i]] = i

    # A point's place in its slot is the number of points there that have a lower index.
    schedule(Cost.LIGHT)
    for i in range(x.shape[0]):
        place = cells.start[slot[i]]
        for other in range(cells.start[slot[i]], cells.start[slot[i] + 1]):
            place += qd.select(unstable_order[other] < i, 1, 0)
        order[place] = i
        for axis in qd.static(range(3)):
            cells.columns[axis * cells.stride + place] = x[i][axis]


def sort_by_cell(x: Tensor) -> tuple[Tensor, CellGrid]:
    """Return the order that sorts finite (N, 3) float32 positions by cell, and their grid."""
    size, step_y, step_z = table_shape(len(x))
    counts = x.new_zeros(size, dtype=torch.int32)
    slot, rank, unstable_order, order = x.new_empty((4, len(x)), dtype=torch.int32)
    if len(x):
        _count_slots(x, step_y, step_z, counts, slot, rank)

    stride = len(x) + CANDIDATE_BATCH
    cells = CellGrid(exclusive_cumsum(counts), x.new_zeros(3 * stride), stride, step_y, step_z)
    if len(x):
        _place_in_slots(x, slot, rank, cells, unstable_order, order)
    return order, cells


def find_pairs(x: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
    """The grid in plain torch: return all (i, j) with `queries[i]` within `SUPPORT` of `x[j]`."""
    x = x.detach()
    queries = queries.detach()
    size, step_y, step_z = table_shape(len(x))
    steps = upload([1, step_y, step_z], x.device, torch.int64)

    def slots_of(points: Tensor) -> Tensor:
        cell = (points / SUPPORT).floor().clamp(-_FARTHEST_CELL, _FARTHEST_CELL).long()
        return (cell * steps).sum(1) % size

    particle_slots = slots_of(x)
    order = particle_slots.argsort(stable=True)
    start = exclusive_cumsum(torch.bincount(particle_slots, minlength=size))

    query_slots = slots_of(queries)
    cell_offsets = lattice((3, 3, 3), x.device) - 1
    pairs = []
    for slot_offset in (cell_offsets * steps).sum(1):
        # Pair each query with every particle in this one of its 27 cells.
        slot = (query_slots + slot_offset) % size
        counts = start[slot + 1] - start[slot]
        i = torch.repeat_interleave(counts)
        pair_to_place = start[slot] - exclusive_cumsum(counts)[:-1]
        j = order[torch.arange(len(i), device=x.device) + pair_to_place[i]]

        is_near = (queries[i] - x[j]).square().sum(1) < SUPPORT**2
        pairs.append(torch.stack([i[is_near], j[is_near]]))
    i, j = torch.cat(pairs, 1)
    return i, j
