"""Photon mapping: fill a frame's irradiance maps, before any ray from the camera is traced.

Photons give the lights' caustics and shadows, and final gathering then gives the ambient light.
"""

import functools
import itertools
from dataclasses import replace

from volfluid.renderers.cameras.view import View
from volfluid.renderers.features import Features
from volfluid.renderers.integrators.photon import (
    FIRST_REFLECTED,
    MOSTLY_TRANSMITTED,
    attenuate_photons,
    trace_photons,
)
from volfluid.renderers.integrators.whitted.integrator import gatherer
from volfluid.renderers.irradiance.caustics import (
    PhotonSource,
    caustics_alone,
    key_and_fill_lighting,
    lighting_from_few_lights,
    photon_sources,
)
from volfluid.renderers.irradiance.final_gathering import gather_ambient, with_ambient
from volfluid.renderers.irradiance.frame_lights import lights_of
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.photons import Photons
from volfluid.renderers.irradiance.whitewater import with_foam
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.lights.key_and_fill import MOST_LAMPS, KeyAndFill
from volfluid.renderers.media.dense_grid import DenseGrid
from volfluid.renderers.prepared import PreparedFrame, per_frame
from volfluid.renderers.prepared_media import shading_density
from volfluid.renderers.subsurface.beams import BeamSums, beam_grid, empty_beam_sums
from volfluid.renderers.subsurface.scattering import with_scattering
from volfluid.renderers.world.traceable import Traceable

_MEDIUM_COARSENESS = 1.5  # the pitch of photons through a medium, whose shadow is soft anyway


def _empty_beams(
    prepared: PreparedFrame, lights: KeyAndFill, sources: list[PhotonSource]
) -> BeamSums:
    pitch = min((source.pitch for source in sources), default=1.0)
    return empty_beam_sums(prepared, pitch, lights.total)


def _photon_lighting(prepared: PreparedFrame, traceable: Traceable) -> Lighting:
    """Return the lights' direct light, caustics and shadows, with no noise."""
    lights = lights_of(prepared, MOST_LAMPS)
    sources = photon_sources(prepared, lights)
    beams = _empty_beams(prepared, lights, sources)

    shoot = functools.partial(trace_photons, traceable, beams, MOSTLY_TRANSMITTED)
    reflect = None
    # Reflections matter where little else lights a shadow.
    if prepared.has_specular_solids or lights.fill:
        reflect = functools.partial(trace_photons, traceable, beams, FIRST_REFLECTED)
    light = key_and_fill_lighting(prepared, lights, sources, shoot, reflect)
    return replace(light, beams=beam_grid(beams))


@per_frame
def _all_lighting(prepared: PreparedFrame, surface: Features) -> Lighting:
    """Compute `traced_lighting` for the world that has this kind of `surface`."""
    traceable = prepared.with_liquid(surface)
    direct = _photon_lighting(prepared, traceable)
    tracer = gatherer(prepared, traceable)
    if prepared.turbidity:
        light = with_scattering(tracer, direct, prepared.turbidity)
    else:
        light = with_ambient(prepared, direct, gather_ambient(tracer, direct))
    return with_foam(prepared, light)


def traced_lighting(prepared: PreparedFrame, traceable: Traceable) -> Lighting:
    """Return all light in a world that `with_liquid` gave. It is computed once, for all views."""
    return _all_lighting(prepared, traceable.features.surface)


def random_caustics(
    prepared: PreparedFrame,
    traceable: Traceable,
    lights: KeyAndFill,
    sources: list[PhotonSource],
    seed: int,
) -> Lighting:
    """Return noisy caustics and beams for one pass of a path tracer, from a positive `seed`."""
    beams = _empty_beams(prepared, lights, sources)
    seeds = itertools.count(seed, 1 << 24)  # one for each light

    def shoot(light: DirectionalLight, view: View) -> Photons:
        return trace_photons(traceable, beams, next(seeds) % (1 << 31), light, view)

    light = caustics_alone(prepared, lights, sources, shoot)
    return replace(light, beams=beam_grid(beams))


def light_through_medium(prepared: PreparedFrame, density: DenseGrid) -> Lighting:
    """Return the direct light that passes a medium which does not refract, such as smoke."""
    shadowing = shading_density(prepared, density)
    step = prepared.settings.render.sun_step / 2

    def shoot(_light: DirectionalLight, view: View) -> Photons:
        return attenuate_photons(prepared.without_liquid, shadowing, step, view)

    return lighting_from_few_lights(prepared, shoot, _MEDIUM_COARSENESS)
