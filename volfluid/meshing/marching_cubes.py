"""Marching cubes over a volume's shell.

The unit of work is a row of eight voxels along z. A row owns the three edges that start from each
of its voxels and keeps a bit for each one that the surface crosses. A vertex's index is its row's
first plus the bits below its own, and vertices are shared with no search and no welding.
"""

from volfluid.core.mesh import Mesh
from volfluid.core.runtime import LOW_BITS, Floats, Ints, IntVectors, Vectors, func, kernel, qd, vec
from volfluid.core.tensors import starts
from volfluid.meshing.cases import ROW, case_table
from volfluid.volume.bricks import BRICK
from volfluid.volume.sampling import BRICK_FLOATS, FIRST_VOXEL, X_STEP, Y_STEP, outward_normal
from volfluid.volume.volume import Volume, shell_of

_OFF_CORNER = 2e-3  # keeps vertices apart where a voxel equals the level


@func
def _row_start(row: int) -> int:
    return (
        (row >> 6) * BRICK_FLOATS + FIRST_VOXEL + (row >> 3 & 7) * X_STEP + (row & 7) * Y_STEP
    ) & LOW_BITS


@func
def _signs(values: Floats, at: int) -> int:
    """Return a bit for each of the nine voxels along z from `at` that is inside."""
    bits = 0
    for k in qd.static(range(BRICK + 1)):
        bits |= int(values[(at & LOW_BITS) + k] > 0.0) << k
    return bits


@func
def _case(low: int, high: int, k: int) -> int:
    """Return the case of cell k, from two rows' signs at low x and two at high x."""
    return (low >> k & 3) | (low >> k + 7 & 12) | (high >> k & 3) << 4 | (high >> k + 7 & 12) << 4


@kernel
def _count(values: Floats, table: Ints, rows: IntVectors, vertices: Ints, triangles: Ints) -> None:
    qd.loop_config(block_dim=1024)
    for row in range(rows.shape[0]):
        at = _row_start(row)
        here, next_y = _signs(values, at), _signs(values, at + Y_STEP)
        next_x, across = _signs(values, at + X_STEP), _signs(values, at + X_STEP + Y_STEP)
        edges = (
            (here ^ next_x) & 255 | ((here ^ next_y) & 255) << 8 | ((here ^ here >> 1) & 255) << 16
        )
        low, high, count = here | next_y << 9, next_x | across << 9, 0
        if (low | high) != 0 and (low & high) != (1 << 18) - 1:
            for k in qd.static(range(BRICK)):
                count += table[_case(low, high, k) * ROW]
        rows[row] = qd.Vector([edges, low, high])
        vertices[row], triangles[row] = qd.math.popcnt(edges), count


@kernel
def _vertices(
    values: Floats, rows: IntVectors, first: Ints, out: Vectors, normals: Vectors
) -> None:
    qd.loop_config(block_dim=1024)
    for row in range(rows.shape[0]):
        edges = rows[row].x
        for vertex in range(first[row], first[row + 1]):
            bit = qd.math.popcnt((edges - 1) & ~edges)
            edges &= edges - 1
            way = qd.Vector([int(bit < 8), int(bit >> 3 == 1), int(bit >= 16)])
            at = _row_start(row) + (bit & 7)
            here, there = values[at], values[at + way.x * X_STEP + way.y * Y_STEP + way.z]
            t = qd.math.clamp(here / (here - there), _OFF_CORNER, 1.0 - _OFF_CORNER)
            p = vec(row >> 3 & 7, row & 7, bit & 7) + t * way
            out[vertex] = p
            normals[vertex] = outward_normal(values, (row >> 6) * BRICK_FLOATS, p)


@kernel
def _triangles(
    table: Ints, rows: IntVectors, ahead: Ints, first_vertex: Ints, first: Ints, out: Ints
) -> None:
    qd.loop_config(block_dim=1024)
    for row in range(rows.shape[0]):
        written = 3 * first[row]
        if first[row + 1] > first[row]:
            for k in range(BRICK):
                case = _case(rows[row].y, rows[row].z, k) * ROW
                for entry in range(3 * table[case]):
                    edge = table[case + 1 + entry]
                    corner = edge * 11 >> 5  # edge // 3
                    x, y, z = (
                        (row >> 3 & 7) + (corner >> 2),
                        (row & 7) + (corner >> 1 & 1),
                        k + (corner & 1),
                    )
                    brick = ahead[(row >> 6) * 8 + (x >> 3) * 4 + (y >> 3) * 2 + (z >> 3)]
                    owner = brick * 64 + (x & 7) * 8 + (y & 7)
                    below = (1 << (edge - 3 * corner) * 8 + (z & 7)) - 1
                    out[written] = first_vertex[owner] + qd.math.popcnt(rows[owner].x & below)
                    written += 1


def marching_cubes(volume: Volume) -> Mesh:
    """Return the closed surface of `volume`, wound outward, with smooth normals."""
    (bricks, values), first_centre = shell_of(volume)
    if len(bricks) == 0:
        nothing = values.new_zeros((0, 3))
        return Mesh(nothing.double(), nothing.int(), nothing)
    values, table = values.view(-1), case_table().to(values.device)
    rows = table.new_empty((len(bricks) * BRICK**2, 3))
    counts = table.new_empty((2, len(rows)))
    _count(values, table, rows, counts[0], counts[1])
    first_vertex, first_triangle = starts(counts[0]), starts(counts[1])

    own, normals = values.new_empty((2, int(first_vertex[-1]), 3))
    _vertices(values, rows, first_vertex, own, normals)
    faces = table.new_empty((int(first_triangle[-1]), 3))
    ahead = bricks.neighbours[:, 1:, 1:, 1:].int().reshape(-1)
    _triangles(table, rows, ahead, first_vertex, first_triangle, faces.view(-1))

    # Bricks' corners are added in float64, so that a far droplet keeps its shape.
    corners = first_centre + bricks.coords.double() * (BRICK * volume.cell_size)
    per_brick = first_vertex[:: BRICK**2].diff()
    vertices = corners.repeat_interleave(per_brick, 0, output_size=len(own))
    return Mesh(vertices.add_(own, alpha=volume.cell_size), faces, normals)
