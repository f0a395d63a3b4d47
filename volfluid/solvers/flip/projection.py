"""The pressure, which keeps the liquid's velocity free of divergence, and the liquid's volume.

Two solves share one matrix. One finds the *impulse*, which is the pressure times dt over a cell's
width, so that its difference across a face is the change of that face's velocity. The other finds
the *shift*, whose differences move particles from crowded cells to sparse ones and give them no
speed (Kugelstadt and others, 2019).
"""

from dataclasses import dataclass

import torch

from volfluid.core.maths.inline import clamped, greater, lesser
from volfluid.core.runtime import Cost, Floats, Ints, Vec, Vec6, func, kernel, qd, schedule
from volfluid.solvers.flip.bins import CELL_WIDTH, FULL_CELL
from volfluid.solvers.flip.surface import Faces, Liquid, faces_of, surface_impulses
from volfluid.solvers.flip.transfer import (
    MASS,
    MOMENTUM,
    PRESSURE,
    SQUARED_SPEED,
    Moments,
    mean_velocity,
)
from volfluid.solvers.flip.updates import Updates, write_contents, write_motion
from volfluid.solvers.grid.blocks import FACES, LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells, is_sliver
from volfluid.solvers.grid.poisson import Coefficients

# Every cell has this anchor. It bounds the pressure in a closed vessel that is full, and is about
# as little as water's own compressibility gives at steps of a few milliseconds.
_COMPRESSIBILITY = 1e-6
# A cell that lacks particles draws them in only if its emptiest neighbour has more than the first
# fill, and in full from the second. Near the surface, air explains what is lacking.
_NEAR_SURFACE, _SUBMERGED = 0.5, 0.8
_MOST_EXCESS = 1.0  # of a cell's volume, that one step shifts out of it
# A cell with no more open faces than this, in all, shifts nothing. It may be a pocket that a solid
# has cut off, for which the solve has no solution and would spoil that of all other cells.
_SHUT_IN = 1.0
_LONGEST_SHIFT = 1.5 * CELL_WIDTH  # along each axis in one step, whatever the rough solve has left
# Particles lose their motion within a cell at this rate, in units of its speed over the cell's
# width. It is the turnover of the eddies that the grid cannot hold.
_EDDY_DAMPING = 1.0
# A sliver would drag particles that slide past it, and counts for nothing. Beside a thin solid it
# must hold up those that reach no other cell, and has this weight.
_SLIVER_WEIGHT = 0.1


@dataclass
class Equations:
    """Each cell's right side and unknown, in the two solves."""

    inflow: Floats  # (C,) the net flow into it, as a velocity through one face
    impulse: Floats  # (C,)
    excess: Floats  # (C,) its particles' volume beyond its room, as a depth on one face
    shift: Floats  # (C,)
    is_stale: Ints  # (B,) whether a block's equations are yet to be written

    @classmethod
    def with_room_for(cls, cells: int, device: torch.device) -> "Equations":
        inflow, impulse, excess, shift = (torch.zeros(cells, device=device) for _ in range(4))
        is_stale = torch.zeros(cells // LANES, dtype=torch.int32, device=device)
        return cls(inflow, impulse, excess, shift, is_stale)


@func
def _outward(values: Vec6) -> float:
    """Sum values along the axes at a cell's faces, as they point out of it."""
    return float((values[3:] - values[:3]).sum())


@func
def _opposite(values: Vec6) -> Vec6:
    return Vec6(values[3:], values[:3])


@func
def _face_velocities(moments: Moments, faces: Faces, cell: int) -> Vec6:
    """Return the particles' mean velocity along each face's axis."""
    own_sums = moments.sums[cell]
    own_offsets = moments.offsets[cell]
    mass = Vec6(0.0)
    momentum = Vec6(0.0)
    for side, axis in qd.static(qd.ndrange(2, 3)):
        face = qd.static(3 * side + axis)
        other = faces.cells[face]
        for lane, totals in qd.static(((MASS + axis, mass), (MOMENTUM + axis, momentum))):
            leaning = own_offsets[lane] - moments.offsets[other][lane]
            totals[face] = own_sums[lane] + moments.sums[other][lane] + (2 * side - 1) * leaning

    # A face that hardly any particle reaches takes the cell's velocity.
    mean = mean_velocity(moments, cell)
    return (momentum + 1e-4 * Vec6(mean, mean)) / (mass + 1e-4)


@func
def _wall_velocities(cuts: CutCells, cell: int) -> Vec6:
    velocities = Vec6(0.0)
    if cuts.walls[cell] != NO_WALL:
        velocities = cuts.wall_velocities[cell]
    return velocities


@func
def _excess(cuts: CutCells, moments: Moments, liquid: Liquid, faces: Faces, cell: int) -> float:
    excess = moments.sums[cell][MASS] / FULL_CELL - cuts.room[cell]
    if excess < 0.0:
        emptiest = 1.0
        for face in qd.static(range(FACES)):
            if faces.open_shares[face] > 0.0:
                emptiest = lesser(emptiest, liquid.fill[faces.cells[face]])
        excess *= clamped((emptiest - _NEAR_SURFACE) / (_SUBMERGED - _NEAR_SURFACE), 0.0, 1.0)
    most = _MOST_EXCESS * clamped(faces.open_shares.sum() - _SHUT_IN, 0.0, 1.0)
    return float(CELL_WIDTH * clamped(excess, -most, most))


@kernel
def guess(
    grid: BlockGrid, moments: Moments, liquid: Liquid, dt: float, equations: Equations
) -> None:
    """Start the impulse from the pressure that the particles carry, and the shift from 0."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        pressure = 0.0
        if liquid.is_liquid[cell]:
            pressure = moments.sums[cell][PRESSURE] / moments.sums[cell][MASS]
        equations.impulse[cell] = pressure * (dt / CELL_WIDTH)
        equations.shift[cell] = 0.0
        equations.is_stale[cell >> 3] = 1


@kernel
def assemble(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    matrix: Coefficients,
    equations: Equations,
) -> None:
    """Write the matrix and both right sides, where they are stale."""
    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if not equations.is_stale[cell >> 3]:
            continue
        couplings = Vec6(0.0)
        anchor = 0.0
        inflow = 0.0
        excess = 0.0
        if liquid.is_liquid[cell]:
            faces = faces_of(grid, cuts, moments, liquid, cell)
            shares = faces.open_shares
            couplings = shares * faces.is_wet
            to_air = (shares - couplings).dot(faces.gains)
            anchor = to_air + _COMPRESSIBILITY * shares.max()

            through_openings = shares * _face_velocities(moments, faces, cell)
            through_walls = (1.0 - shares) * _wall_velocities(cuts, cell)
            inflow = qd.select(anchor > 0.0, -_outward(through_openings + through_walls), 0.0)
            excess = _excess(cuts, moments, liquid, faces, cell)

        for axis in qd.static(range(3)):
            matrix.couplings[axis * matrix.anchors.shape[0] + cell] = couplings[axis]
        matrix.anchors[cell] = anchor
        equations.inflow[cell] = inflow
        equations.excess[cell] = excess


@func
def fall_across(potential: Floats, at_surface: Vec6, faces: Faces, cell: int) -> Vec6:
    """Return minus the gradient of a potential at each face, along that face's axis."""
    beyond = Vec6([potential[faces.cells[face]] for face in qd.static(range(FACES))])
    return Vec6(1, 1, 1, -1, -1, -1) * faces.gains * (beyond + at_surface - potential[cell])


@func
def _with_closed_faces(velocities: Vec6, open_shares: Vec6, of_wall: Vec6, normal: Vec) -> Vec6:
    """Give a cell's closed faces the velocities of a flow that slides along the wall.

    Each starts with the opposite face's, less what goes into the wall. They then share the cell's
    divergence, which puts the end of the flow across the wall where the wall really is.
    """
    is_open = open_shares > 0.0
    faces_opening = _opposite(open_shares) > 0.0
    opposite = qd.select(faces_opening, _opposite(velocities), of_wall)
    filled = qd.select(is_open, velocities, opposite)
    slip = filled - of_wall
    into_wall = 0.5 * (slip[:3] + slip[3:]).dot(normal) * normal
    filled = qd.select(is_open, filled, filled - Vec6(into_wall, into_wall))

    # In an inner edge, the face along the nearest wall is right already.
    doubt = 1.01 - normal * normal
    shares = qd.select(is_open, 0.0, Vec6(doubt, doubt)) * qd.select(faces_opening, 1.0, 1e-3)
    return filled + Vec6(1, 1, 1, -1, -1, -1) * shares * (_outward(filled) / shares.sum())


@func
def _shift_at_thin_wall(
    shift: Vec6, cuts: CutCells, moments: Moments, faces: Faces, cell: int
) -> Vec6:
    """Return the shift of a cell whose particles fill more of its faces than is open.

    Moving them all by the shift through those openings would overshoot, and keep them stirred. What
    a submerged cell lacks is likely to be lacking in the thickening, so they move on into that.
    """
    is_submerged = faces.open_shares.dot(1.0 - faces.is_wet) == 0.0
    lack = greater(cuts.room[cell] - moments.sums[cell][MASS] / FULL_CELL, 0.0)
    to_wall = -CELL_WIDTH * qd.select(is_submerged, lack, 0.0) * cuts.thin_planes[cell][:3]
    return faces.open_shares * shift + (1.0 - faces.open_shares) * Vec6(to_wall, to_wall)


@func
def _blend(moments: Moments, mean: Vec, dt: float, least_rate: float, cell: int) -> float:
    """Return the share of its motion within a cell that a particle loses in a step."""
    mean_square = moments.sums[cell][SQUARED_SPEED] / greater(moments.sums[cell][MASS], 1e-12)
    spread = qd.sqrt(greater(mean_square - mean.norm_sqr(), 0.0))
    turnovers = dt * (least_rate + _EDDY_DAMPING * spread / CELL_WIDTH)
    return float(turnovers / (1.0 + turnovers))


@kernel
def write_updates(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    equations: Equations,
    dt: float,
    duration: float,
    least_damping: float,
    updates: Updates,
) -> None:
    """Turn the two solutions into what each cell gives to the particles."""
    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        travel = Vec6(0.0)
        change = Vec6(0.0)
        weight = 0.0
        if liquid.is_liquid[cell]:
            faces = faces_of(grid, cuts, moments, liquid, cell)
            of_sliver = qd.select(cuts.thin_solids[cell] != NO_WALL, _SLIVER_WEIGHT, 0.0)
            weight = qd.select(is_sliver(cuts, faces.open_shares, cell), of_sliver, 1.0)
            before = _face_velocities(moments, faces, cell)
            at_surface = surface_impulses(liquid, faces, cell)
            after = before + fall_across(equations.impulse, at_surface, faces, cell)
            shift = fall_across(equations.shift, Vec6(0.0), faces, cell)
            shift = clamped(shift, -_LONGEST_SHIFT, _LONGEST_SHIFT)
            if faces.open_shares.min() == 0.0 and cuts.walls[cell] != NO_WALL:
                of_wall = cuts.wall_velocities[cell]
                after = _with_closed_faces(after, faces.open_shares, of_wall, cuts.normals[cell])
                shift = qd.select(faces.open_shares > 0.0, shift, 0.0)
            if cuts.thin_solids[cell] != NO_WALL:
                shift = _shift_at_thin_wall(shift, cuts, moments, faces, cell)
            travel = after + shift / duration
            change = after - before

        pressure = equations.impulse[cell] * (CELL_WIDTH / dt)
        write_motion(updates, cell, weight * travel, weight * change, weight * pressure, weight)
        mean = mean_velocity(moments, cell)
        blend = _blend(moments, mean, dt, least_damping, cell)
        filled = moments.sums[cell][MASS] / FULL_CELL
        write_contents(updates, cell, filled, cuts.room[cell], mean, blend)
