"""March rays through a volume.

Its BVH's leaves are tight boxes around the cells that the surface crosses, so a ray skips all that
is empty or full, however far apart the pieces lie.
"""

from torch import Tensor

from volfluid.core.bvh import build_bvh
from volfluid.core.maths.inline import (
    FAR,
    box_span,
    clamped,
    greater,
    lesser,
    load_vec,
    lowest_bit,
    reciprocal,
)
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Doubles,
    Floats,
    Longs,
    Table,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.core.transfer import upload
from volfluid.solids.shapes import Array
from volfluid.volume.bricks import BRICK
from volfluid.volume.padding import pad
from volfluid.volume.sampling import (
    BRICK_FLOATS,
    FIRST_VOXEL,
    X_STEP,
    Y_STEP,
    outward_normal,
    trilinear,
)
from volfluid.volume.volume import Volume, narrow_band_of, voxel_in_world

# A leaf of a volume: its box in the brick's voxels, the brick's corner and index, voxels per
# spacing, and march steps per voxel.
_LOW, _HIGH, _CORNER, _INDEX, _SCALE, _STEPS, _LEAF = 0, 3, 6, 9, 10, 11, 12
_BLOCK = BRICK // 2


@kernel
def _crossed_cells(values: Floats, boxes: Table) -> None:
    """Bound the cells that the surface crosses, in each eighth of each brick."""
    schedule(Cost.MEDIUM)
    for block in range(boxes.shape[0]):
        first = qd.Vector([block >> 2 & 1, block >> 1 & 1, block & 1]) * _BLOCK
        start = (
            (block >> 3) * BRICK_FLOATS
            + FIRST_VOXEL
            + first.x * X_STEP
            + first.y * Y_STEP
            + first.z
        )
        low, high = qd.Vector([_BLOCK] * 3), qd.Vector([0] * 3)
        before = qd.Vector.zero(qd.i32, _BLOCK + 1)
        for i in range(_BLOCK + 1):
            signs = qd.Vector.zero(qd.i32, _BLOCK + 1)
            for j, k in qd.static(qd.ndrange(_BLOCK + 1, _BLOCK + 1)):
                signs[j] |= (
                    int(values[((start + i * X_STEP) & LOW_BITS) + (j * Y_STEP + k)] > 0.0) << k
                )
            for j in qd.static(range(_BLOCK)):
                some = signs[j] | signs[j + 1] | before[j] | before[j + 1]
                every = signs[j] & signs[j + 1] & before[j] & before[j + 1]
                cells = (some | some >> 1) & ~(every & every >> 1) & 15
                if i > 0 and cells != 0:
                    low = qd.min(low, qd.Vector([i - 1, j, lowest_bit(cells)]))
                    high = qd.max(high, qd.Vector([i, j + 1, 32 - qd.math.clz(cells)]))
            before = signs
        for axis in qd.static(range(3)):
            boxes[block, axis] = float(first[axis] + low[axis])
            boxes[block, 3 + axis] = float(first[axis] + high[axis])


@kernel
def _leaves(
    blocks: Longs,
    boxes: Table,
    keys: Longs,
    grid: Doubles,
    scale: float,
    steps: float,
    leaves: Floats,
    low: Vectors,
    high: Vectors,
) -> None:
    """Write the leaf of each of the `blocks`, and its box. `grid` is in spacings."""
    schedule(Cost.LIGHT)
    for item in range(blocks.shape[0]):
        block, leaf = int(blocks[item]), item * _LEAF
        corner = qd.cast(voxel_in_world(grid, keys[block >> 3], vec(0.0)), qd.f32)
        # The boxes are widened a little, so that no crossing falls between two leaves.
        first = vec(boxes[block, 0], boxes[block, 1], boxes[block, 2]) - 0.01
        last = vec(boxes[block, 3], boxes[block, 4], boxes[block, 5]) + 0.01
        for k in qd.static(range(3)):
            leaves[leaf + _LOW + k], leaves[leaf + _HIGH + k] = first[k], last[k]
            leaves[leaf + _CORNER + k] = corner[k]
        leaves[leaf + _INDEX], leaves[leaf + _SCALE] = float(block >> 3), scale
        leaves[leaf + _STEPS] = steps
        low[item], high[item] = corner + first / scale, corner + last / scale


def leaves_of(
    volume: Volume, spacing: float, origin: Array, step: float
) -> tuple[Tensor, Tensor, Tensor] | None:
    """Return the nodes, the leaves and the padded bricks, or None if there is no surface."""
    bricks, band, grid = narrow_band_of(volume)
    if len(bricks) == 0:
        return None
    stored = band.values.view(-1, BRICK, BRICK, BRICK)
    values = pad(stored, band.around.view(-1, 3, 3, 3), "compiled", band.level).view(-1)
    boxes = values.new_empty((len(bricks) * 8, 6))
    _crossed_cells(values, boxes)
    blocks = (boxes[:, 3] > boxes[:, 0]).nonzero().view(-1)
    grid = (grid - upload([*origin, 0.0], grid.device, grid.dtype)) / spacing
    leaves, (low, high) = (
        values.new_empty(len(blocks) * _LEAF),
        values.new_empty((2, len(blocks), 3)),
    )
    _leaves(
        blocks, boxes, bricks.keys, grid, spacing / volume.cell_size, 1 / step, leaves, low, high
    )
    return build_bvh(low, high), leaves, values


@func
def march_leaf(
    leaves: Floats,
    values: Floats,
    item: int,
    origin: Vec,
    direction: Vec,
    limit: float,
    side: float,
) -> float:
    """A test for `traverse`: step through a leaf until the fill crosses the level, then refine."""
    leaf = (item * _LEAF) & LOW_BITS
    scale, start = leaves[leaf + _SCALE], int(leaves[leaf + _INDEX]) * BRICK_FLOATS
    o = (origin - load_vec(leaves, leaf + _CORNER)) * scale
    low, high = load_vec(leaves, leaf + _LOW), load_vec(leaves, leaf + _HIGH)
    enter, leave = box_span(low, high, o, reciprocal(direction))
    enter, leave = greater(enter, 0.0), lesser(leave, limit * scale)
    found = FAR
    if enter < leave:
        # From far away, rounding would take the ends out of the brick.
        first = clamped(o + enter * direction, low, high)
        steps = int(lesser(leave - enter, 2.0 * _BLOCK) * leaves[leaf + _STEPS]) + 1
        stride = (clamped(o + leave * direction, low, high) - first) / steps
        before, step = trilinear(values, start, first), 0
        while step < steps:
            after = trilinear(values, start, first + (step + 1) * stride)
            if (before > 0.0) != (after > 0.0) and (after - before) * side >= 0.0:
                near, far = float(step), step + 1.0
                for _ in qd.static(range(2)):  # regula falsi
                    middle = near + (far - near) * before / (before - after)
                    value = trilinear(values, start, first + middle * stride)
                    is_short = (value > 0.0) == (before > 0.0)
                    near = qd.select(is_short, middle, near)
                    before = qd.select(is_short, value, before)
                    far, after = qd.select(is_short, far, middle), qd.select(is_short, after, value)
                share = (near + (far - near) * before / (before - after)) / steps
                found = (enter + share * (leave - enter)) / scale
                break
            before, step = after, step + 1
    return found


@func
def leaf_normal(leaves: Floats, values: Floats, item: int, point: Vec) -> Vec:
    leaf = item * _LEAF
    own = (point - load_vec(leaves, leaf + _CORNER)) * leaves[leaf + _SCALE]
    return outward_normal(values, int(leaves[leaf + _INDEX]) * BRICK_FLOATS, own)
