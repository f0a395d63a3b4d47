"""The sun: a directional light that is not part of the sky's map."""

import math

import numpy as np

from volfluid.core.maths.inline import FAR, load_vec
from volfluid.core.runtime import Floats, Vec, func, qd, vec
from volfluid.renderers.lights.computed_skies import sunlight
from volfluid.renderers.lights.directional import (
    GLINT_WIDTH,
    HIGHLIGHT_RADIUS,
    DirectionalLight,
)
from volfluid.renderers.lights.sample import LightKind, LightSample, LightSources
from volfluid.scene.settings import EnvironmentSettings
from volfluid.solids.transforms import Array

_GLINT_CAP = 1.5  # the most radiance of its image in a mirror, over its irradiance
_GLINT_CUTOFF = 12.0  # the exponent of that spot's falloff, beyond which it is left out


def sun_direction(environment: EnvironmentSettings) -> Vec:
    """Return the unit vector toward the sun."""
    toward = np.array(environment.sun.direction)
    return tuple(toward / np.linalg.norm(toward))


def make_sun(environment: EnvironmentSettings) -> DirectionalLight:
    """Return the sun. Under the daylight sky the air tints it, and it is dark once it has set."""
    direction = sun_direction(environment)
    intensity = environment.sun.intensity
    if environment.sky != "daylight":
        return DirectionalLight(direction, (intensity,) * 3, is_sun=1)

    elevation_sine = direction[1]
    irradiance = intensity * sunlight(elevation_sine) if elevation_sine >= 0 else np.zeros(3)
    return DirectionalLight(direction, tuple(irradiance), is_sun=1)


@func
def glint(sun: DirectionalLight, direction: Vec, weight: Vec) -> Vec:
    """Return the sun's image along an escaping ray: a Gaussian spot, times the ray's `weight`.

    The product is capped, which loses energy but avoids sparkles. So at the spot's centre, every
    weight over about 0.5 % gives the same value.
    """
    exponent = (1.0 - direction.dot(sun.direction)) / GLINT_WIDTH**2
    radiance = vec(0.0)
    if sun.is_sun and exponent < _GLINT_CUTOFF:
        spot = weight * qd.exp(-exponent) / (2 * math.pi * GLINT_WIDTH**2)
        radiance = sun.irradiance * qd.min(spot, _GLINT_CAP)
    return radiance


def _parameters(sources: LightSources) -> list[Array]:
    """Return the sun's direction and irradiance, if it shines."""
    sun = make_sun(sources.environment)
    return [np.array([*sun.direction, *sun.irradiance])] if any(sun.irradiance) else []


@func
def _sample(table: Floats, first: int, point: Vec, u: float, v: float) -> LightSample:
    direction = load_vec(table, first)
    irradiance = load_vec(table, first + 3)
    return LightSample(direction, FAR, irradiance, 1.0, HIGHLIGHT_RADIUS)


KIND = LightKind(_parameters, _sample)
