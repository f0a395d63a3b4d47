"""A prepared frame's lights, in the two forms that integrators take."""

from volfluid.renderers.lights.key_and_fill import KeyAndFill, key_and_fill
from volfluid.renderers.lights.light_set import LightSet, make_light_set
from volfluid.renderers.lights.sample import LightSources
from volfluid.renderers.prepared import PreparedFrame, per_frame


def lights_of(prepared: PreparedFrame, most: int, seed: int | None = None) -> KeyAndFill:
    """Return the frame's `key_and_fill` lights, for shooting photons."""
    return key_and_fill(prepared.sun, prepared.sky, most, prepared.has_floor, seed)


@per_frame
def light_set_of(prepared: PreparedFrame) -> LightSet:
    """Return the frame's lights, for `sample_light`."""
    environment = prepared.settings.environment
    sources = LightSources(environment, prepared.sky.lamps, prepared.spacing, prepared.origin)
    return make_light_set(sources, prepared.device)
