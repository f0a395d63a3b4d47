"""Keep particles from reaching the cells on the other side of a thin solid.

A particle reaches a cell only if that sees it, as `volfluid.solvers.grid.cover` defines it. So a
cell's mass comes from the very room that it is compared with.
"""

from typing import Any

from volfluid.core.runtime import (
    EITHER,
    Bytes,
    Cost,
    Ints,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.solids.distance_kernels import Boundaries
from volfluid.solvers.flip.bins import bin_corners
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks, lane_offset
from volfluid.solvers.grid.cover import AMBIGUOUS, Neighbourhood, plane_at
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells, Placement, cell_centre

# If the planes at a bin's corners are parallel to within this cosine, which is 18°, they are all
# one wall. A particle's own plane then hides nothing more than theirs.
_PARALLEL = 0.95
_FAR = 10.0  # in place of the distance to the middle of a solid, at a cell that has none


@func
def _bits_of(is_set: Any) -> int:
    """Pack a condition for each of a bin's corners into a byte."""
    bits = qd.Vector([1 << lane for lane in qd.static(range(LANES))])
    return int(qd.select(is_set, bits, 0).sum())


@func
def _corners_behind(place: Vec, to_middle: float, normal: Vec) -> int:
    """Return the corners that lie behind a plane, which a `place` in their bin is in front of."""
    along_normal = qd.Vector([normal.dot(lane_offset(k)) for k in qd.static(range(LANES))])
    return _bits_of(along_normal < normal.dot(place) - to_middle)


@kernel(has_meshes=EITHER)
def hide_corners(
    grid: BlockGrid,
    placement: Placement,
    walls: Boundaries,
    has_meshes: Static,
    cuts: CutCells,
    starts: Ints,
    positions: Vectors,
    hidden_corners: Bytes,
) -> None:
    """Set a bit for each corner of a particle's bin that a thin solid hides from it."""
    schedule(Cost.MEDIUM)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if starts[cell + 1] == starts[cell]:
            continue
        corners = bin_corners(grid, cell)
        solids = qd.Vector([cuts.thin_solids[corners[k]] for k in qd.static(range(LANES))])
        if solids.max() == NO_WALL:
            continue

        # The corners' planes, as normals and as the distances of the bin's first corner from them.
        normals = qd.Matrix.zero(float, LANES, 3)
        distances = qd.Vector([_FAR] * LANES)
        half_thickness = 0.0
        last_normal = vec(0.0)
        is_one_wall = True
        for lane in qd.static(range(LANES)):
            if solids[lane] != NO_WALL:
                plane = cuts.thin_planes[corners[lane]]
                half_thickness = qd.max(half_thickness, plane[4])
                distances[lane] = -_FAR
                if plane[3] > AMBIGUOUS:
                    normals[lane, :] = plane[:3]
                    distances[lane] = plane[3] - plane[:3].dot(lane_offset(lane))
                    if last_normal.any() and qd.abs(last_normal.dot(plane[:3])) < _PARALLEL:
                        is_one_wall = False
                    last_normal = plane[:3]

        first_centre = cell_centre(grid, placement, cell)
        for i in range(starts[cell], starts[cell + 1]):
            place = (positions[i] - first_centre) / placement.width
            hidden = _bits_of(distances + normals @ place < 0.0)

            # Each thin solid at any corner has one turn, from the last to the first.
            solid = qd.select(is_one_wall, NO_WALL, solids.max())
            while solid != NO_WALL:
                around = Neighbourhood(solid, first_centre, placement.width)
                nearest = plane_at(walls, has_meshes, around, place)
                to_middle = qd.max(nearest.distance, 0.0) + half_thickness
                hidden |= _corners_behind(place, to_middle, nearest.normal)
                solid = qd.select(solids < solid, solids, NO_WALL).max()
            hidden_corners[i] = qd.u8(hidden)
