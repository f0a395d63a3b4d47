"""Pad each brick with an apron of its neighbours' voxels, so that it can be filtered on its own.

The neighbours are given as slots, (3, 3, 3) of them `around` each brick. The first slot past the
stored values stands for a brick of zeros, and the next for a brick of ones.
"""

import itertools

from torch import Tensor

from volfluid.core.maths.lanes import load_lanes
from volfluid.core.maths.tensors import add_rows, lattice
from volfluid.core.pytorch.autograd import with_pullback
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
from volfluid.volume.bricks import (
    BRICK,
    BRICK_SHAPE,
    BRICK_VOXELS,
    NEIGHBOURHOOD,
    neighbour_index,
    voxel_index,
    with_constants,
)

APRON = 2  # voxels on each side: the reach of the cubic B-spline
PADDED = BRICK + 2 * APRON  # voxels along a padded brick's edge
PADDED_VOXELS = PADDED**3
X_STRIDE = PADDED**2  # in a flat padded brick. Along z it is 1
Y_STRIDE = PADDED
FIRST_VOXEL = APRON * (X_STRIDE + Y_STRIDE + 1)  # the index there of the brick's voxel (0, 0, 0)
_ROW_QUADS = PADDED // 4


@func
def padded_index(brick: int, x: int, y: int, z: int) -> int:
    """Return the flat index of a padded brick's voxel, whose coordinates count the apron."""
    return ((brick * PADDED + x) * PADDED + y) * PADDED + z


@func
def write_padded_brick(
    values: Floats, around: Ints, brick: int, level: float, out: Quads, first_quad: int
) -> None:
    """Write one padded brick less `level`, from `out[first_quad]` on. For `@simd` on the CPU.

    A padded row has two voxels from the brick below along z, eight of its own and two from above.
    So three rows are loaded whole, and shuffled into three stores of four.
    """
    stored = values.shape[0] // BRICK_VOXELS
    for x, y in qd.ndrange(3, 3):  # a column of three bricks along z
        slots = [around[neighbour_index(brick, x - 1, y - 1, z - 1)] for z in qd.static(range(3))]
        # To save a branch, an absent brick loads the last stored one, times 0 plus its constant.
        starts = [qd.min(slot, stored - 1) * BRICK_VOXELS for slot in slots]
        factors = [qd.select(slot < stored, 1.0, 0.0) for slot in slots]
        constants = [float(qd.max(slot - stored, 0)) - level for slot in slots]

        first_j = qd.select(y == 0, BRICK - APRON, 0)
        end_j = qd.select(y == 2, APRON, BRICK)
        for i in range(qd.select(x == 0, BRICK - APRON, 0), qd.select(x == 2, APRON, BRICK)):
            j = first_j
            while j < end_j:  # LLVM would turn a counted loop into slow gathers
                source = voxel_index(i, j, 0)
                below, own, above = [
                    factors[z] * load_lanes(values, starts[z] + source) + constants[z]
                    for z in qd.static(range(3))
                ]
                row = ((x - 1) * BRICK + APRON + i) * PADDED + (y - 1) * BRICK + APRON + j
                quad = (first_quad + _ROW_QUADS * row) & (LOW_BITS >> 2)
                out[quad] = qd.Vector([below[6], below[7], own[0], own[1]])
                out[quad + 1] = own[2:6]
                out[quad + 2] = qd.Vector([own[6], own[7], above[0], above[1]])
                j = (j + 1) & LOW_BITS


@func
def read_voxel(values: Floats, around: Ints, brick: int, index: IntVec) -> float:
    """Return a voxel of a brick or of one of its neighbours, by an `index` from -8 to 15."""
    dx, dy, dz = index >> 3
    slot = around[neighbour_index(brick, dx, dy, dz)]
    stored = values.shape[0] // BRICK_VOXELS
    i, j, k = index & 7
    value = float(slot - stored)  # of the two constant slots
    if slot < stored:
        value = values[slot * BRICK_VOXELS + voxel_index(i, j, k)]
    return value


@kernel
@simd
def _pad(values: Floats, around: Ints, count: int, level: float, out: Quads) -> None:
    """Copy `count` bricks with their aprons, and subtract `level` from every value."""
    schedule(Cost.ROW)
    for task in range(tasks(count, PADDED_VOXELS)):
        brick, voxel, _ = span(task, PADDED_VOXELS)
        if qd.static(on_gpu()):
            index = ivec(voxel // X_STRIDE, voxel // Y_STRIDE % PADDED, voxel % PADDED) - APRON
            out[task >> 2][task & 3] = read_voxel(values, around, brick, index) - level
        else:
            write_padded_brick(values, around, brick, level, out, brick * (PADDED_VOXELS // 4))


def _pad_adjoint(gradient: Tensor, around: Tensor, stored: int) -> Tensor:
    """Add each padded voxel's gradient to the voxel of the `stored` bricks that it came from."""
    # Each padded voxel's coordinates in the block of 3 x 3 x 3 bricks.
    in_block = lattice((PADDED,) * 3, gradient.device) + (BRICK - APRON)
    x, y, z = (in_block // BRICK).T
    i, j, k = (in_block % BRICK).T
    slots = around.view(-1, NEIGHBOURHOOD).index_select(1, 9 * x + 3 * y + z)
    sources = slots.mul_(BRICK_VOXELS).add_(((i * BRICK + j) * BRICK + k).int())

    total = gradient.new_zeros((stored + 2) * BRICK_VOXELS)
    total = add_rows(total, sources.view(-1), gradient.view(-1))
    return total.view(-1, *BRICK_SHAPE)[:stored]


def pad_bricks(values: Tensor, around: Tensor, backend: Backend, level: float = 0.0) -> Tensor:
    """Return (B, 12, 12, 12) padded bricks less `level`, for (B, 3, 3, 3) slots in `values`."""
    padded = values.new_empty((len(around), PADDED, PADDED, PADDED))
    stored = len(values)
    if backend == "compiled" and stored and len(around):
        _pad(floats(values).view(-1), around.view(-1), len(around), level, padded.view(-1, 4))

        def pullback(gradient: Tensor) -> list[Tensor]:
            return [_pad_adjoint(gradient, around, stored)]

        return with_pullback([padded], [values], pullback)[0]

    values = with_constants(values, 0.0, 1.0) - level
    sources = slice(BRICK - APRON, BRICK), slice(0, BRICK), slice(0, APRON)
    targets = slice(0, APRON), slice(APRON, APRON + BRICK), slice(APRON + BRICK, PADDED)
    for x, y, z in itertools.product(range(3), repeat=3):
        part = values[:, sources[x], sources[y], sources[z]]
        padded[:, targets[x], targets[y], targets[z]] = part[around[:, x, y, z]]
    return padded
