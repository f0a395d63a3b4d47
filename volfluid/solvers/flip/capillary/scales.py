"""What a liquid's surface tension means for the rest of the FLIP solver.

Lengths are in particle spacings. The tension is σ, the viscosity ν, and a cell's width w.
"""

import math

from volfluid.core.pytorch.autograd import value_of
from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.model import Model

_CAPILLARY_CFL = 0.7  # a step is at most this over the capillary rate
# Thick liquid creeps at about this times σ / (ν w). A drop relaxes alike in steps of a tenth of the
# length that this gives, and in steps a little longer.
_CREEP = 2.0
# Particles lose their motion within a cell at this further share of the capillary rate. It trades a
# drop's shimmer against its swing, of which a radius of five cells keeps 0.8 in each period.
_SHIMMER_DAMPING = 0.15


def capillary_rate(model: Model) -> float:
    """Return how fast the shortest capillary waves swing, which is √(σ / w³), or else creep."""
    tension = value_of(model.surface_tension)
    swinging = math.sqrt(tension / CELL_WIDTH**3)
    creeping = _CREEP * tension / max(value_of(model.viscosity) * CELL_WIDTH, 1e-30)
    return min(swinging, creeping)


def capillary_time_step(model: Model) -> float:
    """Return the longest step in which the shortest capillary waves do not grow."""
    rate = capillary_rate(model)
    return _CAPILLARY_CFL / rate if rate else math.inf


def shimmer_damping(model: Model) -> float:
    """Return the rate of damping that the errors of the curvature call for."""
    return _SHIMMER_DAMPING * capillary_rate(model)


def curvature_impulse(model: Model, dt: float) -> float:
    """Return Laplace's pressure σ / w, as an impulse of the projection."""
    return value_of(model.surface_tension) * dt / CELL_WIDTH**2


def meniscus_impulse(model: Model, dt: float) -> float:
    """Return the suction that tension lets liquid bear at a wall, as an impulse of the projection.

    Letting air in opens a gap of a cell. A meniscus across that gap holds up to 2 σ / w. Under less
    suction, liquid leaves a wall only as its contact line recedes.
    """
    return 2 * curvature_impulse(model, dt)
