"""Directional lights, and the sun's image in a mirror."""

import math
from dataclasses import dataclass

import numpy as np

from volfluid.core.runtime import Vec, func, qd, vec
from volfluid.renderers.lights.computed_skies import sunlight
from volfluid.scene.schema import Scene

# In a mirror the sun is a spot this wide, in radians, and the cap limits its radiance as a multiple
# of the sun's irradiance. Its true size would give sparkles far smaller than a pixel, which no
# number of rays here could settle.
GLINT_WIDTH, _GLINT_CAP = 0.024, 1.5


@dataclass
class DirectionalLight:
    """The scene's sun, or one of the sky's lamps."""

    direction: Vec  # unit, toward the light
    irradiance: Vec  # on a surface that faces it
    radius: float = 0.0  # the RMS sine of its rays' angles from `direction`
    glint: float = 0.0  # the irradiance that mirrors show. It is 0 for a lamp, which is in the sky


def sun_of(scene: Scene) -> DirectionalLight:
    """Return the sun of a resolved `scene`."""
    sun = scene.environment.sun
    assert sun.intensity is not None
    toward = np.array(sun.direction)
    direction = tuple(toward / np.linalg.norm(toward))
    if scene.environment.sky == "daylight":
        irradiance = sun.intensity * sunlight(direction[1]) * (direction[1] >= 0)
        return DirectionalLight(direction, tuple(irradiance), glint=float(irradiance.mean()))
    return DirectionalLight(direction, (sun.intensity,) * 3, glint=sun.intensity)


@func
def glint(sun: DirectionalLight, direction: Vec, weight: Vec) -> Vec:
    """Return the sun's radiance along an escaping ray, times the `weight` that the ray carries."""
    seen, off_sun = vec(0.0), (1.0 - direction.dot(sun.direction)) / GLINT_WIDTH**2
    if off_sun < 12.0:
        spot = weight * qd.exp(-off_sun) / (2 * math.pi * GLINT_WIDTH**2)
        seen = sun.glint * qd.min(spot, _GLINT_CAP)
    return seen
