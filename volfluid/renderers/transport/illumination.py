"""Fill a frame's irradiance maps by tracing: photons for lights, final gathering for the rest."""

import functools
from dataclasses import replace

from volfluid.renderers.camera import View
from volfluid.renderers.lighting.ambient import gather_ambient, with_ambient
from volfluid.renderers.lighting.beams import beam_grid, empty_beams
from volfluid.renderers.lighting.caustics import Source, direct_lighting, sources_of
from volfluid.renderers.lighting.irradiance import Lighting
from volfluid.renderers.lighting.lights import MOST_LAMPS, Lights, lights_of
from volfluid.renderers.lighting.photons import FIRST_MIRRORED, STRONGEST, Photons, trace_photons
from volfluid.renderers.lighting.subsurface.scattering import with_scattering
from volfluid.renderers.lighting.sun import DirectionalLight
from volfluid.renderers.lighting.whitewater import with_foam
from volfluid.renderers.transport.whitted import gatherer
from volfluid.renderers.world.intersect import Traceable
from volfluid.renderers.world.prepared import PreparedFrame


def photon_lighting(
    prepared: PreparedFrame, traceable: Traceable, lights: Lights, sources: list[Source], seed: int
) -> Lighting:
    """Return what the photons give. With a `seed` that is only caustics and beams."""
    pitch = min((source.pitch for source in sources), default=1.0)
    beams, seeds = empty_beams(prepared, pitch, lights.total), iter(range(len(sources)))

    def shoot(light: DirectionalLight, view: View) -> Photons:
        own = seed and (seed + (next(seeds) << 24)) % (1 << 31)
        return trace_photons(traceable, beams, own, light, view)

    mirror = None
    if not seed and (prepared.has_finishes or lights.fill):  # little else lights their shadows
        mirror = functools.partial(trace_photons, traceable, beams, FIRST_MIRRORED)
    light = direct_lighting(
        prepared, lights, sources, shoot, mirror=mirror, caustics_only=bool(seed)
    )
    return replace(light, beams=beam_grid(beams))


def traced_lighting(prepared: PreparedFrame, traceable: Traceable) -> Lighting:
    """Return the light in one of the frame's worlds. It is computed once, for all views."""

    def compute() -> Lighting:
        lights, tracer = lights_of(prepared, MOST_LAMPS), gatherer(prepared, traceable)
        direct = photon_lighting(
            prepared, traceable, lights, sources_of(prepared, lights), STRONGEST
        )
        if prepared.turbidity:
            light = with_scattering(tracer, direct, prepared.turbidity)
        else:
            light = with_ambient(prepared, direct, gather_ambient(tracer, direct))
        return with_foam(prepared, light)

    return prepared.cached(("lighting", traceable.shapes), compute)
