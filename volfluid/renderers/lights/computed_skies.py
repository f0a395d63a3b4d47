"""The skies that need no file: a gradient, a studio, and daylight.

The last two are (H, W, 3) equirectangular maps, whose first and last rows are the poles. The lower
half of a map is what the floor fades into.
"""

import math
from typing import NamedTuple

import numpy as np

from volfluid.core.runtime import Vec
from volfluid.scene.defaults.environment import SUNSHINE
from volfluid.solids.transforms import Array

USUAL_LIGHT = 3.45  # the irradiance on the floor under the gradient sky and its sun

# The gradient's radiance against the sine of the elevation, chosen by eye.
GRADIENT = {
    -1.0: (0.3, 0.3, 0.32),
    -0.15: (0.5, 0.52, 0.56),
    0.0: (1.05, 1.08, 1.1),
    0.15: (0.62, 0.76, 0.98),
    0.45: (0.28, 0.42, 0.68),
    1.0: (0.13, 0.23, 0.48),
}


class _SoftBox(NamedTuple):
    """A rectangular lamp of the studio. Its angles are in degrees."""

    azimuth: float  # from +z toward +x
    elevation: float
    width: float
    height: float
    radiance: Vec


# The studio, chosen by eye.
_SOFT_BOXES = (
    _SoftBox(-62, 40, 26, 44, (12.6, 12.0, 11.1)),
    _SoftBox(75, 30, 10, 46, (6.0, 6.4, 7.2)),
    _SoftBox(175, 56, 52, 18, (5.6, 5.6, 5.6)),
)
_BACKDROP_AT_HORIZON = 0.42  # its radiance over the floor's
_BACKDROP_OVERHEAD = 0.1
_BACKDROP_HEIGHT = 0.45  # the sine of the elevation over which it goes from one to the other

# Optical depths of the air at 610, 550 and 460 nm. Molecules follow Rayleigh's λ^-4 law, and a
# light haze follows Ångström's, with an exponent of 1.3.
_WAVELENGTHS = np.array([610, 550, 460]) / 550
RAYLEIGH = 0.098 * _WAVELENGTHS**-4
HAZE = 0.1 * _WAVELENGTHS**-1.3
HAZE_ANISOTROPY = 0.65
_AIR_DEPTH = RAYLEIGH + HAZE
_HIGH_SUN = 0.8  # the sine of the elevation at which the sun has its usual irradiance
_SCATTERING_ORDERS = 8
_DUSK_RATE = 30  # at which the sky darkens, per unit of the sine of the sun's depression
_GROUND_HAZE_DEPTH = 0.3  # the sine of the depression over which the horizon fades into the ground


class Studio(NamedTuple):
    """Three soft boxes, in front of a backdrop that goes on from the floor."""

    floor: Vec  # its reflectance


class Daylight(NamedTuple):
    """Sunlight that a clear atmosphere has scattered."""

    sun: Vec  # unit, toward it
    floor: Vec


def _monotone_slopes(gaps: Array, secants: Array) -> Array:
    """Return the slope at each knot of a monotone cubic (Fritsch and Butland, 1984)."""
    before = secants[:-1]
    after = secants[1:]
    weight_before = gaps[:-1] + 2 * gaps[1:]
    weight_after = 2 * gaps[:-1] + gaps[1:]
    harmonic_mean = (weight_before + weight_after) / (weight_before / before + weight_after / after)
    inner = np.where(before * after > 0, harmonic_mean, 0)

    # At the two ends, a parabola through three knots gives the slope.
    end = [0, -1]
    beside = [1, -2]
    ends = secants[end] + (secants[end] - secants[beside]) * gaps[end] / (gaps[end] + gaps[beside])
    first, last = np.where(ends * secants[end] > 0, ends, 0)
    return np.vstack([first, inner, last])


def gradient_radiance(heights: Array) -> Array:
    """Return the gradient's (N, 3) radiance at the sines of N elevations.

    It equals SciPy's `PchipInterpolator`, which takes 0.6 s to import.
    """
    knots = np.array(list(GRADIENT))
    colors = np.array(list(GRADIENT.values()))
    gaps = np.diff(knots)[:, None]
    secants = np.diff(colors, axis=0) / gaps
    slopes = _monotone_slopes(gaps, secants)

    i = (np.searchsorted(knots, heights) - 1).clip(0)
    t = (heights - knots[i])[:, None] / gaps[i]
    bend = (1 - t) * (slopes[i] - secants[i]) - t * (slopes[i + 1] - secants[i])
    return np.asarray(colors[i] + gaps[i] * t * (secants[i] + (1 - t) * bend))


def directions(height: int, width: int) -> Array:
    """Return the (H, W, 3) direction of each texel of a map."""
    rows = np.linspace(0, np.pi, height)
    columns = (np.arange(width) + 0.5) * 2 * np.pi / width
    polar, longitude = np.meshgrid(rows, columns, indexing="ij")
    ring = np.sin(polar)
    return np.stack([ring * np.sin(longitude), np.cos(polar), -ring * np.cos(longitude)], 2)


def _soft_box_radiance(box: _SoftBox, toward: Array) -> Array:
    """Return its radiance from (..., 3) directions. Its edges are soft, and its ends dimmer."""
    azimuth, elevation, width, height = np.radians(box[:4])
    ring = np.cos(elevation)
    ahead = np.array([ring * np.sin(azimuth), np.sin(elevation), ring * np.cos(azimuth)])
    right = np.array([np.cos(azimuth), 0, -np.sin(azimuth)])
    up = np.cross(ahead, right)

    # Both are 0 in its middle, and 1 at its edges.
    depth = np.maximum(toward @ ahead, 1e-3)
    x = np.abs(toward @ right) / depth / np.tan(width / 2)
    y = np.abs(toward @ up) / depth / np.tan(height / 2)

    coverage = ((1 - x) * 6).clip(0, 1) * ((1 - y) * 10).clip(0, 1)
    dimming = 1 - 0.3 * y.clip(0, 1) ** 2
    return np.asarray((coverage * dimming)[..., None] * box.radiance)


def studio_texels(studio: Studio) -> Array:
    """Return the studio's map."""
    toward = directions(193, 384)
    lowness = np.exp(-((toward[..., 1:2].clip(0) / _BACKDROP_HEIGHT) ** 2))
    backdrop = _BACKDROP_OVERHEAD + (_BACKDROP_AT_HORIZON - _BACKDROP_OVERHEAD) * lowness

    sky = backdrop * studio.floor * (USUAL_LIGHT / math.pi)
    for box in _SOFT_BOXES:
        sky = sky + _soft_box_radiance(box, toward)
    return np.asarray(sky)


def air_mass(sine: Array | float) -> Array:
    """Return the path through the air at an elevation, over that straight up (Rozenberg, 1966)."""
    up = np.maximum(sine, 0.0)
    return np.asarray(1 / (up + 0.025 * np.exp(-11 * up)))


def sunlight(sine: float) -> Array:
    """Return the sun's RGB at an elevation, over that of a high one, which is white."""
    return np.asarray(np.exp(_AIR_DEPTH * (air_mass(_HIGH_SUN) - air_mass(sine))))


def scattered_once(toward: Array, sun: Vec) -> Array:
    """Return the radiance from (..., 3) directions, for a unit of irradiance above an even layer.

    With the air masses m of the view and s of the sun, and the optical depth τ, it is the phase
    function times m (exp(-τs) - exp(-τm)) / (m - s).
    """
    cosine = (toward @ sun)[..., None]
    g = HAZE_ANISOTROPY
    by_molecules = RAYLEIGH * 0.75 * (1 + cosine**2)
    by_haze = HAZE * (1 - g * g) / (1 + g * g - 2 * g * cosine) ** 1.5
    phase = (by_molecules + by_haze) / (4 * math.pi * _AIR_DEPTH)

    view_mass = air_mass(toward[..., 1:2])
    sun_mass = air_mass(sun[1])
    difference = np.maximum(np.abs(view_mass - sun_mass), 1e-6)
    transmittance = np.exp(-_AIR_DEPTH * np.minimum(view_mass, sun_mass))
    along_view = view_mass * transmittance * -np.expm1(-_AIR_DEPTH * difference) / difference
    return np.asarray(phase * along_view)


def daylight_texels(daylight: Daylight) -> Array:
    """Return daylight's map. Light that scatters again, or off the ground, is taken as even."""
    above, below = np.split(directions(129, 128), [65])
    cosines = above[:, 0, 1]
    row_areas = np.sqrt(1 - cosines**2)

    sun_sine = daylight.sun[1]
    above_the_air = SUNSHINE["daylight"] * np.exp(_AIR_DEPTH * air_mass(_HIGH_SUN))
    above_the_air *= math.exp(_DUSK_RATE * min(sun_sine, 0))
    single_scattering = above_the_air * scattered_once(above, daylight.sun)
    sun_on_ground = SUNSHINE["daylight"] * sunlight(sun_sine) * max(sun_sine, 0)
    opacity = -np.expm1(-_AIR_DEPTH * air_mass(above[..., 1:2]))

    sky = single_scattering
    for _ in range(_SCATTERING_ORDERS):
        sky_on_ground = np.average(sky.mean(1), 0, row_areas * cosines)
        ground = daylight.floor * (sun_on_ground / math.pi + sky_on_ground)
        mean_radiance = (np.average(sky.mean(1), 0, row_areas) + ground) / 2
        sky = single_scattering + mean_radiance * opacity

    haze = np.exp(below[..., 1:2] / _GROUND_HAZE_DEPTH)
    return np.concatenate([sky, ground + haze * (sky[-1] - ground)])
