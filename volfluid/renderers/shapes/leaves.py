"""The leaves of a level set's BVH: tight bounds on the surface in each block of 4³ cells.

A leaf bounds the surface by a box, and by a slab between two parallel planes. Where the surface is
smooth, the slab is a small part of a voxel thick. Lengths within a leaf are in voxels.
"""

from torch import Tensor

from volfluid.core.bvh import build_bvh
from volfluid.core.maths.inline import FAR, clear_lowest_bit, greater, lesser, load_vec, lowest_bit
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Doubles,
    Floats,
    InOut,
    IntVec,
    Longs,
    Static,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    struct,
    vec,
)
from volfluid.renderers.shapes.records import field_offsets, record_size, store_vec
from volfluid.solids.transforms import Array
from volfluid.volume.bricks import BRICK
from volfluid.volume.padding import FIRST_VOXEL, PADDED_VOXELS, X_STRIDE, Y_STRIDE
from volfluid.volume.sampling import voxel_in_world
from volfluid.volume.sparse_grid import SparseGrid

_CELLS = BRICK // 2  # along each edge of a block
_VOXELS = _CELLS + 1  # at the corners of those cells
_MARGIN = 0.01  # voxels around boxes and slabs, so that no crossing falls between two leaves


@struct
class SurfaceBounds:
    """Where the surface lies within one block, in the voxels of its brick."""

    low: Vec  # the corners of a box. It is inside out if there is no surface
    high: Vec
    normal: Vec  # of the slab: the mean direction in which the fill rises, so into the liquid
    slab_low: float  # the range of normal·p over the surface
    slab_high: float
    lean: float  # a bound on the sine of the angle between `normal` and the fill's gradient


@struct
class LeafPlacement:
    """Where a leaf's brick lies, and how rays march through it."""

    corner: Vec  # of the brick, in spacings
    brick: int
    scale: float  # voxels per spacing
    step: float  # in voxels


# A leaf's row is its `SurfaceBounds`, and then its `LeafPlacement`.
_BOUNDS_SIZE = record_size(SurfaceBounds)
_LEAF_SIZE = _BOUNDS_SIZE + record_size(LeafPlacement)
_BOUNDS = field_offsets(SurfaceBounds)
_PLACEMENT = field_offsets(LeafPlacement)


@func
def _no_bounds() -> SurfaceBounds:
    return SurfaceBounds(vec(FAR), vec(-FAR), vec(0.0), 0.0, 0.0, 0.0)


@func
def _load_bounds(table: Floats, row: int) -> SurfaceBounds:
    """Read the bounds that start at the float `row`."""
    return SurfaceBounds(
        load_vec(table, row + _BOUNDS.low),
        load_vec(table, row + _BOUNDS.high),
        load_vec(table, row + _BOUNDS.normal),
        table[row + _BOUNDS.slab_low],
        table[row + _BOUNDS.slab_high],
        table[row + _BOUNDS.lean],
    )


@func
def _store_bounds(table: Floats, row: int, bounds: SurfaceBounds) -> None:
    store_vec(table, row + _BOUNDS.low, bounds.low)
    store_vec(table, row + _BOUNDS.high, bounds.high)
    store_vec(table, row + _BOUNDS.normal, bounds.normal)
    table[row + _BOUNDS.slab_low] = bounds.slab_low
    table[row + _BOUNDS.slab_high] = bounds.slab_high
    table[row + _BOUNDS.lean] = bounds.lean


@func
def leaf_bounds(leaves: Floats, leaf: int) -> SurfaceBounds:
    return _load_bounds(leaves, (leaf * _LEAF_SIZE) & LOW_BITS)


@func
def leaf_placement(leaves: Floats, leaf: int) -> LeafPlacement:
    row = ((leaf * _LEAF_SIZE) & LOW_BITS) + _BOUNDS_SIZE
    return LeafPlacement(
        load_vec(leaves, row + _PLACEMENT.corner),
        int(leaves[row + _PLACEMENT.brick]),
        leaves[row + _PLACEMENT.scale],
        leaves[row + _PLACEMENT.step],
    )


@func
def _mark_crossed_cells(values: Floats, start: int, corners: Static) -> int:
    """Mark those cells of a block whose corners differ in sign, and tell whether there are any.

    The block's first voxel is at `start` in `values`. Each voxel (i, j, k) at a corner of such a
    cell gets bit k of `corners[i * _VOXELS + j]` set.
    """
    is_crossed = 0
    previous_plane = qd.Vector.zero(qd.i32, _VOXELS)
    for i in range(_VOXELS):
        plane = qd.Vector.zero(qd.i32, _VOXELS)  # bit k of entry j tells that a voxel is inside
        first = (start + i * X_STRIDE) & LOW_BITS
        for j, k in qd.static(qd.ndrange(_VOXELS, _VOXELS)):
            plane[j] |= int(values[first + (j * Y_STRIDE + k)] > 0.0) << k

        for j in qd.static(range(_CELLS)):
            some = plane[j] | plane[j + 1] | previous_plane[j] | previous_plane[j + 1]
            every = plane[j] & plane[j + 1] & previous_plane[j] & previous_plane[j + 1]
            crossed = (some | some >> 1) & ~(every & every >> 1) & ((1 << _CELLS) - 1)
            if i > 0 and crossed != 0:
                is_crossed = 1
                for back, across in qd.static(qd.ndrange(2, 2)):
                    line = (i - back) * _VOXELS + j + across
                    corners[line] = corners[line] | crossed | crossed << 1
        previous_plane = plane
    return is_crossed


@func
def _mean_gradient(values: Floats, start: int, corners: Static) -> Vec:
    """Return the mean of the central differences at the marked `corners`."""
    total = vec(0.0)
    count = 0
    for i, j in qd.ndrange(_VOXELS, _VOXELS):
        remaining = corners[i * _VOXELS + j]
        while remaining != 0:
            at = (start + i * X_STRIDE + j * Y_STRIDE + lowest_bit(remaining)) & LOW_BITS
            remaining = clear_lowest_bit(remaining)
            after = vec(values[at + X_STRIDE], values[at + Y_STRIDE], values[at + 1])
            before = vec(values[at - X_STRIDE], values[at - Y_STRIDE], values[at - 1])
            total += after - before
            count += 1
    return total * (0.5 / count)


@func
def _enclose_crossings(bounds: InOut[SurfaceBounds], voxel: Vec, value: float, ahead: Vec) -> None:
    """Widen the box to the surface between a `voxel` and the values `ahead` of it on each axis."""
    for axis in qd.static(range(3)):
        is_crossed = (value > 0.0) != (ahead[axis] > 0.0)
        crossing = voxel
        crossing[axis] += value / qd.select(is_crossed, value - ahead[axis], 1.0)
        bounds.low = lesser(bounds.low, qd.select(is_crossed, crossing, FAR))
        bounds.high = greater(bounds.high, qd.select(is_crossed, crossing, -FAR))


@func
def _fit_bounds(values: Floats, start: int, first: IntVec, corners: Static) -> SurfaceBounds:
    """Bound the surface in the block whose `first` voxel is at `start` in `values`.

    A slice across a cell has some of the surface only if its four corners differ in sign. So the
    box around the crossings of the cells' edges holds all of it.

    For any vector g and the fill f, g·p - f(p) is trilinear, so it has its extremes at the marked
    `corners`. On the surface it equals g·p. Taking the mean gradient for g makes the slab narrow.
    """
    gradient = _mean_gradient(values, start, corners)
    bounds = _no_bounds()
    least = FAR
    most = -FAR
    deviation = vec(0.0)  # of the differences along the cells' edges, from `gradient`
    for i, j in qd.ndrange(_VOXELS, _VOXELS):
        line = i * _VOXELS + j
        next_along_y = qd.select(j < _CELLS, corners[line + 1], 0)
        next_lines = ivec(corners[line + _VOXELS], next_along_y, corners[line] >> 1)
        remaining = corners[line]
        while remaining != 0:
            k = lowest_bit(remaining)
            remaining = clear_lowest_bit(remaining)
            at = (start + i * X_STRIDE + j * Y_STRIDE + k) & LOW_BITS
            voxel = float(first + ivec(i, j, k))

            height = gradient.dot(voxel) - values[at]
            least = lesser(least, height)
            most = greater(most, height)

            has_edge = next_lines >> k & 1
            ahead = vec(values[at + X_STRIDE], values[at + Y_STRIDE], values[at + 1])
            rise = ahead - values[at]
            deviation = greater(deviation, qd.select(has_edge, qd.abs(rise - gradient), 0.0))
            _enclose_crossings(bounds, voxel, values[at], qd.select(has_edge, ahead, values[at]))

    scale = 1.0 / qd.max(gradient.norm(), 1e-12)
    return SurfaceBounds(
        low=bounds.low - _MARGIN,
        high=bounds.high + _MARGIN,
        normal=gradient * scale,
        slab_low=least * scale - _MARGIN,
        slab_high=most * scale + _MARGIN,
        lean=deviation.norm() * scale,
    )


@kernel
def _bound_blocks(values: Floats, block_count: int, bounds: Floats) -> None:
    """Write the `SurfaceBounds` of each of the eight blocks of each padded brick."""
    schedule(Cost.MEDIUM)
    for block in range(block_count):
        first = ivec(block >> 2 & 1, block >> 1 & 1, block & 1) * _CELLS
        brick_start = (block >> 3) * PADDED_VOXELS + FIRST_VOXEL
        start = brick_start + first.x * X_STRIDE + first.y * Y_STRIDE + first.z

        corners = qd.Vector.zero(qd.i32, _VOXELS * (_VOXELS + 1))  # and an empty plane behind
        found = _no_bounds()
        if _mark_crossed_cells(values, start, corners):
            found = _fit_bounds(values, start, first, corners)
        _store_bounds(bounds, block * _BOUNDS_SIZE, found)


@kernel
def _write_leaves(
    blocks: Longs,
    block_bounds: Floats,
    brick_keys: Longs,
    placement: Doubles,
    scale: float,
    step: float,
    leaves: Floats,
    low: Vectors,
    high: Vectors,
) -> None:
    """Write the leaf of each of the `blocks`, and the corners of its box in spacings."""
    schedule(Cost.LIGHT)
    for leaf in range(blocks.shape[0]):
        block = int(blocks[leaf])
        brick = block >> 3
        corner = qd.cast(voxel_in_world(placement, brick_keys[brick], vec(0.0)), qd.f32)

        bounds = _load_bounds(block_bounds, block * _BOUNDS_SIZE)
        _store_bounds(leaves, leaf * _LEAF_SIZE, bounds)

        row = leaf * _LEAF_SIZE + _BOUNDS_SIZE
        store_vec(leaves, row + _PLACEMENT.corner, corner)
        leaves[row + _PLACEMENT.brick] = float(brick)
        leaves[row + _PLACEMENT.scale] = scale
        leaves[row + _PLACEMENT.step] = step

        low[leaf] = corner + bounds.low / scale
        high[leaf] = corner + bounds.high / scale


def build_level_set(
    grid: SparseGrid, spacing: float, origin: Array, step: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the nodes of the BVH, its leaves, and the padded bricks of the fill less its level."""
    bricks = grid.narrow_band.bricks
    values = grid.narrow_band.padded().view(-1)

    block_count = 8 * len(bricks)
    bounds = values.new_empty((block_count, _BOUNDS_SIZE))
    _bound_blocks(values, block_count, bounds.view(-1))
    blocks = (bounds[:, _BOUNDS.high] > bounds[:, _BOUNDS.low]).nonzero().view(-1)

    in_metres = grid.placement
    placement = (in_metres - upload([*origin, 0.0], in_metres.device, in_metres.dtype)) / spacing
    scale = spacing / grid.cell_size
    leaves = values.new_empty(len(blocks) * _LEAF_SIZE)
    low, high = values.new_empty((2, len(blocks), 3))
    _write_leaves(blocks, bounds.view(-1), bricks.keys, placement, scale, step, leaves, low, high)
    return build_bvh(low, high), leaves, values
