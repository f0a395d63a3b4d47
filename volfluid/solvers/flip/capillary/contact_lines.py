"""The friction of contact lines. Distances are in cells.

A line that advances steepens the surface, and one that recedes flattens it (Blake and Haynes,
1969). That goes by how fast the wall gets wet, so a drop cannot escape it by rolling. The liquid
at the line is dragged too, since its edge is too thin for the pressure to reach.
"""

from dataclasses import dataclass

from volfluid.core.maths.inline import clamped, greater, lesser
from volfluid.core.runtime import Cost, Vec, func, kernel, qd, schedule
from volfluid.solvers.flip.bins import FULL_CELL
from volfluid.solvers.flip.capillary.curvature import SmoothFill, contour_weight, surface_crossing
from volfluid.solvers.flip.capillary.wetting import Wetting, area_vector
from volfluid.solvers.flip.transfer import MASS, MOMENTUM, Moments, mean_velocity
from volfluid.solvers.grid.blocks import LANES, BlockGrid, cell_beyond, finest_blocks
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells

# The angle follows the last step's speed. This bounds the share of that which one step takes away.
_MOST_EXPLICIT_DECAY = 1.0
_LEAST_SLOPE = 0.05
_LEAST_ROOM = 0.05
_LEAST_AREA = 1e-6


@dataclass
class Strengths:
    """The sizes of the forces in one step. A *slowness* is a friction for each length, over σ."""

    tension: float  # σ dt / w², for the cells' width w
    line_slowness: float
    film_slowness: float


@func
def _wall_normal(cuts: CutCells, cell: int) -> Vec:
    area = area_vector(cuts, cell)
    return area / (area.norm() + _LEAST_AREA)


@func
def _along_wall(cuts: CutCells, vector: Vec, cell: int) -> Vec:
    normal = _wall_normal(cuts, cell)
    return vector - vector.dot(normal) * normal


@func
def _advance(
    grid: BlockGrid, cuts: CutCells, moments: Moments, wetting: Wetting, fill: SmoothFill, cell: int
) -> float:
    """Return the speed at which a contact line advances, from the flow of mass into a cell."""
    of_wall = wetting.velocities[cell]
    inflow = 0.0
    for side, axis in qd.static(qd.ndrange(2, 3)):
        face = qd.static(3 * side + axis)
        sums = 0.5 * (moments.sums[cell] + moments.sums[cell_beyond(grid, cell, face)])
        flow = sums[MOMENTUM + axis] - sums[MASS] * of_wall[axis]
        inflow += (1 - 2 * side) * cuts.open_shares[cell][face] * flow / FULL_CELL
    slope = _along_wall(cuts, fill.gradients[cell], cell).norm()
    return float(inflow / (slope + _LEAST_SLOPE))


@kernel
def tilt_moving_lines(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    fill: SmoothFill,
    strengths: Strengths,
    wetting: Wetting,
) -> None:
    """Change the contact angles by the lines' speeds. The force on a fast one levels off at σ."""
    slowness = lesser(strengths.line_slowness, _MOST_EXPLICIT_DECAY / strengths.tension)
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if cuts.walls[cell] != NO_WALL and contour_weight(fill.values[cell]) > 0.0:
            force = slowness * _advance(grid, cuts, moments, wetting, fill, cell)
            cosine = wetting.cosines[cell] - force / (1.0 + qd.abs(force))
            wetting.cosines[cell] = clamped(cosine, -1.0, 1.0)


@func
def film_drag(
    cuts: CutCells,
    moments: Moments,
    wetting: Wetting,
    fill: SmoothFill,
    strengths: Strengths,
    cell: int,
) -> Vec:
    """Return what friction adds to the velocity of thin liquid, in a cell at a wall."""
    slip = _along_wall(cuts, mean_velocity(moments, cell) - wetting.velocities[cell], cell)

    # Across a line, 6 c (1 - c) |∇c| adds up to 1 for the fill c. The mass supplies the first c.
    value = fill.values[cell]
    slope = _along_wall(cuts, fill.gradients[cell], cell).norm()
    length = 6.0 * greater(1.0 - value, 0.0) * slope * wetting.areas[cell]

    slowness = strengths.film_slowness / (1.0 + strengths.film_slowness * slip.norm())
    decay = strengths.tension * slowness * length / greater(cuts.room[cell], _LEAST_ROOM)
    return -slip * (decay / (1.0 + decay))


@func
def line_pull(
    grid: BlockGrid,
    cuts: CutCells,
    wetting: Wetting,
    fill: SmoothFill,
    strengths: Strengths,
    cell: int,
) -> Vec:
    """Return the impulse on a cell's wall, which tension pulls along the surface."""
    inward = _along_wall(cuts, surface_crossing(grid, cuts, fill, cell), cell)
    cosine = wetting.cosines[cell]
    sine = qd.sqrt(greater(1.0 - cosine * cosine, 0.0))
    pull = sine * inward.norm() * _wall_normal(cuts, cell) + cosine * inward
    return FULL_CELL * strengths.tension * wetting.areas[cell] * pull
