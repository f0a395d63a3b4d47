"""The third pass of marching cubes: each crossed cell's triangles, as indices of vertices."""

from typing import Any

from torch import Tensor

from volfluid.core.maths.inline import clear_lowest_bit, lowest_bit
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Ints,
    Static,
    func,
    kernel,
    on_gpu,
    qd,
    schedule,
    span,
    tasks,
)
from volfluid.meshing.cases import case_table
from volfluid.meshing.crossings import (
    EDGE_MASK,
    FIRST_TRIANGLE,
    FIRST_VERTEX,
    HIGH_CORNERS,
    LOW_CORNERS,
    Crossings,
    case_start,
    count_triangles,
    crossed_cells,
    record_of,
)
from volfluid.volume.bricks import BRICK, BRICK_VOXELS, neighbour_index
from volfluid.volume.narrow_band import NarrowBand


@func
def _look_up_owners(
    rows: Ints,
    around: Ints,
    first_vertex: Ints,
    brick: int,
    row: int,
    dz: Static,
    masks: Any,
    firsts: Any,
) -> tuple[Any, Any]:
    """Return the edge mask and the first vertex of the row that owns each corner of a cell.

    With a `dz` of 0 they hold for the first seven cells of a row. The last cell's four high corners
    lie in the next brick along z. A `dz` of 1 replaces just those in `masks` and `firsts`.
    """
    new_masks = masks
    new_firsts = firsts
    for di, dj in qd.static(qd.ndrange(2, 2)):
        i = (row >> 3) + di
        j = (row & 7) + dj
        slot = around[neighbour_index(brick, i >> 3, j >> 3, dz)]
        record = record_of(slot, (i & 7) * BRICK + (j & 7))
        for corner in qd.static(range(4 * di + 2 * dj + dz, 4 * di + 2 * dj + 2)):
            new_masks[corner] = rows[record + EDGE_MASK]
            new_firsts[corner] = first_vertex[slot] + rows[record + FIRST_VERTEX]
    return new_masks, new_firsts


@kernel
def _connect(
    cases: Ints,
    rows: Ints,
    around: Ints,
    bricks: int,
    first_vertex: Ints,
    first_triangle: Ints,
    out: Ints,
) -> None:
    """Write the (F, 3) triangles. A task takes a brick on the CPU, and one cell on a GPU."""
    schedule(Cost.HEAVY)
    for task in range(tasks(bricks, BRICK_VOXELS)):
        brick, first_cell, end_cell = span(task, BRICK_VOXELS)
        masks = qd.Vector.zero(qd.i32, 8)
        firsts = qd.Vector.zero(qd.i32, 8)
        for row in range(first_cell >> 3, (end_cell + 7) >> 3):
            record = record_of(brick, row)
            low_corners = rows[record + LOW_CORNERS]
            high_corners = rows[record + HIGH_CORNERS]
            cells = crossed_cells(low_corners, high_corners)
            written = 3 * (first_triangle[brick] + rows[record + FIRST_TRIANGLE])
            if qd.static(on_gpu()):
                own_cell = cells & (1 << (first_cell & 7))
                cells_before = cells & qd.max(own_cell - 1, 0)
                written += 3 * count_triangles(cases, low_corners, high_corners, cells_before)
                cells = own_cell
            if cells != 0:
                masks, firsts = _look_up_owners(
                    rows, around, first_vertex, brick, row, 0, masks, firsts
                )

            while cells != 0:
                k = lowest_bit(cells)
                cells = clear_lowest_bit(cells)
                if k == BRICK - 1:
                    masks, firsts = _look_up_owners(
                        rows, around, first_vertex, brick, row, 1, masks, firsts
                    )
                entry = case_start(low_corners, high_corners, k)
                end = entry + 3 * cases[entry]
                while entry < end:
                    for n in qd.static(range(3)):
                        edge = cases[entry + 1 + n]  # 8 x its axis + the corner that it starts at
                        corner = edge & 7
                        mask_bit = (edge & 24) + ((k + (edge & 1)) & 7)
                        edges_before = masks[corner] & ((1 << mask_bit) - 1)
                        vertex = firsts[corner] + int(qd.math.popcnt(edges_before))
                        out[(written & LOW_BITS) + n] = vertex
                    entry = (entry + 3) & LOW_BITS
                    written += 3


def connect_triangles(band: NarrowBand, crossings: Crossings) -> Tensor:
    """Return the (F, 3) int32 vertices of each triangle, anticlockwise from the air."""
    faces = crossings.rows.new_empty((crossings.triangle_count, 3))
    _connect(
        case_table(faces.device),
        crossings.rows,
        band.bricks.neighbours.view(-1),
        len(band.bricks),
        crossings.first_vertex,
        crossings.first_triangle,
        faces.view(-1),
    )
    return faces
