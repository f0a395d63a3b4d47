"""Directional lights, as which the methods that use irradiance maps see the sun and the lamps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from volfluid.core.maths.inline import load_vec
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import Floats, Vec, func, qd, vec

# In a mirror the sun is a spot this wide, in radians. Its true size would give sparkles far smaller
# than a pixel, which no number of rays here could settle.
GLINT_WIDTH = 0.024
HIGHLIGHT_RADIUS = 2 * GLINT_WIDTH  # that a light of no extent has in a rough surface

_LEAST_BLUR = 0.1  # radians, of a light that is seen through a rough surface

# A row of a `LightTable`.
_DIRECTION = 0
_IRRADIANCE = 3
_RADIUS = 6
_ROW = 7


@dataclass
class DirectionalLight:
    """The scene's sun, or a cluster of the sky's lamp points."""

    direction: Vec  # unit, toward the light
    irradiance: Vec  # on a surface that faces it
    radius: float = 0.0  # the RMS sine of its rays' angles from `direction`
    is_sun: int = 0  # 1 if mirrors show it as a `glint`. They show a lamp as part of the sky


@dataclass
class LightTable:
    """Several directional lights, as kernels read them."""

    rows: Floats
    count: int


def light_table(lights: Sequence[DirectionalLight], device: torch.device) -> LightTable:
    """Upload the `lights`."""
    rows: list[float] = []
    for light in lights:
        rows += [*light.direction, *light.irradiance, light.radius]
    rows.append(0.0)  # a kernel cannot take an empty tensor
    return LightTable(upload(rows, device), len(lights))


def brightness(light: DirectionalLight) -> float:
    """Return the mean of a light's irradiance over the colour channels."""
    return float(sum(light.irradiance) / 3)


def on_open_floor(light: DirectionalLight) -> Vec:
    """Return the RGB irradiance that a light gives a floor which nothing shadows."""
    cosine = max(light.direction[1], 0)
    return tuple(float(channel * cosine) for channel in light.irradiance)


@func
def light_at(lights: LightTable, index: int) -> tuple[Vec, Vec, float]:
    """Return a light's direction, irradiance and radius."""
    row = index * _ROW
    direction = load_vec(lights.rows, row + _DIRECTION)
    return direction, load_vec(lights.rows, row + _IRRADIANCE), lights.rows[row + _RADIUS]


@func
def key_or_fill_light(
    key: DirectionalLight, lights: LightTable, index: int
) -> tuple[Vec, Vec, float]:
    """As `light_at`, with the `key` light at an `index` of 0 and the `lights` after it."""
    direction = key.direction
    irradiance = key.irradiance
    radius = key.radius
    if index > 0:
        direction, irradiance, radius = light_at(lights, index - 1)
    return direction, irradiance, radius


@func
def open_irradiance(lights: LightTable, normal: Vec) -> Vec:
    """Return the irradiance that the `lights` give a surface which nothing shadows."""
    total = vec(0.0)
    index = 0
    while index < lights.count:  # a `for` would become slow SIMD gathers
        direction, irradiance, _radius = light_at(lights, index)
        total += irradiance * qd.max(direction.dot(normal), 0.0)
        index += 1
    return total


@func
def blurred_lights(key: DirectionalLight, lamps: LightTable, direction: Vec, blur: float) -> Vec:
    """Return the lights' radiance from a direction, each spread over an angle of `blur` or more.

    A few rays through a rough surface would find a small light only by luck, as sparkles. Each
    light is spread by the von Mises-Fisher distribution.
    """
    total = vec(0.0)
    for index in range(lamps.count + 1):
        toward, irradiance, radius = key_or_fill_light(key, lamps, index)
        variance = blur**2 + 0.5 * radius**2 + _LEAST_BLUR**2
        spot = qd.exp((direction.dot(toward) - 1.0) / variance) / (1.0 - qd.exp(-2.0 / variance))
        total += irradiance * (spot / (2 * math.pi * variance))
    return total
