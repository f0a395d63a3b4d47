"""Give bricks an apron from their neighbours, so that each can be filtered on its own."""

import itertools

from torch import Tensor

from volfluid.core.maths.autograd import attached
from volfluid.core.maths.lanes import load_lanes
from volfluid.core.maths.tensors import add_rows, lattice
from volfluid.core.runtime import (
    LOW_BITS,
    Backend,
    Cost,
    Floats,
    Ints,
    IntVec,
    Quads,
    floats,
    func,
    ivec,
    kernel,
    on_gpu,
    qd,
    schedule,
    simd,
    span,
    tasks,
)
from volfluid.volume.bricks import BRICK, with_constants

APRON = 2  # the reach of the cubic B-spline
PADDED = BRICK + 2 * APRON


@func
def pad_brick(values: Floats, around: Ints, brick: int, less: float, out: Quads, at: int) -> None:
    """Write one brick as `pad` has it, from the quad `at` on. It is for `@simd` on the CPU."""
    stored = values.shape[0] // BRICK**3
    for x, y in qd.ndrange(3, 3):  # a column of three bricks along z
        slots = [around[27 * brick + 9 * x + 3 * y + z] for z in qd.static(range(3))]
        sources = [qd.min(slot, stored - 1) * BRICK**3 for slot in slots]
        is_stored = [float(slot < stored) for slot in slots]
        constants = [float(qd.max(slot - stored, 0)) - less for slot in slots]
        for i in range(qd.select(x == 0, BRICK - APRON, 0), qd.select(x == 2, APRON, BRICK)):
            j = qd.select(y == 0, BRICK - APRON, 0)
            while j < qd.select(y == 2, APRON, BRICK):
                a, b, c = [
                    is_stored[z] * load_lanes(values, sources[z] + i * 64 + j * 8) + constants[z]
                    for z in qd.static(range(3))
                ]
                row = ((x - 1) * BRICK + APRON + i) * PADDED + (y - 1) * BRICK + APRON + j
                write = (at + 3 * row) & LOW_BITS >> 2
                out[write], out[write + 1] = qd.Vector([a[6], a[7], b[0], b[1]]), b[2:6]
                out[write + 2], j = qd.Vector([b[6], b[7], c[0], c[1]]), (j + 1) & LOW_BITS


@func
def voxel_near(values: Floats, around: Ints, brick: int, index: IntVec) -> float:
    """Return a voxel of a brick or of one of its neighbours, by an `index` from -8 to 15."""
    x, y, z = index >> 3
    slot, stored = around[27 * brick + 13 + 9 * x + 3 * y + z], values.shape[0] // BRICK**3
    i, j, k = index & 7
    value = float(slot - stored)
    if slot < stored:
        value = values[slot * BRICK**3 + i * 64 + j * 8 + k]
    return value


@kernel
@simd
def _pad(values: Floats, around: Ints, count: int, less: float, out: Quads) -> None:
    """Copy `count` bricks with their aprons, and take `less` off every value."""
    schedule(Cost.ROW)
    for task in range(tasks(count, PADDED**3)):
        brick, first, _ = span(task, PADDED**3)
        if qd.static(on_gpu()):
            index = ivec(first // PADDED**2, first // PADDED % PADDED, first % PADDED) - APRON
            out[task >> 2][task & 3] = voxel_near(values, around, brick, index) - less
        else:
            pad_brick(values, around, brick, less, out, brick * (PADDED**3 // 4))


def _folded(padded: Tensor, around: Tensor, count: int) -> Tensor:
    """Add each padded voxel to the one of `count` bricks that it was copied from."""
    place = lattice((PADDED,) * 3, padded.device) + (BRICK - APRON)
    (x, y, z), (i, j, k) = (place // BRICK).T, (place % BRICK).T
    index = around.view(-1, 27).index_select(1, 9 * x + 3 * y + z).mul_(BRICK**3)
    index += ((i * BRICK + j) * BRICK + k).int()
    total = add_rows(padded.new_zeros((count + 2) * BRICK**3), index.view(-1), padded.view(-1))
    return total.view(-1, BRICK, BRICK, BRICK)[:count]


def pad(values: Tensor, around: Tensor, backend: Backend, less: float = 0.0) -> Tensor:
    """Give bricks an apron on every side, and subtract `less`.

    `around` holds each one's (3, 3, 3) slots. The first slot past `values` is 0, and the next 1.
    """
    padded = values.new_empty((len(around), PADDED, PADDED, PADDED))
    if backend == "compiled" and len(values) and len(around):
        _pad(floats(values).view(-1), around.view(-1), len(around), less, padded.view(-1, 4))
        count = len(values)
        return attached([padded], [values], lambda by: [_folded(by, around, count)])[0]
    values = with_constants(values, 0.0, 1.0) - less
    sources = slice(BRICK - APRON, BRICK), slice(0, BRICK), slice(0, APRON)
    targets = slice(0, APRON), slice(APRON, APRON + BRICK), slice(APRON + BRICK, PADDED)
    for i, j, k in itertools.product(range(3), repeat=3):
        part = values[:, sources[i], sources[j], sources[k]]
        padded[:, targets[i], targets[j], targets[k]] = part[around[:, i, j, k]]
    return padded
