"""Marching cubes over a volume's shell.

A row of eight voxels along z owns the three edges that start from each of them, and keeps a bit for
each one that the surface crosses. A vertex's index is its row's first plus the bits below its own,
so vertices are shared with no search and no welding.
"""

import torch

from volfluid.core.inline import lowest_bit, without_lowest
from volfluid.core.mesh import Mesh
from volfluid.core.runtime import LOW_BITS, Doubles, Floats, Ints, Vectors, func, kernel, qd, vec
from volfluid.core.tensors import starts
from volfluid.meshing.cases import ROW, case_table
from volfluid.volume.bricks import BRICK
from volfluid.volume.padding import pad_brick
from volfluid.volume.sampling import APRON, BRICK_FLOATS, FIRST_VOXEL, X_STEP, Y_STEP, edge_normal
from volfluid.volume.shell import Shell, row_signs
from volfluid.volume.volume import Volume, shell_of

_OFF_CORNER = 2e-3  # keeps vertices apart where a voxel equals the level
_RUN = 16  # bricks that are padded in turn in one place, which then stays in the cache
# What is kept for each row: its edges, its first vertex in the brick, and its cells' signs.
_EDGES, _FIRST, _LOW, _HIGH, _KEPT = range(5)


@func
def _crossed_cells(low: int, high: int) -> int:
    """Return a bit for each of a row's cells, from two rows' signs at low x and two at high x."""
    some, every = low | high, low & high
    some, every = some | some >> 9, every & every >> 9
    return (some | some >> 1) & ~(every & every >> 1) & 255


@func
def _case(low: int, high: int, k: int) -> int:
    return (low >> k & 3) | (low >> k + 7 & 12) | (high >> k & 3) << 4 | (high >> k + 7 & 12) << 4


@kernel
def _count(shell: Shell, table: Ints, rows: Ints, vertices: Ints, triangles: Ints) -> None:
    qd.loop_config(block_dim=128)
    for brick in range(vertices.shape[0]):
        made, faces = 0, 0
        for i in range(BRICK):
            here, next_x = row_signs(shell, brick, i, 0), row_signs(shell, brick, i + 1, 0)
            for j in range(BRICK):
                next_y = row_signs(shell, brick, i, j + 1)
                across = row_signs(shell, brick, i + 1, j + 1)
                edges = (here ^ next_x) & 255 | ((here ^ next_y) & 255) << 8
                edges |= ((here ^ here >> 1) & 255) << 16
                low, high = here | next_y << 9, next_x | across << 9
                at = (_KEPT * (brick * 64 + i * 8 + j)) & LOW_BITS
                rows[at + _EDGES], rows[at + _FIRST] = edges, made
                rows[at + _LOW], rows[at + _HIGH] = low, high
                made += int(qd.math.popcnt(edges))
                cells, here, next_x = _crossed_cells(low, high), next_y, across
                while cells != 0:
                    faces += table[_case(low, high, lowest_bit(cells)) * ROW]
                    cells = without_lowest(cells)
        vertices[brick], triangles[brick] = made, faces


@kernel
def _vertices(
    shell: Shell,
    rows: Ints,
    first: Ints,
    runs: int,
    padded: Floats,
    corners: Doubles,
    out: Doubles,
    normals: Vectors,
) -> None:
    """`corners` ends with a voxel's edge. It is float64, so that a far droplet keeps its shape."""
    qd.loop_config(block_dim=4)
    for run in range(runs):
        start, cell = run * BRICK_FLOATS, corners[corners.shape[0] - 1]
        for brick in range(run * _RUN, qd.min((run + 1) * _RUN, first.shape[0] - 1)):
            pad_brick(shell.values, shell.around, brick, APRON, shell.level, padded, start)
            row, edges = -1, 0
            for vertex in range(first[brick], first[brick + 1]):
                while edges == 0:
                    row += 1
                    edges = rows[_KEPT * (brick * 64 + row) + _EDGES]
                bit = lowest_bit(edges)
                edges = without_lowest(edges)
                at = start + FIRST_VOXEL + (row >> 3) * X_STEP + (row & 7) * Y_STEP + (bit & 7)
                way = qd.Vector([int(bit < 8), int(bit >> 3 == 1), int(bit >= 16)])
                here, there = padded[at], padded[at + way.x * X_STEP + way.y * Y_STEP + way.z]
                t = qd.math.clamp(here / (here - there), _OFF_CORNER, 1.0 - _OFF_CORNER)
                normals[vertex] = edge_normal(padded, at, way, t)
                p = vec(row >> 3, row & 7, bit & 7) + t * way
                for k in qd.static(range(3)):
                    place = corners[3 * brick + k] + cell * qd.f64(p[k])
                    out[((3 * vertex) & LOW_BITS) + k] = place


@kernel
def _triangles(
    table: Ints, rows: Ints, around: Ints, first_vertex: Ints, first: Ints, out: Ints
) -> None:
    qd.loop_config(block_dim=64)
    for brick in range(first.shape[0] - 1):
        written = 3 * first[brick]
        # For each corner of a cell: the edges and the first vertex of the row that owns it.
        edges, base = qd.Vector.zero(qd.i32, 8), qd.Vector.zero(qd.i32, 8)
        for row in range(BRICK**2):
            at = (_KEPT * (brick * 64 + row)) & LOW_BITS
            low, high = rows[at + _LOW], rows[at + _HIGH]
            cells = _crossed_cells(low, high)
            while cells != 0:
                k = lowest_bit(cells)
                cells = without_lowest(cells)
                for i, j, up in qd.static(qd.ndrange(2, 2, 2)):
                    x, y, z = (row >> 3) + i, (row & 7) + j, k + up
                    slot = around[27 * brick + 13 + 9 * (x >> 3) + 3 * (y >> 3) + (z >> 3)]
                    owner = (_KEPT * (slot * 64 + (x & 7) * 8 + (y & 7))) & LOW_BITS
                    edges[4 * i + 2 * j + up] = rows[owner + _EDGES]
                    base[4 * i + 2 * j + up] = first_vertex[slot] + rows[owner + _FIRST]
                entry = _case(low, high, k) * ROW
                end = entry + 3 * table[entry]
                while entry < end:
                    for n in qd.static(range(3)):
                        edge = table[entry + 1 + n]
                        below = (1 << (edge & 24) + ((k + (edge & 1)) & 7)) - 1
                        index = base[edge & 7] + int(qd.math.popcnt(edges[edge & 7] & below))
                        out[(written & LOW_BITS) + n] = index
                    entry, written = (entry + 3) & LOW_BITS, written + 3


def marching_cubes(volume: Volume) -> Mesh:
    """Return the closed surface of `volume`, wound outward, with smooth normals."""
    bricks, shell, corners = shell_of(volume)
    if len(bricks) == 0:
        return Mesh(corners, corners.int(), corners.float())
    table, count = case_table().to(corners.device), len(bricks)
    rows, counts = table.new_empty((count + 1) * BRICK**2 * _KEPT), table.new_empty((2, count))
    _count(shell, table, rows, counts[0], counts[1])
    first_vertex, first_triangle = starts(counts[0]), starts(counts[1])

    vertices = corners.new_empty((int(first_vertex[-1]), 3))
    normals, runs = torch.empty_like(vertices, dtype=torch.float32), -(-count // _RUN)
    padded = normals.new_empty(runs * BRICK_FLOATS)
    places = torch.cat([corners.view(-1), corners.new_tensor([volume.cell_size])])
    _vertices(shell, rows, first_vertex, runs, padded, places, vertices.view(-1), normals)
    faces = table.new_empty((int(first_triangle[-1]), 3))
    around = bricks.neighbours.view(-1)
    _triangles(table, rows, around, first_vertex, first_triangle, faces.view(-1))
    return Mesh(vertices, faces, normals)
