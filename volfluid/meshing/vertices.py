"""The second pass of marching cubes: a vertex and its normal on each crossed edge.

On the CPU a task takes a batch of bricks. It pads each in turn into one scratch brick, which stays
in the cache, and lists its crossed edges. On a GPU a task finds the edge of its one vertex, and
reads the voxels where they are stored.

An edge's *code* is 32 x its row + its bit in the edge mask, so its bits are i, j, the axis and k.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import clear_lowest_bit, load_vec, lowest_bit
from volfluid.core.maths.lanes import read_vec, write_vec
from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Doubles,
    Floats,
    Ints,
    IntVec,
    Longs,
    Quads,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    on_gpu,
    qd,
    schedule,
    simd,
)
from volfluid.meshing.crossings import EDGE_MASK, FIRST_VERTEX, RECORD_SIZE, Crossings, record_of
from volfluid.volume.brick_keys import coordinate
from volfluid.volume.bricks import BRICK, BRICK_ROWS, BRICK_VOXELS
from volfluid.volume.narrow_band import BandVoxels, NarrowBand
from volfluid.volume.padding import (
    FIRST_VOXEL,
    PADDED_VOXELS,
    X_STRIDE,
    Y_STRIDE,
    read_voxel,
    write_padded_brick,
)
from volfluid.volume.sampling import cubic_bspline, normal_from_gradient

_CORNER_GAP = 2e-3  # of an edge: keeps vertices apart where a voxel equals the level
_BATCH = 16  # bricks in a CPU task
_LIST_SIZE = 3 * BRICK_VOXELS + 16  # all of a brick's edges, and room for `_list_edges`' extras


@dataclass
class _Scratch:
    """A padded brick and a list of edges for each batch, which only the CPU uses."""

    batches: int
    padded: Floats  # the fill less the level
    padded_quads: Quads  # the same memory
    edges: Ints
    unit_vectors: Floats  # (3, 3), to look up by axis. A `select` among them would become a branch


@func
def _last_not_above(values: Ints, start: int, stride: int, count: int, limit: int) -> int:
    """Return which of `count` rising values, `stride` apart, is the last not above `limit`."""
    first = 0
    remaining = count
    while remaining > 1:
        half = remaining >> 1
        first += qd.select(values[start + stride * (first + half)] <= limit, half, 0)
        remaining -= half
    return first


@func
def _find_edge(rows: Ints, brick: int, vertex: int) -> int:
    """Return the code of the edge of a `vertex`, which is counted from the brick's first."""
    row = _last_not_above(rows, record_of(brick, 0) + FIRST_VERTEX, RECORD_SIZE, BRICK_ROWS, vertex)
    record = record_of(brick, row)
    edges = rows[record + EDGE_MASK]
    for _ in range(vertex - rows[record + FIRST_VERTEX]):
        edges = clear_lowest_bit(edges)
    return 32 * row + lowest_bit(edges)


@func
def _list_edges(rows: Ints, brick: int, out: Ints, start: int) -> None:
    """Write the codes of a brick's crossed edges, in the order of its vertices."""
    for row in range(BRICK_ROWS):
        record = record_of(brick, row)
        edges = rows[record + EDGE_MASK]
        at = start + rows[record + FIRST_VERTEX]
        # Writing four at a time saves branches. The next row overwrites the extras.
        while True:
            for n in qd.static(range(4)):
                out[(at & LOW_BITS) + n] = 32 * row + lowest_bit(edges)
                edges = clear_lowest_bit(edges)
            at += 4
            if edges == 0:
                break


@func
def _edge_start(edge: int) -> IntVec:
    """Return the voxel that an edge starts at, by its code."""
    return ivec(edge >> 8, (edge >> 5) & 7, edge & 7)


@func
def _above_level(
    band: BandVoxels, scratch: _Scratch, start: int, brick: int, voxel: IntVec
) -> float:
    """Return a voxel's fill less the level. On the CPU its brick lies padded at `start`."""
    value = 0.0
    if qd.static(on_gpu()):
        value = read_voxel(band.values, band.around, brick, voxel) - band.level
    else:
        at = start + FIRST_VOXEL + voxel.x * X_STRIDE + voxel.y * Y_STRIDE + voxel.z
        value = scratch.padded[at]
    return value


@func
def _crossing(band: BandVoxels, scratch: _Scratch, start: int, brick: int, edge: int) -> Vec:
    """Return the offset from an edge's start, in voxels, at which the fill passes the level."""
    voxel = _edge_start(edge)
    axis = (edge >> 3) & 3
    axis_bit = 1 << axis
    step = ivec(axis_bit & 1, (axis_bit >> 1) & 1, axis_bit >> 2)
    at_start = _above_level(band, scratch, start, brick, voxel)
    at_end = _above_level(band, scratch, start, brick, voxel + step)
    t = qd.math.clamp(at_start / (at_start - at_end), _CORNER_GAP, 1.0 - _CORNER_GAP)
    return t * load_vec(scratch.unit_vectors, 3 * axis)


@func
def _gradient(
    band: BandVoxels, scratch: _Scratch, start: int, brick: int, voxel: IntVec, offset: Vec
) -> Vec:
    """Return the gradient of the B-spline of `outward_normal`, at a voxel plus an `offset`.

    The offset lies along one axis, so x or y has none. Call that axis b, and the other of the two
    a. Along b the spline has only the weights 1, 4, 1 and the slopes -1, 0, 1. So 4 x 3 lines of
    four voxels along z suffice, and each is one SIMD load.
    """
    a_is_y = int(offset.y > 0.0)  # 0 or 1, to choose by arithmetic and with no branch
    axis_a = ivec(1 - a_is_y, a_is_y, 0)
    axis_b = ivec(a_is_y, 1 - a_is_y, 0)
    # As with LOW_BITS, the masks change no value and save address arithmetic.
    stride_a = (X_STRIDE + a_is_y * (Y_STRIDE - X_STRIDE)) & 255
    stride_b = (X_STRIDE + Y_STRIDE - stride_a) & 255
    first = start + FIRST_VOXEL + (voxel.x - 1) * X_STRIDE + (voxel.y - 1) * Y_STRIDE + voxel.z - 1
    first &= LOW_BITS

    # Lane 0 has the spline along a, and lane 1 along z.
    weights, slopes = cubic_bspline(qd.Vector([offset.x + offset.y, offset.z, 0.0, 0.0]))
    weight_z = qd.Vector([node[1] for node in weights])
    slope_z = qd.Vector([node[1] for node in slopes])

    # Reduce along a and b, to three lines along z.
    slope_a = 0.0 * weight_z
    slope_b = 0.0 * weight_z
    value = 0.0 * weight_z
    for a in qd.static(range(4)):
        lines = qd.Matrix.zero(qd.f32, 3, 4)
        for b, k in qd.static(qd.ndrange(3, 4)):
            if qd.static(on_gpu()):
                node = voxel + (a - 1) * axis_a + (b - 1) * axis_b + ivec(0, 0, k - 1)
                lines[b, k] = _above_level(band, scratch, start, brick, node)
            else:
                lines[b, k] = scratch.padded[first + a * stride_a + b * stride_b + k]
        before, middle, after = [
            qd.Vector([lines[b, k] for k in qd.static(range(4))]) for b in qd.static(range(3))
        ]
        across_b = before + after + 4.0 * middle
        slope_a = slope_a + slopes[a][0] * across_b
        slope_b = slope_b + weights[a][0] * (after - before)
        value += weights[a][0] * across_b

    # Turn a and b back into x and y, and reduce along z. Transposing the three lines makes their
    # three sums the lanes of one vector sum.
    swap = float(a_is_y) * (slope_b - slope_a)
    terms = (slope_a + swap) * weight_z, (slope_b - swap) * weight_z, value * slope_z
    by_node = [
        qd.Vector([terms[lane % 3][k] for lane in qd.static(range(4))]) for k in qd.static(range(4))
    ]
    return (by_node[0] + by_node[1] + by_node[2] + by_node[3]).xyz


@kernel
@simd
def _place_vertices(
    band: BandVoxels,
    keys: Longs,
    rows: Ints,
    first_vertex: Ints,
    scratch: _Scratch,
    placement: Doubles,
    positions: Doubles,
    normals: Vectors,
) -> None:
    """Write the (V, 3) `positions` in the world, and the unit `normals`."""
    task_count = normals.shape[0] if qd.static(on_gpu()) else scratch.batches
    schedule(Cost.ROW)
    for task in range(task_count):
        start = task * PADDED_VOXELS
        first_brick = task * _BATCH
        end_brick = (task + 1) * _BATCH
        if qd.static(on_gpu()):
            first_brick = _last_not_above(first_vertex, 0, 1, keys.shape[0], task)
            end_brick = first_brick + 1

        for brick in range(first_brick, qd.min(end_brick, keys.shape[0])):
            edge = 0
            first = first_vertex[brick]
            end = first_vertex[brick + 1]
            if qd.static(on_gpu()):
                edge = _find_edge(rows, brick, task - first)
                first = task
                end = task + 1
            else:
                write_padded_brick(
                    band.values, band.around, brick, band.level, scratch.padded_quads, start >> 2
                )
                _list_edges(rows, brick, scratch.edges, task * _LIST_SIZE)
            key = keys[brick]
            cell_size = placement[3]
            first_centre = [
                placement[axis] + cell_size * (qd.f64(coordinate(key, axis) * BRICK) + 0.5)
                for axis in qd.static(range(3))
            ]

            # Three short loops let the CPU work on several vertices at once. Between them,
            # `normals` holds each vertex's offset along its edge, and then its gradient.
            for vertex in range(first, end):
                if qd.static(not on_gpu()):
                    edge = scratch.edges[task * _LIST_SIZE + vertex - first]
                voxel = _edge_start(edge)
                offset = _crossing(band, scratch, start, brick, edge)
                write_vec(normals, vertex, offset)
                for axis in qd.static(range(3)):
                    position = first_centre[axis] + cell_size * qd.f64(voxel[axis] + offset[axis])
                    positions[((3 * vertex) & LOW_BITS) + axis] = position
            for vertex in range(first, end):
                if qd.static(not on_gpu()):
                    edge = scratch.edges[task * _LIST_SIZE + vertex - first]
                offset = read_vec(normals, vertex)
                gradient = _gradient(band, scratch, start, brick, _edge_start(edge), offset)
                write_vec(normals, vertex, gradient)
            vertex = first
            while vertex < end:  # LLVM would turn a counted loop into slow gathers
                write_vec(normals, vertex, normal_from_gradient(read_vec(normals, vertex)))
                vertex = (vertex + 1) & LOW_BITS


def place_vertices(
    band: NarrowBand, crossings: Crossings, placement: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the vertices' (V, 3) float64 positions in the world, and their outward normals."""
    positions = placement.new_empty((crossings.vertex_count, 3))
    normals = torch.empty_like(positions, dtype=torch.float32)
    batches = math.ceil(len(band.bricks) / _BATCH)
    padded = normals.new_empty(batches * PADDED_VOXELS)
    scratch = _Scratch(
        batches,
        padded,
        padded_quads=padded.view(-1, 4),
        edges=crossings.rows.new_empty(batches * _LIST_SIZE),
        unit_vectors=constant((1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0), placement.device),
    )
    _place_vertices(
        band.voxels,
        band.bricks.keys,
        crossings.rows,
        crossings.first_vertex,
        scratch,
        placement,
        positions.view(-1),
        normals,
    )
    return positions, normals
