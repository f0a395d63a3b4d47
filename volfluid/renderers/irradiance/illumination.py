"""Fill a frame's irradiance maps by tracing: photons for lights, final gathering for the rest."""

import functools
from dataclasses import replace

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Static, kernel, qd, schedule
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.integrators.whitted.integrator import gatherer
from volfluid.renderers.intersect import intersect_solids
from volfluid.renderers.irradiance.ambient import gather_ambient, with_ambient
from volfluid.renderers.irradiance.caustics import Source, direct_lighting, few_lights, sources_of
from volfluid.renderers.irradiance.frame_lights import lights_of
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.photons import (
    FIRST_MIRRORED,
    STRONGEST,
    Photons,
    empty_photons,
    trace_photons,
)
from volfluid.renderers.irradiance.whitewater import with_foam
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.lights.key_and_fill import MOST_LAMPS, KeyAndFill
from volfluid.renderers.media.dense_grid import DenseGrid, grid_span
from volfluid.renderers.media.density import column_density
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.prepared_media import shading_density
from volfluid.renderers.shapes.hit import LIQUID, MISS
from volfluid.renderers.shapes.intersect import Traceable, World
from volfluid.renderers.subsurface.beams import beam_grid, empty_beam_sums
from volfluid.renderers.subsurface.scattering import with_scattering
from volfluid.renderers.world.materials import medium_of


def photon_lighting(
    prepared: PreparedFrame,
    traceable: Traceable,
    lights: KeyAndFill,
    sources: list[Source],
    seed: int,
) -> Lighting:
    """Return what the photons give. With a `seed` that is only caustics and beams."""
    pitch = min((source.pitch for source in sources), default=1.0)
    beams, seeds = empty_beam_sums(prepared, pitch, lights.total), iter(range(len(sources)))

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


@kernel(shapes=WITHOUT_LIQUID)
def _attenuate_sun(
    world: World, shapes: Static, density: DenseGrid, view: View, step: float, out: Photons
) -> None:
    """Send a photon straight through the medium from each pixel of the sun's `view`."""
    schedule(Cost.HEAVY)
    for photon in range(view.width * view.height):
        o, d = pixel_ray(view, photon % view.width + 0.5, photon // view.width + 0.5)
        hit = intersect_solids(world, shapes, o, d)
        depth = column_density(density, o, d, hit.distance, step)
        enter, _leave = grid_span(density, o, d)
        out.position[photon] = o + qd.select(hit.distance < FAR, hit.distance, 0.0) * d
        out.normal[photon] = hit.normal
        out.power[photon] = transmittance(medium_of(world.materials, LIQUID).extinction, depth)
        out.primitive[photon] = float(qd.select(depth > 1e-3, hit.primitive, MISS))
        out.coverage[photon], out.depth[photon] = float(depth > 1e-3), enter


def light_through_medium(prepared: PreparedFrame, density: DenseGrid) -> Lighting:
    """Return the direct light that passes a medium which does not refract."""
    shading = shading_density(prepared, density)

    def shoot(_: DirectionalLight, view: View) -> Photons:
        photons, step = empty_photons(view, prepared.device), prepared.scene.render.sun_step / 2
        _attenuate_sun(*prepared.without_liquid, shading, view, step, photons)
        return photons

    return few_lights(prepared, shoot, 1.5)
