"""The skies that need no file: a studio, and daylight.

Each is an (H, W, 3) equirectangular map, whose first and last rows are the poles. Its lower half is
what the floor fades into.
"""

import math
from typing import NamedTuple

import numpy as np

from volfluid.core.runtime import Vec
from volfluid.scene.environments import SUNSHINE
from volfluid.solids.shapes import Array

USUAL_LIGHT = 3.45  # the irradiance on the floor under the gradient sky and its sun
# Each soft box: degrees around from +z toward +x, degrees up, its width and height, its radiance.
_SOFT_BOXES = (
    (-62, 40, 26, 44, (12.6, 12.0, 11.1)),
    (75, 30, 10, 46, (6.0, 6.4, 7.2)),
    (175, 56, 52, 18, (5.6, 5.6, 5.6)),
)
_WALL, _CEILING = 0.42, 0.1  # the backdrop's radiance over the floor's, at the bottom and overhead
# Optical depths of the air at 610, 550 and 460 nm. Molecules follow Rayleigh's λ^-4 law, and a
# light haze follows Ångström's, with an exponent of 1.3.
_WAVELENGTHS = np.array([610, 550, 460]) / 550
RAYLEIGH, HAZE, HAZE_ANISOTROPY = 0.098 * _WAVELENGTHS**-4, 0.1 * _WAVELENGTHS**-1.3, 0.65
_HIGH_SUN = 0.8  # the sine of the elevation at which the sun has its usual irradiance
_ORDERS = 8  # of scattering


class Studio(NamedTuple):
    """Three soft boxes, in front of a backdrop that goes on from the floor."""

    floor: Vec  # its reflectance


class Daylight(NamedTuple):
    """Sunlight that a clear atmosphere has scattered."""

    sun: Vec  # unit, toward it
    floor: Vec


def directions(height: int, width: int) -> Array:
    """Return the (H, W, 3) direction of each texel."""
    polar, turn = np.linspace(0, np.pi, height), (np.arange(width) + 0.5) * 2 * np.pi / width
    polar, turn = np.meshgrid(polar, turn, indexing="ij")
    return np.stack([np.sin(polar) * np.sin(turn), np.cos(polar), -np.sin(polar) * np.cos(turn)], 2)


def studio_texels(studio: Studio) -> Array:
    ways = directions(193, 384)
    wall = _CEILING + (_WALL - _CEILING) * np.exp(-((ways[..., 1:2].clip(0) / 0.45) ** 2))
    sky = wall * studio.floor * (USUAL_LIGHT / math.pi)
    for *degrees, radiance in _SOFT_BOXES:
        around, up, width, tall = np.radians(degrees)
        ahead = np.array([np.cos(up) * np.sin(around), np.sin(up), np.cos(up) * np.cos(around)])
        right = np.array([np.cos(around), 0, -np.sin(around)])
        depth = np.maximum(ways @ ahead, 1e-3)
        x = np.abs(ways @ right) / depth / np.tan(width / 2)
        y = np.abs(ways @ np.cross(ahead, right)) / depth / np.tan(tall / 2)
        lit = ((1 - x) * 6).clip(0, 1) * ((1 - y) * 10).clip(0, 1) * (1 - 0.3 * y.clip(0, 1) ** 2)
        sky = sky + lit[..., None] * radiance
    return np.asarray(sky)


def air_mass(sine: Array | float) -> Array:
    """Return the way through the air at an elevation, over that straight up (Rozenberg, 1966)."""
    up = np.maximum(sine, 0.0)
    return np.asarray(1 / (up + 0.025 * np.exp(-11 * up)))


def sunlight(sine: float) -> Array:
    """Return the sun's RGB at an elevation, over that of a high one, which is white."""
    return np.asarray(np.exp((RAYLEIGH + HAZE) * (air_mass(_HIGH_SUN) - air_mass(sine))))


def scattered_once(ways: Array, sun: Vec) -> Array:
    """Return the radiance along (..., 3) `ways`, for a unit of irradiance above an even layer.

    With the air masses m of the view and s of the sun, and the optical depth τ, it is the phase
    function times m (exp(-τs) - exp(-τm)) / (m - s).
    """
    cosine, depth, g = (ways @ sun)[..., None], RAYLEIGH + HAZE, HAZE_ANISOTROPY
    phase = (
        RAYLEIGH * 0.75 * (1 + cosine**2) + HAZE * (1 - g * g) / (1 + g * g - 2 * g * cosine) ** 1.5
    )
    view, lit = air_mass(ways[..., 1:2]), air_mass(sun[1])
    gap = np.maximum(np.abs(view - lit), 1e-6)
    along = view * np.exp(-depth * np.minimum(view, lit)) * -np.expm1(-depth * gap) / gap
    return np.asarray(phase / (4 * math.pi * depth) * along)


def daylight_texels(daylight: Daylight) -> Array:
    """Light that is scattered again, or comes from the ground, is taken to be even."""
    ways, (sun, floor), depth = directions(129, 128), daylight, RAYLEIGH + HAZE
    above, up = ways[:65], ways[:65, 0, 1]
    area = np.sqrt(1 - up**2)
    outer = SUNSHINE["daylight"] * np.exp(depth * air_mass(_HIGH_SUN))
    outer *= math.exp(30 * min(sun[1], 0))  # dusk
    sky = once = outer * scattered_once(above, sun)
    direct = SUNSHINE["daylight"] * sunlight(sun[1]) * max(sun[1], 0)
    for _ in range(_ORDERS):
        ground = floor * (direct / math.pi + np.average(sky.mean(1), 0, area * up))
        even = (np.average(sky.mean(1), 0, area) + ground) / 2
        sky = once - even * np.expm1(-depth * air_mass(above[..., 1:2]))
    haze = np.exp(ways[65:, :, 1:2] / 0.3)
    return np.concatenate([sky, ground + haze * (sky[-1] - ground)])
