"""What a liquid's viscosity means for the rest of the FLIP solver. Lengths are in spacings."""

import math

from volfluid.core.pytorch.autograd import value_of
from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.flip.viscous.pairs import REACH
from volfluid.solvers.liquid.liquid_bodies import viscous_time_step
from volfluid.solvers.model import Model
from volfluid.solvers.walls.reference import CLEARANCE

# No step has a greater ν dt. Under its own weight, liquid is then strained by less in a step than
# float32 can add to a position.
MAX_DIFFUSION = 1e8
# Liquid is thin if a cell's Reynolds number at the reference speed is above this. Its viscosity is
# then far below the damping of the transfers, and only walls with no slip drag it.
_THIN_REYNOLDS = 1000.0
_ATMOSPHERE = 101_325.0  # Pa


def is_thin(model: Model) -> bool:
    """Tell whether the viscous stress within the liquid is too slight to matter."""
    return value_of(model.viscosity) * _THIN_REYNOLDS < model.scales.reference_speed * CELL_WIDTH


def is_inviscid(model: Model) -> bool:
    """Tell whether neither that stress nor the drag of any wall matters."""
    obstacles = model.obstacles
    all_slip = obstacles.tank_slips and all(solid.slips for solid in obstacles.solids)
    return value_of(model.viscosity) == 0 or (all_slip and is_thin(model))


def thick_time_step(model: Model, top_speed: float) -> float:
    """Return the longest step in which thick liquid cannot leap over the reach of a wall's drag.

    A body that did would be flattened against the wall. Liquid does that anyway, if viscosity does
    not spread over a cell within the step.
    """
    if is_thin(model):
        return math.inf
    crossing_reach = (REACH - CLEARANCE) / max(top_speed, 1e-9)
    spreading_over_cell = CELL_WIDTH**2 / value_of(model.viscosity)
    return min(max(crossing_reach, spreading_over_cell), viscous_time_step(model, MAX_DIFFUSION))


def clinging_impulse(model: Model, dt: float) -> float:
    """Return the suction that liquid bears at a wall, as an impulse of the projection.

    Letting air in opens a gap of a cell at once. That strains the liquid at the rate 1 / dt, and
    takes the stress ν / dt. Under less, it peels off only as fast as viscosity lets it flow. No
    liquid bears more than the atmosphere's pressure.
    """
    atmosphere = _ATMOSPHERE / (model.settings.fluid.density * model.spacing**2)
    return min(value_of(model.viscosity), atmosphere * dt) / CELL_WIDTH
