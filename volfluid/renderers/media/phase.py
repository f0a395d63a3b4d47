"""The Henyey-Greenstein phase function: which way light goes when it scatters."""

import math

from volfluid.core.runtime import Vec, func, qd
from volfluid.renderers.samplers.directions import direction_about

_LEAST_ANISOTROPY = 0.01  # the inverse of the distribution divides by g


@func
def henyey_greenstein(g: float, cos_theta: float) -> float:
    """Return (1 - g²) / (4π (1 + g² - 2g cos θ)^1.5), per steradian, for a turn by θ."""
    base = 1.0 + g * g - 2.0 * g * cos_theta
    return float((1.0 - g * g) / (4 * math.pi * base * qd.sqrt(base)))


@func
def sample_henyey_greenstein(anisotropy: float, direction: Vec, u: float, v: float) -> Vec:
    """Map two uniform numbers to a scattered direction, with that density."""
    g = qd.select(qd.abs(anisotropy) < _LEAST_ANISOTROPY, _LEAST_ANISOTROPY, anisotropy)
    root = (1.0 - g * g) / (1.0 - g + 2.0 * g * u)
    cos_theta = (1.0 + g * g - root**2) / (2.0 * g)
    return direction_about(direction, qd.math.clamp(cos_theta, -1.0, 1.0), v)
