"""Let the liquid part from a wall that it pulls on, such as a ceiling.

A wall can only push, which makes the pressure the solution of a complementarity problem (Batty,
Bertails and Bridson, 2007). This is the first round of an active-set method for it: after a rough
solve, the cells that pull on a wall become air, and the solve goes on without them. The few that
should have stayed are compressed a little, which the next step's shift undoes.
"""

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Floats, Vec, func, kernel, qd, schedule
from volfluid.solvers.flip.projection import Equations
from volfluid.solvers.flip.surface import Liquid
from volfluid.solvers.grid.blocks import FACES, LANES, BlockGrid, cell_beyond, finest_blocks
from volfluid.solvers.grid.cut_cells import CutCells, open_shares_of
from volfluid.solvers.grid.poisson import Coefficients

# The slots of a survey of the liquid.
MEETS_AIR = 0  # 1 if it does anywhere
_LEAST_IMPULSE = 1  # on any wall, if it does not
SURVEY_SIZE = 2

_LEAST_OPENING = 1e-3  # a smaller anchor is only the liquid's compressibility


@func
def _presses_on_wall(cuts: CutCells, liquid: Liquid, cell: int) -> bool:
    return bool(liquid.is_liquid[cell] and open_shares_of(cuts, cell).min() < 1.0)


@func
def _impulse_at_wall(cuts: CutCells, equations: Equations, fall: Vec, cell: int) -> float:
    return float(equations.impulse[cell] - cuts.distances[cell] * cuts.normals[cell].dot(fall))


@func
def _lift_sealed_pressure(
    grid: BlockGrid,
    cuts: CutCells,
    liquid: Liquid,
    matrix: Coefficients,
    equations: Equations,
    survey: Floats,
) -> None:
    """In a full vessel the pressure has no level. Give it the lowest that pulls on no wall."""
    survey[MEETS_AIR] = 0.0
    survey[_LEAST_IMPULSE] = FAR
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if matrix.anchors[cell] > _LEAST_OPENING and survey[MEETS_AIR] == 0.0:
            survey[MEETS_AIR] = 1.0

    sealed_cells = qd.select(survey[MEETS_AIR] == 0.0, LANES * finest_blocks(grid), 0)
    schedule(Cost.TINY)
    for cell in range(sealed_cells):
        if _presses_on_wall(cuts, liquid, cell):
            qd.atomic_min(survey[_LEAST_IMPULSE], equations.impulse[cell])
    schedule(Cost.TINY)
    for cell in range(sealed_cells):
        if liquid.is_liquid[cell] and survey[_LEAST_IMPULSE] < FAR:
            equations.impulse[cell] = equations.impulse[cell] - survey[_LEAST_IMPULSE]


@kernel
def release(
    grid: BlockGrid,
    cuts: CutCells,
    liquid: Liquid,
    matrix: Coefficients,
    equations: Equations,
    least_impulse: float,
    fall: Vec,
    survey: Floats,
) -> None:
    """Let air in where the impulse on a wall is below the least, and mark what that makes stale.

    Under a floating solid, a cell's centre may lie above the surface while the wall is below it. So
    the impulse is also carried to the wall, by the velocity of a step's free `fall`.
    """
    _lift_sealed_pressure(grid, cuts, liquid, matrix, equations, survey)
    schedule(Cost.TINY)
    for block in range(finest_blocks(grid)):
        equations.is_stale[block] = 0

    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        pulls = equations.impulse[cell] < least_impulse and _presses_on_wall(cuts, liquid, cell)
        if pulls and _impulse_at_wall(cuts, equations, fall, cell) < least_impulse:
            liquid.is_liquid[cell] = 0
            equations.impulse[cell] = 0.0
            for face in qd.static(range(FACES)):  # three of these are in its own block
                equations.is_stale[cell_beyond(grid, cell, face) >> 3] = 1
