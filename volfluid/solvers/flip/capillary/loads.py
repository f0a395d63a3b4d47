"""The pull of the contact lines on the solids. Impulses are in particles times spacings a second.

A line pulls with σ for each length, along the surface. Under a drop, Laplace's pressure pushes back
with as much, and what is left is the drop's weight, which may be far less. So the two must agree
better than a line's place on the grid is known. Whatever momentum tension gives to a body of liquid
beyond its lines' pull is therefore taken from its walls too, evenly over their wetted area.
"""

from dataclasses import dataclass

from volfluid.core.runtime import Cost, Vec, Vec6, Vectors, func, kernel, schedule, vec
from volfluid.solids.distance_kernels import Boundaries
from volfluid.solvers.flip.bins import FULL_CELL
from volfluid.solvers.flip.capillary.contact_lines import Strengths, film_drag, line_pull
from volfluid.solvers.flip.capillary.curvature import SmoothFill
from volfluid.solvers.flip.capillary.drops import Bodies, add_to_body, means_of_body
from volfluid.solvers.flip.capillary.wetting import Wetting
from volfluid.solvers.flip.solids.solid_sums import (
    SolidSums,
    add_to_chunk,
    cells_of_chunk,
    sum_chunks,
)
from volfluid.solvers.flip.solids.wet_faces import wrench_of
from volfluid.solvers.flip.surface import Liquid, faces_of, surface_impulses
from volfluid.solvers.flip.transfer import MASS, Moments
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import (
    NO_WALL,
    CutCells,
    Placement,
    cell_centre,
    solid_position,
)


@dataclass
class Exchange:
    """What tension exchanges between the liquid and the walls in one step."""

    kicks: Vectors  # (C, 3) of the liquid
    on_walls: Vectors  # (C, 3) the impulse of each cell's contact line, where it has a wall
    dt: float


@func
def _by_laplace(
    grid: BlockGrid, cuts: CutCells, moments: Moments, liquid: Liquid, cell: int
) -> Vec:
    """Return the impulse of the surface's pressure on a liquid cell."""
    faces = faces_of(grid, cuts, moments, liquid, cell)
    impulses = faces.open_shares * surface_impulses(liquid, faces, cell)
    return FULL_CELL * (impulses[:3] - impulses[3:])


@func
def _wetted(moments: Moments, wetting: Wetting, cell: int) -> float:
    return float(wetting.areas[cell] * moments.sums[cell][MASS] / FULL_CELL)


@kernel
def find_imbalances(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    wetting: Wetting,
    fill: SmoothFill,
    strengths: Strengths,
    exchange: Exchange,
    bodies: Bodies,
) -> None:
    """Find `on_walls`, and sum each body's net impulse times dt and its wetted area."""
    schedule(Cost.MEDIUM)
    for block in range(1, finest_blocks(grid)):
        if bodies.touches_wall[bodies.roots[block]]:
            net = vec(0.0)
            wetted = 0.0
            for cell in range(LANES * block, LANES * (block + 1)):
                mass = moments.sums[cell][MASS]
                net += mass * exchange.kicks[cell]
                if liquid.is_liquid[cell]:
                    net += _by_laplace(grid, cuts, moments, liquid, cell)
                if cuts.walls[cell] != NO_WALL:
                    drag = mass * film_drag(cuts, moments, wetting, fill, strengths, cell)
                    on_wall = line_pull(grid, cuts, wetting, fill, strengths, cell) - drag
                    exchange.on_walls[cell] = on_wall
                    net += on_wall
                    wetted += _wetted(moments, wetting, cell)
            add_to_body(bodies, bodies.roots[block], Vec6(exchange.dt * net, vec(0.0)), wetted)


@kernel
def sum_pulls(
    grid: BlockGrid,
    placement: Placement,
    walls: Boundaries,
    cuts: CutCells,
    moments: Moments,
    wetting: Wetting,
    exchange: Exchange,
    bodies: Bodies,
    sums: SolidSums,
) -> None:
    """Sum the impulse on each solid, after `find_imbalances`."""
    schedule(Cost.ROW)
    for chunk in range(sums.chunks.shape[0]):
        first, end = cells_of_chunk(grid, sums, chunk)
        for cell in range(first, end):
            solid = cuts.walls[cell]
            root = bodies.roots[cell >> 3]
            if solid >= 0 and bodies.touches_wall[root]:
                imbalance = means_of_body(bodies, root)[:3] / exchange.dt
                impulse = exchange.on_walls[cell] - imbalance * _wetted(moments, wetting, cell)

                to_wall = placement.width * cuts.distances[cell] * cuts.normals[cell]
                arm = cell_centre(grid, placement, cell) - to_wall - solid_position(walls, solid)
                add_to_chunk(
                    sums, chunk, solid, wetting.solid_shares[cell] * wrench_of(impulse, arm)
                )
    sum_chunks(sums)
