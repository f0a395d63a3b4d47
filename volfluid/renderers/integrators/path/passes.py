"""Run a pass of a path integrator in parts, each with its own photons and its own instant."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from volfluid.core.maths.tensors import GOLDEN_STEP, R2_STEPS
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.integrators.path.delta_tracking import trace_smoke_paths
from volfluid.renderers.integrators.path.integrator import trace_paths
from volfluid.renderers.integrators.path.lighting import PathLights
from volfluid.renderers.integrators.path.state import SamplePass
from volfluid.renderers.integrators.photon_mapping import random_caustics
from volfluid.renderers.integrators.single_scattering import march_volume
from volfluid.renderers.integrators.whitted.adaptive import Detail, render_adaptive
from volfluid.renderers.intersect import media_at
from volfluid.renderers.irradiance.caustics import PhotonSource, photon_sources
from volfluid.renderers.irradiance.frame_lights import light_set_of, lights_of
from volfluid.renderers.irradiance.layout import empty_lighting
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.whitewater import with_foam
from volfluid.renderers.lights.directional import light_table
from volfluid.renderers.lights.key_and_fill import MOST_LAMPS, KeyAndFill
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.prepared_media import density_grid
from volfluid.renderers.world.traceable import Traceable

MOST_PER_PASS = 64  # samples per pixel
_FEWEST_PER_PART = 2
_PHOTON_COARSENESS = 0.7  # the photons' pitch over `raymarch`'s, at one `photon_samples`
_MOVING_PHOTON_SAMPLES = 4  # for one sample at one instant
_GEOMETRY_BOUNCES = 10  # in place of `render.bounces`, which paths ignore; it is that key's default

PassRunner = Callable[[SamplePass], None]


def _photon_sources(
    prepared: PreparedFrame, lights: KeyAndFill, work: SamplePass
) -> list[PhotonSource]:
    """Return the lights' grids of photons, shifted anew for each pass."""
    coarseness = _PHOTON_COARSENESS / math.sqrt(work.photon_samples)
    shift = work.number * R2_STEPS[0] % 1, work.number * R2_STEPS[1] % 1
    return photon_sources(prepared, lights, coarseness, shift, fill_photons=1.0)


def _caustics(prepared: PreparedFrame, traceable: Traceable, work: SamplePass) -> Lighting:
    """Shoot the photons of one pass, and return their light."""
    lights = lights_of(prepared, MOST_LAMPS, work.number)
    sources = _photon_sources(prepared, lights, work)
    return with_foam(prepared, random_caustics(prepared, traceable, lights, sources, work.number))


def _parts_for_photons(prepared: PreparedFrame, work: SamplePass) -> int:
    """Return into how many parts to split a pass, if its photons do not fit in one light's view."""
    sources = _photon_sources(prepared, lights_of(prepared, MOST_LAMPS), work)
    # By what factor each light has too few photons, since their number goes as 1 / pitch².
    shortfalls = [(source.pitch / source.wanted_pitch) ** 2 for source in sources if source.view]
    # Each part shoots one view's photons, which suffice for `photon_samples` / shortfall samples.
    parts = round(max(shortfalls, default=1.0) * work.samples_per_pixel / work.photon_samples)
    return max(min(parts, work.samples_per_pixel // _FEWEST_PER_PART), 1)


def _split_pass(
    context: RenderContext, work: SamplePass, parts: int
) -> Iterator[tuple[RenderContext, SamplePass]]:
    """Yield the `parts` of a pass. With an open shutter, each sample has its own instant."""
    if context.shutter:
        parts = work.samples_per_pixel
        work = replace(work, photon_samples=min(work.photon_samples, _MOVING_PHOTON_SAMPLES))

    for part in range(parts):
        first = work.counts * part // parts
        end = work.counts * (part + 1) // parts
        number = (work.number * MOST_PER_PASS + part) % (1 << 30) + 1  # a seed, so positive
        shutter_share = (part / parts + work.number * GOLDEN_STEP) % 1
        own_work = replace(work, number=number, done=work.done + first, counts=end - first)
        yield context.at_shutter_time(shutter_share), own_work


def _path_lights(prepared: PreparedFrame) -> PathLights:
    key, fill, _total = lights_of(prepared, MOST_LAMPS)
    lamps = fill if key.is_sun else [*fill, key]
    return PathLights(light_set_of(prepared), light_table(lamps, prepared.device))


def liquid_passes(context: RenderContext) -> tuple[RawImage, PassRunner]:
    """Return a picture that has the liquid's mask, normals and depth, and the way to run a pass."""
    prepared = context.prepared
    lights = _path_lights(prepared)

    def run_pass(work: SamplePass) -> None:
        for instant, part in _split_pass(context, work, _parts_for_photons(prepared, work)):
            traceable = instant.prepared.with_liquid(prepared.surface_kind)
            light = _caustics(instant.prepared, traceable, part)
            eye_medium = int(media_at(traceable, instant.eye))
            trace_paths(
                *traceable, light, instant.sky.sharp, lights, instant.view, eye_medium, part
            )

    traceable = prepared.with_liquid(prepared.surface_kind)
    render = replace(context.settings.render, bounces=_GEOMETRY_BOUNCES)
    light = empty_lighting(prepared)
    return render_adaptive(context.with_render(render), traceable, light, Detail.GEOMETRY), run_pass


def smoke_passes(context: RenderContext) -> tuple[RawImage, PassRunner]:
    """As `liquid_passes`, for smoke."""
    prepared = context.prepared
    density = density_grid(prepared)
    lights = light_set_of(prepared)

    def run_pass(work: SamplePass) -> None:
        for instant, part in _split_pass(context, work, 1):
            solids = instant.prepared.without_liquid
            trace_smoke_paths(*solids, density, instant.sky.sharp, lights, instant.view, part)

    geometry, _transmittance = march_volume(context, density)
    return geometry, run_pass
