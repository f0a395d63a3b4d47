"""Keep particles from reaching the cells on the other side of a thin solid."""

from volfluid.core.runtime import (
    EITHER,
    Bytes,
    Cost,
    Ints,
    Static,
    Vectors,
    kernel,
    qd,
    schedule,
)
from volfluid.solids.distance_kernels import Boundaries
from volfluid.solvers.flip.bins import bin_corners
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks, lane_offset
from volfluid.solvers.grid.cut_cells import (
    NO_WALL,
    CutCells,
    Placement,
    cell_centre,
    solid_distance,
)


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
    """Set a bit for each corner of a particle's bin that a thin solid's nearest face hides."""
    schedule(Cost.MEDIUM)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if starts[cell + 1] > starts[cell]:
            corners = bin_corners(grid, cell)
            solids = qd.Vector([cuts.thin_solids[corners[k]] for k in qd.static(range(LANES))])
            first_centre = cell_centre(grid, placement, cell)

            # Each thin solid at any corner has one turn, from the last to the first.
            solid = solids.max()
            while solid != NO_WALL:
                for i in range(starts[cell], starts[cell + 1]):
                    distance, normal = solid_distance(walls, has_meshes, solid, positions[i])
                    hidden = int(hidden_corners[i])
                    for lane in qd.static(range(LANES)):
                        corner = first_centre + placement.width * lane_offset(lane)
                        is_behind = qd.max(distance, 0.0) + normal.dot(corner - positions[i]) < 0.0
                        hidden |= qd.select(is_behind and solids[lane] == solid, 1 << lane, 0)
                    hidden_corners[i] = qd.u8(hidden)
                solid = qd.select(solids < solid, solids, NO_WALL).max()
