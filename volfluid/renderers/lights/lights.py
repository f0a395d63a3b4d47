"""TEMPORARY: an old form."""

from volfluid.renderers.lights.metering import exposure_stops
from volfluid.resolving.look import environment_settings


def exposure_of(scene, device):  # type: ignore
    return exposure_stops(scene.render.exposure, environment_settings(scene.environment))
