"""The forces that act before the pressure: thin liquid's suction, and the drag on walls.

A *kick* is what they add to a cell's velocity in a step. Distances are in cells.
"""

from volfluid.core.maths.inline import clamped, greater
from volfluid.core.maths.lanes import smoothstep
from volfluid.core.runtime import Cost, Floats, Vectors, func, kernel, qd, schedule, vec
from volfluid.solvers.flip.bins import bin_corners
from volfluid.solvers.flip.capillary.contact_lines import Strengths, film_drag
from volfluid.solvers.flip.capillary.curvature import SmoothFill, flat_slope, rises_to_neighbours
from volfluid.solvers.flip.capillary.wetting import Wetting
from volfluid.solvers.flip.transfer import (
    MASS,
    MOMENTUM,
    BinnedParticles,
    Moments,
    bin_origin,
    corner_weights,
    place_in_bin,
)
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells, Placement, open_shares_of

# Smoothing merges the two sides of a sheet, a thread or a droplet, and leaves the fill less steep
# than at a flat surface. The area that is lost in this way becomes a suction. There is none down to
# the first share of the flat slope, which leaves thick liquid alone. The gain brings the rim of a
# sheet one cell thick from half of Taylor and Culick's speed to nine tenths.
_STEEP_ENOUGH = 0.65
_SUCTION_GAIN = 5.0
_THIN, _THICK = 0.5, 0.8  # the fills between which the suction fades out
_LEAST_INERTIA = 0.2  # added to the fill that it moves, so that it does not crush a few particles
# Particles that run ahead of a contact line are drawn back up the fill's slope, with this gain. It
# fades out between these fills, well outside the surface.
_STRAY_PULL = 3.0
_ASTRAY, _ATTACHED = 0.1, 0.25


@func
def _suction(cuts: CutCells, wetting: Wetting, fill: SmoothFill, cell: int) -> float:
    value = fill.values[cell]
    lost_slope = greater(_STEEP_ENOUGH * flat_slope(value) - fill.gradients[cell].norm(), 0.0)
    suction = _SUCTION_GAIN * lost_slope * (1.0 - smoothstep(value, _THIN, _THICK))
    if cuts.room[cell] < 1.0:  # a film on a wall has the tension σ (1 - cos θ)
        suction *= clamped(1.0 - wetting.cosines[cell], 0.0, 1.0)
    return float(suction)


@kernel
def find_kicks(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    wetting: Wetting,
    fill: SmoothFill,
    strengths: Strengths,
    suction: Floats,
    kicks: Vectors,
) -> None:
    """Fill the (C, 3) `kicks`. The (C,) `suction` is scratch."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        suction[cell] = 0.0
        if fill.values[cell] < _THICK:
            suction[cell] = _suction(cuts, wetting, fill, cell)

    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        kick = vec(0.0)
        if moments.sums[cell][MASS] > 0.0:
            rises = rises_to_neighbours(grid, suction, cell) * open_shares_of(cuts, cell)
            pull = 0.5 * (rises[3:] - rises[:3])
            kick = pull * (strengths.tension / (fill.values[cell] + _LEAST_INERTIA))
            if cuts.walls[cell] != NO_WALL:
                astray = 1.0 - smoothstep(fill.values[cell], _ASTRAY, _ATTACHED)
                kick += strengths.tension * _STRAY_PULL * astray * fill.gradients[cell]
                kick += film_drag(cuts, moments, wetting, fill, strengths, cell)
        kicks[cell] = kick


@kernel
def apply_kicks(
    grid: BlockGrid,
    placement: Placement,
    kicks: Vectors,
    moments: Moments,
    particles: BinnedParticles,
) -> None:
    """Add the `kicks` to the cells' momenta and to the particles' velocities."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if kicks[cell].norm_sqr() > 0.0:
            for rows, axis in qd.static(qd.ndrange(2, 3)):
                sums = qd.static(moments.offsets if rows else moments.sums)
                gain = kicks[cell][axis] * sums[cell][MASS + axis]
                sums[cell][MOMENTUM + axis] = sums[cell][MOMENTUM + axis] + gain

    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if particles.starts[cell + 1] > particles.starts[cell]:
            corners = bin_corners(grid, cell)
            at_corners = qd.Matrix.cols([kicks[corners[k]] for k in qd.static(range(LANES))])
            if at_corners.norm_sqr() > 0.0:
                origin = bin_origin(grid, cell)
                for i in range(particles.starts[cell], particles.starts[cell + 1]):
                    place = place_in_bin(placement, particles, origin, i)
                    weights = corner_weights(place, int(particles.hidden_corners[i]))
                    particles.velocities[i] = particles.velocities[i] + at_corners @ weights
