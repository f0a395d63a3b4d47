"""Marching cubes over a volume's narrow band.

A row of eight voxels along z owns the three edges that start from each of them, and keeps a bit for
each one that the surface crosses. A vertex's index is its row's first plus the bits below its own,
so vertices are shared with no search and no welding.
"""

from dataclasses import dataclass
from typing import Any

import torch

from volfluid.core.maths.inline import load_vec, lowest_bit, without_lowest
from volfluid.core.maths.lanes import part_of, set_part
from volfluid.core.mesh import Mesh
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Doubles,
    Floats,
    Ints,
    IntVec,
    Longs,
    Quads,
    Static,
    Vec,
    Vectors,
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
from volfluid.core.transfer import constant
from volfluid.meshing.cases import ROW, case_table
from volfluid.volume.brick_keys import coordinate
from volfluid.volume.bricks import BRICK
from volfluid.volume.narrow_band import BandVoxels, inside_corners
from volfluid.volume.padding import (
    FIRST_VOXEL,
    PADDED_VOXELS,
    X_STRIDE,
    Y_STRIDE,
    read_voxel,
    write_padded_brick,
)
from volfluid.volume.sampling import cubic_bspline, normal_from_gradient
from volfluid.volume.sparse_grid import SparseGrid
from volfluid.volume.volume import Volume, narrow_band_of

_OFF_CORNER = 2e-3  # keeps vertices apart where a voxel equals the level
_RUN = 16  # bricks that are padded in turn in one place, which then stays in the cache
# What is kept for each row: its edges, its first vertex and triangle in the brick, and its signs.
_EDGES, _FIRST, _FACES, _LOW, _HIGH, _KEPT = range(6)
_LISTED = 3 * BRICK**3 + 16


@dataclass
class _Scratch:
    """Room for a padded brick of each run and a list of its edges, which only the CPU uses."""

    runs: int
    floats: Floats
    quads: Quads  # the same memory
    edges: Ints
    ways: Floats  # the unit vectors. A `select` of them would become a branch


@func
def _crossed_cells(low: int, high: int) -> int:
    """Return a bit for each of a row's cells, from two rows' signs at low x and two at high x."""
    some, every = low | high, low & high
    some, every = some | some >> 9, every & every >> 9
    return (some | some >> 1) & ~(every & every >> 1) & 255


@func
def _case(low: int, high: int, k: int) -> int:
    return (low >> k & 3) | (low >> k + 7 & 12) | (high >> k & 3) << 4 | (high >> k + 7 & 12) << 4


@func
def _faces_in(table: Ints, low: int, high: int, cells: int) -> int:
    faces, left = 0, cells
    while left != 0:
        faces += table[_case(low, high, lowest_bit(left)) * ROW]
        left = without_lowest(left)
    return faces


@kernel
def _count(band: BandVoxels, table: Ints, bricks: int, rows: Ints, counts: Ints) -> None:
    """Fill in the `rows`. `counts` gets 0, each brick's vertices, 0, and each one's triangles."""
    schedule(Cost.LIGHT)
    for task in range(tasks(bricks * BRICK, BRICK)):
        plane, first, end = span(task, BRICK)
        brick, i = plane >> 3, plane & 7
        here, next_x = (
            inside_corners(band, brick, i, first),
            inside_corners(band, brick, i + 1, first),
        )
        for j in range(first, end):
            next_y = inside_corners(band, brick, i, j + 1)
            across = inside_corners(band, brick, i + 1, j + 1)
            edges = (here ^ next_x) & 255 | ((here ^ next_y) & 255) << 8
            edges |= ((here ^ here >> 1) & 255) << 16
            low, high = here | next_y << 9, next_x | across << 9
            at = (_KEPT * (plane * 8 + j)) & LOW_BITS
            rows[at + _EDGES], rows[at + _LOW], rows[at + _HIGH] = edges, low, high
            rows[at + _FACES] = _faces_in(table, low, high, _crossed_cells(low, high))
            here, next_x = next_y, across
    counts[0], counts[bricks + 1] = 0, 0
    schedule(Cost.MEDIUM)
    for brick in range(bricks):
        made, faces = 0, 0
        for row in range(BRICK**2):
            at = (_KEPT * (brick * 64 + row)) & LOW_BITS
            own = rows[at + _FACES]
            rows[at + _FIRST], rows[at + _FACES] = made, faces
            made, faces = made + int(qd.math.popcnt(rows[at + _EDGES])), faces + own
        counts[1 + brick], counts[bricks + 2 + brick] = made, faces


@func
def _last_up_to(values: Ints, start: int, stride: int, count: int, value: int) -> int:
    """Return which of `count` rising values is the last that is not above `value`."""
    first, left = 0, count
    while left > 1:
        half = left >> 1
        first += qd.select(values[start + stride * (first + half)] <= value, half, 0)
        left -= half
    return first


@func
def _value(band: BandVoxels, scratch: _Scratch, start: int, brick: int, index: IntVec) -> float:
    """Return a voxel less the level, from the brick that is padded at `start` on the CPU."""
    found = 0.0
    if qd.static(on_gpu()):
        found = read_voxel(band.values, band.around, brick, index) - band.level
    else:
        found = scratch.floats[
            start + FIRST_VOXEL + index.x * X_STRIDE + index.y * Y_STRIDE + index.z
        ]
    return found


@func
def _gradient(
    band: BandVoxels, scratch: _Scratch, start: int, brick: int, voxel: IntVec, shift: Vec
) -> Vec:
    """Return the gradient of `outward_normal`'s spline, a `shift` along one axis from a voxel.

    Either x or y has no shift, and so only three weights, which are constant. That axis is b.
    """
    is_y = int(shift.y > 0.0)
    a, b = ivec(1 - is_y, is_y, 0), ivec(is_y, 1 - is_y, 0)
    step_a = (X_STRIDE + is_y * (Y_STRIDE - X_STRIDE)) & 255
    step_b = (X_STRIDE + Y_STRIDE - step_a) & 255
    at = start + FIRST_VOXEL + (voxel.x - 1) * X_STRIDE + (voxel.y - 1) * Y_STRIDE + voxel.z - 1
    at &= LOW_BITS
    weights, slopes = cubic_bspline(qd.Vector([shift.x + shift.y, shift.z, 0.0, 0.0]))
    z, dz = qd.Vector([one.y for one in weights]), qd.Vector([one.y for one in slopes])
    along_a, along_b, level = 0.0 * z, 0.0 * z, 0.0 * z
    for i in qd.static(range(4)):
        lines = qd.Matrix.zero(qd.f32, 3, 4)
        for j, k in qd.static(qd.ndrange(3, 4)):
            if qd.static(on_gpu()):
                index = voxel + (i - 1) * a + (j - 1) * b + ivec(0, 0, k - 1)
                lines[j, k] = _value(band, scratch, start, brick, index)
            else:
                lines[j, k] = scratch.floats[at + i * step_a + j * step_b + k]
        low, middle, high = [
            qd.Vector([lines[j, k] for k in qd.static(range(4))]) for j in qd.static(range(3))
        ]
        mean = low + high + 4.0 * middle
        along_a, along_b = along_a + slopes[i].x * mean, along_b + weights[i].x * (high - low)
        level += weights[i].x * mean
    swap = float(is_y) * (along_b - along_a)
    sums = (along_a + swap) * z, (along_b - swap) * z, level * dz
    parts = [qd.Vector([sums[k % 3][m] for k in qd.static(range(4))]) for m in qd.static(range(4))]
    return (parts[0] + parts[1] + parts[2] + parts[3]).xyz


@func
def _list_edges(rows: Ints, brick: int, out: Ints, start: int) -> None:
    """Write 32 x the row + the bit, for each of a brick's crossed edges."""
    for row in range(BRICK**2):
        kept = (_KEPT * (brick * 64 + row)) & LOW_BITS
        edges, at = rows[kept + _EDGES], start + rows[kept + _FIRST]
        while True:  # four at a time saves branches; extras are overwritten
            for k in qd.static(range(4)):
                out[(at & LOW_BITS) + k], edges = (
                    32 * row + lowest_bit(edges),
                    without_lowest(edges),
                )
            at += 4
            if edges == 0:
                break


@kernel
@simd
def _vertices(
    band: BandVoxels,
    keys: Longs,
    rows: Ints,
    first: Ints,
    scratch: _Scratch,
    grid: Doubles,
    out: Doubles,
    normals: Vectors,
) -> None:
    """On the CPU a task pads a run of bricks in turn. On a GPU it looks up its one vertex."""
    count = normals.shape[0] if qd.static(on_gpu()) else scratch.runs
    schedule(Cost.ROW)
    for task in range(count):
        start, low, high = task * PADDED_VOXELS, task * _RUN, (task + 1) * _RUN
        if qd.static(on_gpu()):
            low = _last_up_to(first, 0, 1, keys.shape[0], task)
            high = low + 1
        for brick in range(low, qd.min(high, keys.shape[0])):
            edge, begin, end = 0, first[brick], first[brick + 1]
            if qd.static(on_gpu()):
                row = _last_up_to(rows, _KEPT * brick * 64 + _FIRST, _KEPT, 64, task - begin)
                edges = rows[_KEPT * (brick * 64 + row) + _EDGES]
                for _ in range(task - begin - rows[_KEPT * (brick * 64 + row) + _FIRST]):
                    edges = without_lowest(edges)
                edge, begin, end = 32 * row + lowest_bit(edges), task, task + 1
            else:
                write_padded_brick(
                    band.values, band.around, brick, band.level, scratch.quads, start >> 2
                )
                _list_edges(rows, brick, scratch.edges, task * _LISTED)
            key, cell = keys[brick], grid[3]
            corner = [
                grid[k] + cell * (qd.f64(coordinate(key, k) * BRICK) + 0.5)
                for k in qd.static(range(3))
            ]
            # Three short loops let the CPU work on several vertices at once.
            for vertex in range(begin, end):
                if qd.static(not on_gpu()):
                    edge = scratch.edges[task * _LISTED + vertex - begin]
                voxel, axis = ivec(edge >> 8, edge >> 5 & 7, edge & 7), 1 << (edge >> 3 & 3)
                here = _value(band, scratch, start, brick, voxel)
                there = _value(
                    band, scratch, start, brick, voxel + ivec(axis & 1, axis >> 1 & 1, axis >> 2)
                )
                t = qd.math.clamp(here / (here - there), _OFF_CORNER, 1.0 - _OFF_CORNER)
                shift = t * load_vec(scratch.ways, 3 * (edge >> 3 & 3))
                set_part(normals, vertex, shift)
                for k in qd.static(range(3)):
                    out[((3 * vertex) & LOW_BITS) + k] = corner[k] + cell * qd.f64(
                        voxel[k] + shift[k]
                    )
            for vertex in range(begin, end):
                if qd.static(not on_gpu()):
                    edge = scratch.edges[task * _LISTED + vertex - begin]
                voxel, shift = ivec(edge >> 8, edge >> 5 & 7, edge & 7), part_of(normals, vertex)
                set_part(normals, vertex, _gradient(band, scratch, start, brick, voxel, shift))
            vertex = begin
            while vertex < end:
                set_part(normals, vertex, normal_from_gradient(part_of(normals, vertex)))
                vertex = (vertex + 1) & LOW_BITS


@func
def _owners(
    rows: Ints, around: Ints, first: Ints, brick: int, row: int, up: Static, edges: Any, base: Any
) -> tuple[Any, Any]:
    """Look up all corners of a row's cells, or else the four that lie a brick further `up` z."""
    found_edges, found_base = edges, base
    for i, j in qd.static(qd.ndrange(2, 2)):
        x, y = (row >> 3) + i, (row & 7) + j
        slot = around[27 * brick + 13 + 9 * (x >> 3) + 3 * (y >> 3) + up]
        owner = (_KEPT * (slot * 64 + (x & 7) * 8 + (y & 7))) & LOW_BITS
        for corner in qd.static(range(4 * i + 2 * j + up, 4 * i + 2 * j + 2)):
            found_edges[corner] = rows[owner + _EDGES]
            found_base[corner] = first[slot] + rows[owner + _FIRST]
    return found_edges, found_base


@kernel
def _triangles(
    table: Ints, rows: Ints, around: Ints, bricks: int, first_vertex: Ints, first: Ints, out: Ints
) -> None:
    """Write each crossed cell's triangles from the case `table` (Lorensen and Cline, 1987).

    `out` is (F, 3) vertex indices. `first_vertex` and `first` say where each brick's vertices and
    triangles start.
    """
    schedule(Cost.HEAVY)
    for task in range(tasks(bricks, BRICK**3)):
        brick, first_cell, end_cell = span(task, BRICK**3)
        # For each corner of a cell: the edges and the first vertex of the row that owns it.
        edges, base = qd.Vector.zero(qd.i32, 8), qd.Vector.zero(qd.i32, 8)
        for row in range(first_cell >> 3, (end_cell + 7) >> 3):
            at = (_KEPT * (brick * 64 + row)) & LOW_BITS
            low, high = rows[at + _LOW], rows[at + _HIGH]
            cells, written = _crossed_cells(low, high), 3 * (first[brick] + rows[at + _FACES])
            if qd.static(on_gpu()):
                own = cells & 1 << (first_cell & 7)
                written += 3 * _faces_in(table, low, high, cells & qd.max(own - 1, 0))
                cells = own
            if cells != 0:
                edges, base = _owners(rows, around, first_vertex, brick, row, 0, edges, base)
            while cells != 0:
                k, cells = lowest_bit(cells), without_lowest(cells)
                if k == BRICK - 1:
                    edges, base = _owners(rows, around, first_vertex, brick, row, 1, edges, base)
                entry = _case(low, high, k) * ROW
                end = entry + 3 * table[entry]
                while entry < end:
                    for n in qd.static(range(3)):
                        edge = table[entry + 1 + n]
                        below = (1 << (edge & 24) + ((k + (edge & 1)) & 7)) - 1
                        index = base[edge & 7] + int(qd.math.popcnt(edges[edge & 7] & below))
                        out[(written & LOW_BITS) + n] = index
                    entry, written = (entry + 3) & LOW_BITS, written + 3


def marching_cubes(volume: Volume | SparseGrid) -> Mesh:
    """Return the closed surface of `volume`, wound outward, with smooth normals."""
    bricks, band, grid = narrow_band_of(volume)
    if len(bricks) == 0:
        nothing = grid.new_empty((0, 3))
        return Mesh(nothing, nothing.int(), nothing.float())
    table, count = case_table(grid.device), len(bricks)
    rows, counts = table.new_empty((count + 1) * BRICK**2 * _KEPT), table.new_empty((2, count + 1))
    _count(band, table, count, rows, counts.view(-1))
    first_vertex, first_triangle = counts.cumsum_(1)
    vertex_count, triangle_count = counts[:, -1].tolist()

    vertices = grid.new_empty((vertex_count, 3))
    normals, runs = torch.empty_like(vertices, dtype=torch.float32), -(-count // _RUN)
    padded = normals.new_empty(runs * PADDED_VOXELS)
    ways = constant((1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0), grid.device)
    scratch = _Scratch(runs, padded, padded.view(-1, 4), table.new_empty(runs * _LISTED), ways)
    _vertices(band, bricks.keys, rows, first_vertex, scratch, grid, vertices.view(-1), normals)
    faces, around = table.new_empty((triangle_count, 3)), bricks.neighbours.view(-1)
    _triangles(table, rows, around, count, first_vertex, first_triangle, faces.view(-1))
    return Mesh(vertices, faces, normals)
