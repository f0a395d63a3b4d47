"""The first pass of marching cubes: find the crossed edges, and count vertices and triangles.

It works on bits, a row of eight cells along z at a time. The row (i, j) of a brick owns the three
edges that start at each of its voxels, and keeps an *edge mask* with the bit 8 x axis + k for each
one that the surface crosses. A vertex's index is its row's first plus the number of bits below its
own, so neighbouring cells share vertices with no search and no welding.

A row's corners are kept as two *corner masks*, at its low x and at its high x. Each has nine bits
along z at the low y, and then nine at the high y, which are set where the corner is inside.
"""

from typing import NamedTuple

from torch import Tensor

from volfluid.core.maths.inline import clear_lowest_bit, lowest_bit
from volfluid.core.runtime import LOW_BITS, Cost, Ints, func, kernel, qd, schedule, span, tasks
from volfluid.meshing.cases import CASE_SIZE, case_table
from volfluid.volume.bricks import BRICK, BRICK_ROWS
from volfluid.volume.narrow_band import ROW_MASK, BandVoxels, NarrowBand, inside_corners

# The fields of a row's record.
EDGE_MASK = 0
FIRST_VERTEX = 1  # counted from the brick's first
FIRST_TRIANGLE = 2  # likewise
LOW_CORNERS = 3
HIGH_CORNERS = 4
RECORD_SIZE = 5

_HIGH_Y = BRICK + 1  # the first bit of a corner mask's second half


class Crossings(NamedTuple):
    """Where the surface crosses the B bricks of a narrow band."""

    # A record for each of the bricks' rows. It has room for one brick more, which the slot of an
    # absent neighbour points at, and whose records are read but never used.
    rows: Tensor
    first_vertex: Tensor  # (B + 1,) of each brick
    first_triangle: Tensor  # (B + 1,)
    vertex_count: int
    triangle_count: int


@func
def record_of(brick: int, row: int) -> int:
    """Return where the record of the row 8 i + j starts."""
    return (RECORD_SIZE * (brick * BRICK_ROWS + row)) & LOW_BITS


@func
def crossed_cells(low_corners: int, high_corners: int) -> int:
    """Return a bit for each cell of a row that has some corners inside, but not all."""
    any_along_x = low_corners | high_corners
    all_along_x = low_corners & high_corners
    any_in_face = any_along_x | (any_along_x >> _HIGH_Y)
    all_in_face = all_along_x & (all_along_x >> _HIGH_Y)
    any_in_cell = any_in_face | (any_in_face >> 1)
    all_in_cell = all_in_face & (all_in_face >> 1)
    return any_in_cell & ~all_in_cell & ROW_MASK


@func
def case_start(low_corners: int, high_corners: int, k: int) -> int:
    """Return where the case of a row's cell `k` starts in the case table."""
    low_face = ((low_corners >> k) & 0b0011) | ((low_corners >> (k + _HIGH_Y - 2)) & 0b1100)
    high_face = ((high_corners >> k) & 0b0011) | ((high_corners >> (k + _HIGH_Y - 2)) & 0b1100)
    return (low_face | (high_face << 4)) * CASE_SIZE


@func
def count_triangles(cases: Ints, low_corners: int, high_corners: int, cells: int) -> int:
    """Return the number of triangles in those of a row's cells that have a bit in `cells`."""
    triangles = 0
    remaining = cells
    while remaining != 0:
        triangles += cases[case_start(low_corners, high_corners, lowest_bit(remaining))]
        remaining = clear_lowest_bit(remaining)
    return triangles


@kernel
def _classify_rows(band: BandVoxels, cases: Ints, bricks: int, rows: Ints, counts: Ints) -> None:
    """Write the `rows`' records. `counts` gets 0, each brick's vertices, 0, and its triangles."""
    schedule(Cost.LIGHT)
    for task in range(tasks(bricks * BRICK, BRICK)):
        plane, first_j, end_j = span(task, BRICK)
        brick = plane >> 3
        i = plane & 7
        # The four lines of corners along a row. Two of them serve the next row too.
        here = inside_corners(band, brick, i, first_j)
        next_x = inside_corners(band, brick, i + 1, first_j)
        for j in range(first_j, end_j):
            next_y = inside_corners(band, brick, i, j + 1)
            next_xy = inside_corners(band, brick, i + 1, j + 1)
            along_x = (here ^ next_x) & ROW_MASK
            along_y = (here ^ next_y) & ROW_MASK
            along_z = (here ^ (here >> 1)) & ROW_MASK
            low_corners = here | (next_y << _HIGH_Y)
            high_corners = next_x | (next_xy << _HIGH_Y)
            cells = crossed_cells(low_corners, high_corners)

            record = record_of(brick, i * BRICK + j)
            rows[record + EDGE_MASK] = along_x | (along_y << BRICK) | (along_z << (2 * BRICK))
            rows[record + LOW_CORNERS] = low_corners
            rows[record + HIGH_CORNERS] = high_corners
            # For now it is the row's own count.
            rows[record + FIRST_TRIANGLE] = count_triangles(cases, low_corners, high_corners, cells)
            here = next_y
            next_x = next_xy

    counts[0] = 0
    counts[bricks + 1] = 0
    schedule(Cost.MEDIUM)
    for brick in range(bricks):
        vertices = 0
        triangles = 0
        for row in range(BRICK_ROWS):
            record = record_of(brick, row)
            row_triangles = rows[record + FIRST_TRIANGLE]
            rows[record + FIRST_VERTEX] = vertices
            rows[record + FIRST_TRIANGLE] = triangles
            vertices += int(qd.math.popcnt(rows[record + EDGE_MASK]))
            triangles += row_triangles
        counts[1 + brick] = vertices
        counts[bricks + 2 + brick] = triangles


def find_crossings(band: NarrowBand) -> Crossings:
    """Classify the cells of a band that has one brick or more. It reads the totals back once."""
    bricks = len(band.bricks)
    cases = case_table(band.bricks.keys.device)
    rows = cases.new_empty((bricks + 1) * BRICK_ROWS * RECORD_SIZE)
    counts = cases.new_empty((2, bricks + 1))
    _classify_rows(band.voxels, cases, bricks, rows, counts.view(-1))

    first_vertex, first_triangle = counts.cumsum_(1)
    vertex_count, triangle_count = counts[:, -1].tolist()
    return Crossings(rows, first_vertex, first_triangle, vertex_count, triangle_count)
