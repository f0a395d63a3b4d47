"""Participating media: how the inside of a liquid absorbs and scatters light."""

import math

from volfluid.core.runtime import Vec, func, qd, struct
from volfluid.renderers.samplers.sampling import about

AIR, LIQUID, FIRST_SOLID = range(3)  # rows of `Materials.media`. Each visible solid has one


@struct
class Medium:
    """A homogeneous medium. Its coefficients are linear RGB, per particle spacing."""

    ior: float
    extinction: Vec  # absorption plus scattering
    scattering: Vec
    anisotropy: float  # the g of `henyey_greenstein`


@func
def transmittance(extinction: Vec, distance: float) -> Vec:
    """Return the share of light that is left after `distance`, by the Beer-Lambert law."""
    return qd.exp(-extinction * distance)


@func
def henyey_greenstein(g: float, cosine: float) -> float:
    """Return the phase function (1 - g²) / (4π (1 + g² - 2g cos θ)^1.5), per steradian."""
    spread = 1.0 + g * g - 2.0 * g * cosine
    return float((1.0 - g * g) / (4 * math.pi * spread * qd.sqrt(spread)))


@func
def sample_henyey_greenstein(anisotropy: float, direction: Vec, u: float, v: float) -> Vec:
    """Map two uniform numbers to a scattered direction, with that density."""
    g = qd.select(qd.abs(anisotropy) < 0.01, 0.01, anisotropy)
    cosine = (1.0 + g * g - ((1.0 - g * g) / (1.0 - g + 2.0 * g * u)) ** 2) / (2.0 * g)
    return about(direction, qd.math.clamp(cosine, -1.0, 1.0), v)
