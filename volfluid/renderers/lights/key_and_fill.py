"""Approximate the sun and a sky's lamps by a few directional lights, for shooting photons."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from volfluid.renderers.lights.directional import DirectionalLight, brightness
from volfluid.renderers.lights.sky import SkyLight

MOST_LAMPS = 24  # for a method that traces its photons
FEW_LAMPS = 5  # for one that must draw the liquid from each light

# With no sun, a lamp of a smaller radius and a greater share of all light is the key light.
_KEY_RADIUS = 0.012
_KEY_SHARE = 0.1


class KeyAndFill(NamedTuple):
    """The key light gets shadow rays and a shadow map. Fill lights cast shadows by photons."""

    key: DirectionalLight  # the sun, or else a lamp like it. It may be dark
    fill: list[DirectionalLight]
    total: float  # the brightness of all these, and of the ambient sky

    def share(self, light: DirectionalLight) -> float:
        """Return the part of all light that one of them gives."""
        return brightness(light) / self.total


def key_and_fill(
    sun: DirectionalLight, sky: SkyLight, most: int, has_floor: bool, seed: int | None = None
) -> KeyAndFill:
    """Return the sun, and the sky's lamps merged into `most` lights or fewer.

    With a `seed`, each of those is a random point of its cluster, which is unbiased.
    """
    lamps = sky.lamps
    other_light = brightness(sun) + math.pi * sky.mean
    clusters = lamps.clusters(most, other_light, has_floor)
    total = other_light + float(lamps.irradiances.sum()) / 3
    total = total or 1.0  # in the dark, every share is 0

    if seed is not None:
        random = np.random.default_rng(seed)
        fill = []
        for cluster in clusters:
            point = lamps.merged(random.choice(cluster, 1))
            irradiance = tuple(len(cluster) * channel for channel in point.irradiance)
            fill.append(replace(point, irradiance=irradiance))
        return KeyAndFill(sun, fill, total)

    lights = KeyAndFill(sun, [lamps.merged(cluster) for cluster in clusters], total)
    if any(sun.irradiance):
        return lights
    for lamp in lights.fill:
        if lamp.radius < _KEY_RADIUS and lights.share(lamp) > _KEY_SHARE:
            return KeyAndFill(lamp, [other for other in lights.fill if other is not lamp], total)
    return lights
