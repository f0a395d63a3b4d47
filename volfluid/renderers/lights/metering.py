"""How much light a scene has, and the exposure that suits it."""

import math
from typing import Literal

import numpy as np
import torch

from volfluid.renderers.lights.computed_skies import USUAL_LIGHT
from volfluid.renderers.lights.directional import DirectionalLight, brightness, on_open_floor
from volfluid.renderers.lights.sky import SkyLight, make_sky
from volfluid.renderers.lights.sun import make_sun
from volfluid.scene.settings import EnvironmentSettings
from volfluid.solids.transforms import Array


def floor_irradiance(sun: DirectionalLight, sky: SkyLight) -> Array:
    """Return the RGB irradiance on a floor that nothing shadows."""
    from_lamps = sky.lamps.directions[:, 1].clip(0) @ sky.lamps.irradiances
    return np.asarray(from_lamps + sky.irradiance + on_open_floor(sun))


def exposure_stops(
    exposure: float | Literal["auto"], environment: EnvironmentSettings, sky: SkyLight | None = None
) -> float:
    """Return the setting `render.exposure` in stops. A caller that has the `sky` saves making it.

    "auto" works as an incident-light meter does. It takes the irradiance from above or the mean
    over all sides, whichever is greater. So it is the same wherever the liquid and the camera go.
    """
    if exposure != "auto":
        return exposure
    sky = sky or make_sky(environment, torch.device("cpu"))
    sun = make_sun(environment)

    from_above = float(floor_irradiance(sun, sky).mean())
    directional = brightness(sun) + float(sky.lamps.irradiances.mean(1).sum())
    all_around = math.pi * sky.mean + directional / 4  # a sphere has four times its shadow's area
    light = max(from_above, all_around)
    return round(math.log2(USUAL_LIGHT / light), 2) if light > 0 else 0.0
