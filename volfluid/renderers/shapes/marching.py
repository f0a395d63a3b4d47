"""March rays through a volume.

Its BVH's leaves are tight boxes around the cells that the surface crosses, so a ray skips all that
is empty or full, however far apart the pieces lie. Within a leaf it marches only through a slab
around the surface, which is a small part of a voxel thick where the surface is smooth.
"""

from torch import Tensor

from volfluid.core.bvh import build_bvh
from volfluid.core.maths.inline import (
    FAR,
    clamped,
    greater,
    largest,
    lesser,
    load_vec,
    lowest_bit,
    reciprocal,
    smallest,
    without_lowest,
)
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Doubles,
    Floats,
    Longs,
    Static,
    Table,
    Vec,
    Vectors,
    func,
    ivec,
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

# A leaf of a volume: its box in the brick's voxels, its slab's normal and the two offsets along it,
# the sine of the most that the surface leans from that, the brick's corner and index, voxels per
# spacing, and voxels per step.
_LOW, _HIGH, _NORMAL, _SLAB, _LEAN = 0, 3, 6, 9, 11
_CORNER, _INDEX, _SCALE, _STEP, _LEAF = 12, 15, 16, 17, 18
_MARGIN = 0.01  # voxels around boxes and slabs, so that no crossing falls between two leaves
_SETTLED = 0.004  # voxels², from a crossing to both ends of its bracket. It errs by half that
_BLOCK = BRICK // 2


@func
def _slab(values: Floats, start: int, corners: Static) -> tuple[Vec, float, float, float]:
    """Return a normal n, and the range of n·p on the surface in the cells with these `corners`.

    For any g, g·p - f(p) is trilinear, so that it has its extremes at voxels. On the surface it is
    g·p. The mean gradient makes its range narrow.

    The last result is the most that the gradient strays from g, over the length of g.
    """
    slope, count, least, most, off = vec(0.0), 0, FAR, -FAR, vec(0.0)
    for measures in qd.static((False, True)):
        for i, j in qd.ndrange(_BLOCK + 1, _BLOCK + 1):
            left = corners[i * (_BLOCK + 1) + j]
            while left != 0:
                k, left = lowest_bit(left), without_lowest(left)
                at = (start + i * X_STEP + j * Y_STEP + k) & LOW_BITS
                if qd.static(measures):
                    offset = slope.dot(vec(i, j, k)) - values[at]
                    least, most = lesser(least, offset), greater(most, offset)
                    row = i * (_BLOCK + 1) + j
                    ahead = ivec(corners[row + _BLOCK + 1], corners[row + 1], corners[row] >> 1)
                    rise = (
                        vec(values[at + X_STEP], values[at + Y_STEP], values[at + 1]) - values[at]
                    )
                    off = greater(off, qd.abs(rise - slope) * (ahead >> k & 1))
                else:
                    steps = qd.static(X_STEP, Y_STEP, 1)
                    slope += vec([values[at + step] - values[at - step] for step in steps])
                    count += 1
        if qd.static(not measures):
            slope *= 0.5 / count
    scale = 1.0 / qd.max(slope.norm(), 1e-12)
    return slope * scale, least * scale, most * scale, off.norm() * scale


@kernel
def _crossed_cells(values: Floats, boxes: Table) -> None:
    """Bound the surface in each eighth of each brick, as the first values of a leaf do."""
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
        corners = qd.Vector.zero(qd.i32, (_BLOCK + 1) * (_BLOCK + 2))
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
                    for a, b in qd.static(qd.ndrange(2, 2)):
                        row = (i - a) * (_BLOCK + 1) + j + b
                        corners[row] = corners[row] | cells | cells << 1
            before = signs
        for axis in qd.static(range(3)):
            boxes[block, axis] = float(first[axis] + low[axis])
            boxes[block, 3 + axis] = float(first[axis] + high[axis])
        if high.x > 0:
            normal, least, most, boxes[block, _LEAN] = _slab(values, start, corners)
            for axis in qd.static(range(3)):
                boxes[block, _NORMAL + axis] = normal[axis]
            boxes[block, _SLAB] = least + normal.dot(first) - _MARGIN
            boxes[block, _SLAB + 1] = most + normal.dot(first) + _MARGIN


@kernel
def _leaves(
    blocks: Longs,
    boxes: Table,
    keys: Longs,
    grid: Doubles,
    scale: float,
    step: float,
    leaves: Floats,
    low: Vectors,
    high: Vectors,
) -> None:
    """Write the leaf of each of the `blocks`, and its box. `grid` is in spacings."""
    schedule(Cost.LIGHT)
    for item in range(blocks.shape[0]):
        block, leaf = int(blocks[item]), item * _LEAF
        corner = qd.cast(voxel_in_world(grid, keys[block >> 3], vec(0.0)), qd.f32)
        first = vec(boxes[block, 0], boxes[block, 1], boxes[block, 2]) - _MARGIN
        last = vec(boxes[block, 3], boxes[block, 4], boxes[block, 5]) + _MARGIN
        for k in qd.static(range(_NORMAL, _CORNER)):
            leaves[leaf + k] = boxes[block, k]
        for k in qd.static(range(3)):  # the slab may cut the box down
            normal = vec(
                boxes[block, _NORMAL], boxes[block, _NORMAL + 1], boxes[block, _NORMAL + 2]
            )
            if qd.abs(normal[k]) > 0.5:
                a, b = normal * first, normal * last
                a[k], b[k] = 0.0, 0.0
                one = (boxes[block, _SLAB] - greater(a, b).sum()) / normal[k]
                other = (boxes[block, _SLAB + 1] - lesser(a, b).sum()) / normal[k]
                first[k] = greater(first[k], lesser(one, other))
                last[k] = lesser(last[k], greater(one, other))
        for k in qd.static(range(3)):
            leaves[leaf + _LOW + k], leaves[leaf + _HIGH + k] = first[k], last[k]
            leaves[leaf + _CORNER + k] = corner[k]
        leaves[leaf + _INDEX], leaves[leaf + _SCALE] = float(block >> 3), scale
        leaves[leaf + _STEP] = step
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
    boxes = values.new_empty((len(bricks) * 8, _CORNER))
    _crossed_cells(values, boxes)
    blocks = (boxes[:, 3] > boxes[:, 0]).nonzero().view(-1)
    grid = (grid - upload([*origin, 0.0], grid.device, grid.dtype)) / spacing
    leaves, (low, high) = (
        values.new_empty(len(blocks) * _LEAF),
        values.new_empty((2, len(blocks), 3)),
    )
    _leaves(blocks, boxes, bricks.keys, grid, spacing / volume.cell_size, step, leaves, low, high)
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
    """A test for `traverse`, which skips a leaf that the ray can only cross the wrong way."""
    leaf, found = (item * _LEAF) & LOW_BITS, FAR
    if side * load_vec(leaves, leaf + _NORMAL).dot(direction) + leaves[leaf + _LEAN] >= 0.0:
        found = _march(leaves, values, leaf, origin, direction, limit, side)
    return found


@func
def _march(
    leaves: Floats,
    values: Floats,
    leaf: int,
    origin: Vec,
    direction: Vec,
    limit: float,
    side: float,
) -> float:
    """Step through a leaf's slab until the fill crosses the level, then refine."""
    scale, start = leaves[leaf + _SCALE], int(leaves[leaf + _INDEX]) * BRICK_FLOATS
    o = (origin - load_vec(leaves, leaf + _CORNER)) * scale
    low, high = load_vec(leaves, leaf + _LOW), load_vec(leaves, leaf + _HIGH)
    inverse, found = reciprocal(direction), FAR
    # From far away, rounding would take a point out of the brick, or to the slab's other side.
    enter = greater(largest(lesser((low - o) * inverse, (high - o) * inverse)), 0.0)
    first = clamped(o + enter * direction, low, high)
    room = smallest(greater((low - first) * inverse, (high - first) * inverse))
    normal = load_vec(leaves, leaf + _NORMAL)
    height, pace = normal.dot(first), reciprocal(normal.dot(direction))
    a, b = (leaves[leaf + _SLAB] - height) * pace, (leaves[leaf + _SLAB + 1] - height) * pace
    near = greater(lesser(a, b), 0.0)
    end = lesser(greater(a, b), lesser(room, limit * scale - enter))
    if near < end:
        before, stride = trilinear(values, start, first + near * direction), leaves[leaf + _STEP]
        while near < end:
            far = lesser(near + stride, end)
            after = trilinear(values, start, first + far * direction)
            if (before > 0.0) != (after > 0.0) and (after - before) * side >= 0.0:
                middle, turns = near + (far - near) * before / (before - after), 0
                while turns < 2 and (middle - near) * (far - middle) > _SETTLED:  # regula falsi
                    value = trilinear(values, start, first + middle * direction)
                    is_short = (value > 0.0) == (before > 0.0)
                    near = qd.select(is_short, middle, near)
                    before = qd.select(is_short, value, before)
                    far, after = qd.select(is_short, far, middle), qd.select(is_short, after, value)
                    middle, turns = near + (far - near) * before / (before - after), turns + 1
                found = (enter + middle) / scale
                break
            before, near = after, far
    return found


@func
def leaf_normal(leaves: Floats, values: Floats, item: int, point: Vec) -> Vec:
    leaf = item * _LEAF
    own = (point - load_vec(leaves, leaf + _CORNER)) * leaves[leaf + _SCALE]
    return outward_normal(values, int(leaves[leaf + _INDEX]) * BRICK_FLOATS, own)
