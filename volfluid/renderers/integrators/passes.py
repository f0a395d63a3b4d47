"""Run a pass of a path tracer in parts, each with its own photons and its own instant."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from volfluid.core.maths.tensors import GOLDEN_STEP, R2_STEPS
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.features import WITH_VOLUME
from volfluid.renderers.integrators.adaptive import Detail, render_adaptive
from volfluid.renderers.integrators.delta_tracking import track_paths
from volfluid.renderers.integrators.path import WITH_MESH, Pass, PathLamps, trace_paths
from volfluid.renderers.integrators.single_scattering import march_volume
from volfluid.renderers.irradiance.caustics import Source, sources_of
from volfluid.renderers.irradiance.illumination import photon_lighting
from volfluid.renderers.irradiance.layout import unshadowed
from volfluid.renderers.irradiance.whitewater import with_foam
from volfluid.renderers.lights.lights import MOST_LAMPS, Lights, lamp_table, light_table, lights_of
from volfluid.renderers.lights.sun import sun_of
from volfluid.renderers.media.density import density_grid
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.intersect import media_at
from volfluid.renderers.shutter import instant

MOST_PER_PASS, _SHORTEST_PART = 64, 2  # samples per pixel
_PHOTON_PITCH = 0.7  # as a share of `raymarch`'s, at a `Pass.density` of 1
_MOVING_DENSITY = 4  # of photons, for one sample at one instant

Sampler = Callable[[Pass], None]


def _sources(prepared: PreparedFrame, lights: Lights, work: Pass) -> list[Source]:
    shift = work.number * R2_STEPS[0] % 1, work.number * R2_STEPS[1] % 1
    return sources_of(prepared, lights, _PHOTON_PITCH / math.sqrt(work.density), shift, 1.0)


def _parts(context: RenderContext, work: Pass, count: int) -> Iterator[tuple[RenderContext, Pass]]:
    """Split a pass. With an open shutter, each sample is a part, at an instant of its own."""
    if context.scene.camera.shutter:
        count, work = work.most, replace(work, density=min(work.density, _MOVING_DENSITY))
    for part in range(count):
        first, end = (work.counts * k // count for k in (part, part + 1))
        number = (work.number * MOST_PER_PASS + part) % (1 << 30) + 1
        own = replace(work, number=number, done=work.done + first, counts=end - first)
        yield instant(context, (part / count + work.number * GOLDEN_STEP) % 1), own


def _views_needed(prepared: PreparedFrame, work: Pass) -> int:
    """Return into how many parts to split a pass, if its photons do not fit in one view."""
    sources = _sources(prepared, lights_of(prepared, MOST_LAMPS), work)
    excess = max(((one.pitch / one.wanted) ** 2 for one in sources if one.view), default=1.0)
    return max(min(round(excess * work.most / work.density), work.most // _SHORTEST_PART), 1)


def surface_sampler(context: RenderContext) -> tuple[RawImage, Sampler]:
    """Return a picture that has the liquid's mask, normals and depth, and the way to sample it."""
    prepared, kind = context.prepared, context.prepared.surface_kind
    key, fill, _ = lights_of(prepared, MOST_LAMPS)
    merged = light_table(fill + [key] * (not key.glint), prepared.device)
    lamps = PathLamps(lamp_table(context.sky.lamps, prepared.device), merged)

    def sample(work: Pass) -> None:
        for now, part in _parts(context, work, _views_needed(prepared, work)):
            traceable = world, shapes = now.prepared.with_liquid(kind)
            lights = lights_of(now.prepared, MOST_LAMPS, part.number)
            sources = _sources(now.prepared, lights, part)
            light = photon_lighting(now.prepared, traceable, lights, sources, part.number)
            light, medium = with_foam(now.prepared, light), int(media_at(traceable, now.eye))
            shapes = shapes if shapes in WITH_VOLUME else WITH_MESH
            trace_paths(world, shapes, light, now.sky.sharp, lamps, now.view, medium, part)

    return render_adaptive(
        context, prepared.with_liquid(kind), unshadowed(prepared), Detail.GEOMETRY
    ), sample


def volume_sampler(context: RenderContext) -> tuple[RawImage, Sampler]:
    """As `surface_sampler`, for smoke."""
    grid, sun = density_grid(context.prepared), sun_of(context.scene)
    lamps = lamp_table(context.sky.lamps, context.prepared.device)

    def sample(work: Pass) -> None:
        for now, part in _parts(context, work, 1):
            track_paths(
                *now.prepared.without_liquid, grid, now.sky.sharp, sun, lamps, now.view, part
            )

    return march_volume(context, grid)[0], sample
