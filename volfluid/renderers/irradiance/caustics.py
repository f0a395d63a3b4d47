"""Caustics and shadows: irradiance maps made from where each light's photons land."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from volfluid.core.maths.inline import FAR, lesser
from volfluid.core.runtime import Cost, Floats, kernel, qd, schedule, span, tasks
from volfluid.core.statistics.bounds import enclosing
from volfluid.renderers.cameras.view import View
from volfluid.renderers.irradiance.density_estimation import (
    COARSEST,
    IrradianceSamples,
    estimate_irradiance,
)
from volfluid.renderers.irradiance.frame_lights import lights_of
from volfluid.renderers.irradiance.layout import (
    fading,
    floor_area,
    light_view,
    map_size,
    photon_pitch,
    unshadowed,
    with_shadow,
)
from volfluid.renderers.irradiance.maps import FloorMap, Lighting
from volfluid.renderers.irradiance.photons import Photons
from volfluid.renderers.irradiance.shadows import (
    OVERLAP,
    liquid_shadow_photons,
    penumbra,
    solid_shadow_photons,
)
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.lights.key_and_fill import FEW_LAMPS, KeyAndFill
from volfluid.renderers.media.old import foam_shadow
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import MISS
from volfluid.renderers.textures.images import beside

_FILL_PHOTONS = 14.0  # for all light, over the key light's number
_COARSEST_FILL = 6.0  # times the key light's pitch
_FADE = 0.12  # of the floor map
_MOST_FLOOR_TEXELS = 1_500_000

Shoot = Callable[[DirectionalLight, View], Photons]


class Source(NamedTuple):
    """A light, and its photons' layout."""

    light: DirectionalLight
    pitch: float
    wanted: float  # it is finer where the photons would not fit in one view
    view: View | None  # None if they would meet nothing that bends them


@kernel
def _footprints(light: DirectionalLight, view: View, photons: Photons, out: Floats) -> None:
    """Estimate each photon's footprint, from where its neighbours in the light's view land.

    It is the distance to the nearer neighbour along x or along y, whichever is larger, widened by
    the light's own size.
    """
    schedule(Cost.ROW)
    for task in range(tasks(view.height, view.width)):
        y, first, end = span(task, view.width)
        for x in range(first, end):
            photon, widest = y * view.width + x, 0.0
            if photons.primitive[photon] > MISS:
                position = photons.position[photon]
                for axis in qd.static(range(2)):
                    nearest = FAR
                    others = qd.Vector(beside(photon, x, y, view.width, view.height, axis))
                    for k in qd.static(range(2)):
                        if others[k] != photon and photons.primitive[others[k]] > MISS:
                            gap = photons.position[others[k]] - position
                            nearest = lesser(nearest, gap.norm_sqr())
                    widest = qd.max(widest, OVERLAP**2 * nearest)
                way = (position - view.position).dot(view.forward) - photons.depth[photon]
                widest += (
                    penumbra(light.radius, way, photons.normal[photon].dot(light.direction)) ** 2
                )
            out[photon] = qd.sqrt(widest)


def sources_of(
    prepared: PreparedFrame,
    lights: KeyAndFill,
    coarseness: float = 1.0,
    shift: tuple[float, float] = (0, 0),
    fill_photons: float = _FILL_PHOTONS,
) -> list[Source]:
    """Lay out the photons of each light that shines. A dim light gets fewer."""
    sources = []
    for light in (light for light in (lights.key, *lights.fill) if any(light.irradiance)):
        own = (fill_photons * lights.share(light)) ** -0.5 if light is not lights.key else 1.0
        own = coarseness * min(own, _COARSEST_FILL)
        view, wanted = light_view(prepared, light, own, shift), own * photon_pitch(prepared)
        sources.append(Source(light, 1 / view.focal if view else wanted, wanted, view))
    return sources


def _area(prepared: PreparedFrame, sources: list[Source], with_solids: bool) -> FloorMap:
    """Return the part of the floor that the shadows and most of the caustics fall on."""
    specular = [] if prepared.specular_bounds is None else [prepared.specular_bounds]
    bounds = enclosing(specular + prepared.solid_bounds * with_solids)
    height = max(bounds[1, 1] - prepared.geometry.floor_height, 0) * prepared.has_floor
    ways = np.array([source.light.direction for source in sources])
    pitches = np.array([source.pitch for source in sources])
    cast = enclosing([bounds, *(bounds - way * height / max(way[1], 0.2) for way in ways)])
    cast += np.array([[-1], [1]]) * (0.6 * height + 4 * pitches.max())
    # A low light's photons land farther apart, and would leave stripes on finer texels.
    texel = float((pitches / ways[:, 1].clip(0.5)).min())
    return floor_area(prepared, cast, texel, _MOST_FLOOR_TEXELS, COARSEST)


def direct_lighting(
    prepared: PreparedFrame,
    lights: KeyAndFill,
    sources: list[Source],
    shoot: Shoot,
    *,
    mirror: Shoot | None = None,
    caustics_only: bool = False,
) -> Lighting:
    """Return the lighting that the `sources` of some `lights` give. It has no ambient light yet.

    Sparse photons are spread out, to smooth the maps. A path tracer takes `caustics_only`: sharp
    and noisy, with no direct light and no shadows. A `mirror` shoots further, sparser photons.
    """
    result = unshadowed(prepared, lights._replace(fill=[]) if caustics_only else lights)
    solids_cast = bool(lights.fill and prepared.solid_bounds and not caustics_only)
    if not solids_cast and not any(source.view for source in sources):
        return result
    gain = max(max(light.irradiance) * pitch**2 for light, pitch, *_ in sources)

    def landed(light: DirectionalLight, view: View, photons: Photons) -> IrradianceSamples:
        """Return the photons as light. Any whitewater dims them, and adds to their shadow."""
        power, spread = photons.power, torch.zeros_like(photons.primitive)
        if not caustics_only:
            _footprints(light, view, photons, spread)
        if prepared.frame.whitewater:
            passing, depth = foam_shadow(prepared, view)
            power = power * passing[:, None]
            photons.depth = torch.where(photons.coverage > 0, photons.depth, depth)
            photons.coverage = 1 - (1 - photons.coverage) * passing
        tint = tuple(part / view.focal**2 / gain for part in light.irradiance)
        return IrradianceSamples(
            photons.position, photons.normal, power, photons.primitive, spread, tint
        )

    key_shadows: list[tuple[View, Tensor, Tensor]] = []

    def batches() -> Iterator[IrradianceSamples]:
        """Shoot one light at a time, so that only its photons are in memory."""
        for light, pitch, _, view in sources:
            dark = tuple(-part * pitch**2 / gain for part in light.irradiance)
            if solids_cast and light is not lights.key:
                cast = solid_shadow_photons(prepared, light, pitch, lights.share(light))
                yield replace(cast, tint=dark)
            if view is None:
                continue
            photons = shoot(light, view)
            yield landed(light, view, photons)
            if light is not lights.key and not caustics_only:
                yield replace(liquid_shadow_photons(prepared, light, view, photons), tint=dark)
            elif not caustics_only:
                key_shadows.append((view, photons.coverage, photons.depth))
            if mirror and (
                sparse := light_view(prepared, light, 2 * pitch / photon_pitch(prepared))
            ):
                yield landed(light, sparse, mirror(light, sparse))

    area = _area(prepared, sources, solids_cast)
    size = map_size(prepared, 1.25 * min(source.pitch for source in sources))
    floor, solids = estimate_irradiance(prepared, batches(), area, size, gain)
    if key_shadows:
        result = with_shadow(result, *key_shadows[0])
    if mirror:  # reflections reach beyond the map, and its edge must not show
        floor *= fading(area, _FADE * min(area.width, area.height), prepared.device)
    caustics = replace(area, texels=floor.view(-1))
    return replace(
        result, caustics=caustics, solid_maps=pad(solids.view(-1), (0, 3)), map_size=size
    )


def few_lights(prepared: PreparedFrame, shoot: Shoot, coarseness: float = 1.0) -> Lighting:
    """Return `direct_lighting` for a method that must draw the liquid from each light."""
    lights = lights_of(prepared, FEW_LAMPS)
    return direct_lighting(prepared, lights, sources_of(prepared, lights, coarseness), shoot)
