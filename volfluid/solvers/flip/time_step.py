"""How long a step of the FLIP solver may be. Lengths are in particle spacings."""

import math

from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.flip.capillary.scales import capillary_time_step
from volfluid.solvers.flip.mixing import mixing_time_step
from volfluid.solvers.flip.viscous.regimes import thick_time_step
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import top_deformation_speed
from volfluid.solvers.state import State
from volfluid.solvers.walls.reference import CLEARANCE

CFL = 4.0  # cells that the fastest particle moves in a step
SOLID_CFL = 1.0  # and any solid, which would otherwise plunge into liquid before any pressure acts
# Spacings that a surface moves by deforming. Particles see its shape at the step's start, and keep
# this clear of it.
_DEFORMATION_CFL = CLEARANCE
# A step is at most this times √(w / g), for a cell's width w. At about 1 the shortest waves grow.
_WAVE_CFL = 0.35
# The forces change fastest after a sudden start. So a step is also at most this share of the time
# so far, or the second share of what it would be otherwise.
_SHARE_OF_PAST = 1 / 2
_FIRST_SHARE = 1 / 4


def longest_step(model: Model, state: State, top_speed: float) -> float:
    """Return the step that the fastest particle, the shortest waves and diffusion allow."""
    by_speed = CFL * CELL_WIDTH / max(top_speed, 1e-9)
    by_gravity = _WAVE_CFL * math.sqrt(CELL_WIDTH / max(model.g, 1e-18))
    by_deformation = _DEFORMATION_CFL / max(top_deformation_speed(state.bodies.obstacles), 1e-9)
    by_motion = min(by_speed, by_gravity, capillary_time_step(model), by_deformation)

    by_start = max(_SHARE_OF_PAST * state.time, _FIRST_SHARE * by_motion)
    by_diffusion = min(thick_time_step(model, top_speed), mixing_time_step(model, state.time))
    return min(by_motion, by_start, by_diffusion)
