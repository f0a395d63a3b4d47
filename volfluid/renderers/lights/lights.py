"""A scene's directional lights: its sun and its sky's lamps. Also the exposure that suits them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from volfluid.core.maths.inline import load_vec
from volfluid.core.runtime import Floats, Vec, func, qd, vec
from volfluid.core.transfer import constant, upload
from volfluid.renderers.lights.computed_skies import USUAL_LIGHT
from volfluid.renderers.lights.lamps import Lamps
from volfluid.renderers.lights.sky import load_sky
from volfluid.renderers.lights.sun import DirectionalLight, sun_of
from volfluid.renderers.prepared import PreparedFrame
from volfluid.scene.schema import Scene
from volfluid.solids.shapes import Array

MOST_LAMPS = 24  # for a method that traces its photons
FEW_LAMPS = 5  # for one that must draw the liquid from each
_SHARP = 0.012  # a lamp of a smaller radius casts a shadow as the sun does
_BRIGHT = 0.1  # if it also gives this share of all light
_LEAST_BLUR = 0.1  # radians
_ROW = 7


@dataclass
class LightTable:
    """Directional lights, as kernels read them."""

    rows: Floats  # a direction, an irradiance and a radius for each; and a spare value
    count: int


class Lights(NamedTuple):
    """The key light gets shadow rays and a shadow map. Fill lights cast shadows by photons."""

    key: DirectionalLight  # the sun, or else a lamp like it. It may be dark
    fill: list[DirectionalLight]
    total: float  # the brightness of all these, and of the ambient sky

    def share(self, light: DirectionalLight) -> float:
        return sum(light.irradiance) / 3 / self.total


def light_table(lights: list[DirectionalLight], device: torch.device) -> LightTable:
    rows = (value for one in lights for value in (*one.direction, *one.irradiance, one.radius))
    return LightTable(constant((*map(float, rows), 0.0), device), len(lights))


def lamp_table(lamps: Lamps, device: torch.device) -> LightTable:
    """Return all the lamps' points, for a path tracer to pick from by `sample_light`."""
    rows = np.pad(np.hstack([lamps.directions, lamps.irradiances]), [(0, 1), (0, 1)])
    return LightTable(upload(rows.ravel(), device), len(lamps.directions))


def lights_of(prepared: PreparedFrame, most: int, seed: int | None = None) -> Lights:
    """Return the sun, and the sky's lamps merged into `most` lights or fewer.

    With a `seed`, each of those is a random point of what it stands for, which is unbiased.
    """
    sun, sky = sun_of(prepared.scene), load_sky(prepared.scene.environment, prepared.device)
    others, lamps = sun.glint + math.pi * sky.mean, sky.lamps
    groups = lamps.groups(most, others, prepared.has_floor)
    total = others + float(lamps.irradiances.sum()) / 3 or 1.0
    if seed is not None:
        random = np.random.default_rng(seed)
        ones = [lamps.merged(random.choice(group, 1)) for group in groups]
        fill = [
            replace(one, irradiance=tuple(len(group) * part for part in one.irradiance))
            for one, group in zip(ones, groups, strict=True)
        ]
        return Lights(sun, fill, total)
    lights = Lights(sun, [lamps.merged(group) for group in groups], total)
    sharp = (one for one in lights.fill if one.radius < _SHARP and lights.share(one) > _BRIGHT)
    if not sun.glint and (key := next(sharp, None)):
        return Lights(key, [one for one in lights.fill if one is not key], total)
    return lights


def light_on_floor(scene: Scene, device: torch.device) -> Array:
    """Return the RGB irradiance on an open floor, for a resolved `scene`."""
    sky, sun = load_sky(scene.environment, device), sun_of(scene)
    lamps = sky.lamps.directions[:, 1].clip(0) @ sky.lamps.irradiances
    return np.asarray(
        lamps + sky.irradiance + np.multiply(sun.irradiance, max(sun.direction[1], 0))
    )


def exposure_of(scene: Scene, device: torch.device) -> float:
    """Return `render.exposure` in stops, for a resolved `scene`.

    "auto" works as an incident-light meter does. It takes the irradiance from above or the mean
    over all sides, whichever is greater. So it is the same wherever the liquid and the camera go.
    """
    if scene.render.exposure != "auto":
        return scene.render.exposure
    sky, sun = load_sky(scene.environment, device), sun_of(scene)
    lamps = sky.lamps.irradiances.mean(1)
    above = float(light_on_floor(scene, device).mean())
    light = max(above, math.pi * sky.mean + (sun.glint + float(lamps.sum())) / 4)
    return round(math.log2(USUAL_LIGHT / light), 2) if light > 0 else 0.0


@func
def light_at(lights: LightTable, index: int) -> tuple[Vec, Vec, float]:
    """Return a light's direction, irradiance and radius."""
    at = index * _ROW
    return load_vec(lights.rows, at), load_vec(lights.rows, at + 3), lights.rows[at + 6]


@func
def sun_or_light(sun: DirectionalLight, lights: LightTable, index: int) -> tuple[Vec, Vec, float]:
    """As `light_at`, with the sun at an `index` of 0 and the `lights` after it."""
    way, irradiance, radius = sun.direction, sun.irradiance, sun.radius
    if index > 0:
        way, irradiance, radius = light_at(lights, index - 1)
    return way, irradiance, radius


@func
def sample_light(
    sun: DirectionalLight, lamps: LightTable, source: int, u: float
) -> tuple[Vec, Vec]:
    """Return the sun's direction and irradiance, or at `source` 1 a sample of the lamps'."""
    way, irradiance = sun.direction, sun.irradiance
    if source == 1:
        way, irradiance, _radius = light_at(lamps, qd.min(int(u * lamps.count), lamps.count - 1))
        irradiance *= lamps.count
    return way, irradiance


@func
def open_irradiance(lights: LightTable, normal: Vec) -> Vec:
    """Return what the lights give a surface that nothing shadows."""
    total, index = vec(0.0), 0
    while index < lights.count:
        direction, irradiance, _radius = light_at(lights, index)
        total, index = total + irradiance * qd.max(direction.dot(normal), 0.0), index + 1
    return total


@func
def blurred_lights(sun: DirectionalLight, lamps: LightTable, direction: Vec, blur: float) -> Vec:
    """Return the lights' radiance, each spread over an angle of `blur` and more.

    A few rays through a rough surface would find a small light only by luck, as sparkles.
    """
    total = vec(0.0)
    for index in range(lamps.count + 1):
        way, irradiance, radius = sun_or_light(sun, lamps, index)
        spread = blur**2 + 0.5 * radius**2 + _LEAST_BLUR**2
        spot = qd.exp((direction.dot(way) - 1.0) / spread) / (1.0 - qd.exp(-2.0 / spread))
        total += irradiance * (spot / (2 * math.pi * spread))  # von Mises and Fisher's density
    return total
