"""TEMPORARY: old forms."""

import numpy as np

from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import Vec, func, qd
from volfluid.renderers.lights import directional
from volfluid.renderers.lights.metering import exposure_stops, floor_irradiance
from volfluid.renderers.lights.sky import load_sky
from volfluid.renderers.lights.sun import make_sun

_Sun, _Table, _at = directional.DirectionalLight, directional.LightTable, directional.light_at


def lamp_table(lamps, device):  # type: ignore
    rows = np.pad(np.hstack([lamps.directions, lamps.irradiances]), [(0, 1), (0, 1)])
    return _Table(upload(rows.ravel(), device), len(lamps.directions))


def light_on_floor(scene, device):  # type: ignore
    return floor_irradiance(make_sun(scene.environment), load_sky(scene.environment, device))


def exposure_of(scene, device):  # type: ignore
    sky = load_sky(scene.environment, device) if scene.render.exposure == "auto" else None
    return exposure_stops(scene.render.exposure, scene.environment, sky)


@func
def sample_light(sun: _Sun, lamps: _Table, source: int, u: float) -> tuple[Vec, Vec]:
    way, irradiance = sun.direction, sun.irradiance
    if source == 1:
        way, irradiance, _radius = _at(lamps, qd.min(int(u * lamps.count), lamps.count - 1))
        irradiance *= lamps.count
    return way, irradiance
