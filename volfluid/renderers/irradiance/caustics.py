"""Caustics and soft shadows: the irradiance maps that each light's photons give."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from volfluid.core.maths.inline import FAR, lesser
from volfluid.core.runtime import Cost, Floats, func, kernel, qd, schedule, span, tasks
from volfluid.core.statistics.bounds import enclosing
from volfluid.renderers.cameras.view import View
from volfluid.renderers.irradiance.density_estimation import (
    COARSEST,
    FloorAreas,
    IrradianceSamples,
    estimate_irradiance,
)
from volfluid.renderers.irradiance.frame_lights import lights_of
from volfluid.renderers.irradiance.layout import (
    empty_lighting,
    floor_area,
    light_view,
    map_size,
    photon_pitch,
    solids_extent,
    square_floor_area,
    widened,
    with_shadow_map,
)
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.photons import Photons
from volfluid.renderers.irradiance.shadow_photons import (
    OVERLAP,
    penumbra,
    refractor_shadow_photons,
    solid_shadow_photons,
)
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.lights.key_and_fill import FEW_LAMPS, KeyAndFill
from volfluid.renderers.media.streaks import streak_shadow
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.prepared_media import streaks_of
from volfluid.renderers.shapes.hit import MISS
from volfluid.renderers.textures.images import beside
from volfluid.solids.transforms import Array

# These trade the time against the sharpness of the maps.
_FILL_PHOTONS = (
    14.0  # a fill light with a share s of all light gets this x s times the key's photons
)
_COARSEST_FILL = 6.0  # times the key light's pitch
_REFLECTION_COARSENESS = 2.0  # the pitch of reflected photons, over their light's
_SOLID_TEXEL = 1.25  # times the finest pitch
_MOST_FLOOR_TEXELS = 1_500_000

# The floor's maps. The near one follows a light's shadows down to these sines of its elevation. The
# key light's shadow is sharp at any length, and so must be the light within it.
_LOWEST_KEY = 0.035
_LOWEST_FILL = 0.2
# How far each map reaches beyond the shadows, over the height of what casts them.
_NEAR_REACH = 0.6
_FAR_REACH = 3.6  # of its first layer
_NEAR_BORDER = 0.3  # of its margin, over which the far map takes over
_FAR_SIDE = 128  # texels
_FAR_BORDER = 16.0  # texels

# Returns a light's photons, one for each pixel of the light's view.
Shoot = Callable[[DirectionalLight, View], Photons]


class PhotonSource(NamedTuple):
    """A light, and the layout of its photons."""

    light: DirectionalLight
    pitch: float  # between its photons
    wanted_pitch: float  # `pitch` is larger where this would give too many photons for one view
    view: View | None  # None if they would meet nothing that bends them
    is_key: bool


def photon_sources(
    prepared: PreparedFrame,
    lights: KeyAndFill,
    coarseness: float = 1.0,
    shift: tuple[float, float] = (0, 0),
    fill_photons: float = _FILL_PHOTONS,
) -> list[PhotonSource]:
    """Lay out the photons of each light that shines. A brighter fill light gets more."""
    sources = []
    for light in (lights.key, *lights.fill):
        if not any(light.irradiance):
            continue
        is_key = light is lights.key
        own_coarseness = coarseness
        if not is_key:
            own_coarseness *= min((fill_photons * lights.share(light)) ** -0.5, _COARSEST_FILL)

        view = light_view(prepared, light, own_coarseness, shift)
        wanted = own_coarseness * photon_pitch(prepared)
        pitch = 1 / view.focal if view else wanted
        sources.append(PhotonSource(light, pitch, wanted, view, is_key))
    return sources


@func
def _gap_squared(photons: Photons, view: View, x: int, y: int, axis: int) -> float:
    """Return how far from photon (x, y) its nearer neighbour along an `axis` lands, squared.

    With no neighbour that lands it is FAR, which spreads the photon as wide as the maps allow.
    """
    photon = y * view.width + x
    neighbours = qd.Vector(beside(photon, x, y, view.width, view.height, axis))
    nearest = FAR
    for k in qd.static(range(2)):
        other = neighbours[k]
        if other != photon and photons.primitive[other] > MISS:
            gap = photons.position[other] - photons.position[photon]
            nearest = lesser(nearest, gap.norm_sqr())
    return nearest


@kernel
def _footprints(light: DirectionalLight, view: View, photons: Photons, out: Floats) -> None:
    """Estimate each photon's footprint, from where its neighbours in the light's view land.

    It is the gap along x or along y, whichever is larger, widened by the light's own size.
    """
    schedule(Cost.ROW)
    for task in range(tasks(view.height, view.width)):
        y, first, end = span(task, view.width)
        for x in range(first, end):
            photon = y * view.width + x
            variance = 0.0
            if photons.primitive[photon] > MISS:
                for axis in qd.static(range(2)):
                    variance = qd.max(
                        variance, OVERLAP**2 * _gap_squared(photons, view, x, y, axis)
                    )

                depth = (photons.position[photon] - view.position).dot(view.forward)
                cosine = photons.normal[photon].dot(light.direction)
                variance += (
                    penumbra(light.radius, depth - photons.first_hit_depth[photon], cosine) ** 2
                )
            out[photon] = qd.sqrt(variance)


def _height_over_floor(prepared: PreparedFrame, casters: Array) -> float:
    """Return how high (2, 3) `casters` reach above the floor, or 0 if there is none."""
    if not prepared.has_floor:
        return 0.0
    return float(max(casters[1, 1] - prepared.geometry.floor_height, 0))


def _shadow_offset(source: PhotonSource, height: float) -> Array:
    """Return the way from a point at a `height` to its shadow, as far as the near map follows."""
    toward = np.array(source.light.direction)
    lowest = _LOWEST_KEY if source.is_key and toward[1] > 0 else _LOWEST_FILL
    return np.asarray(-toward * height / max(toward[1], lowest))


def _lit_areas(prepared: PreparedFrame, sources: list[PhotonSource], casters: Array) -> FloorAreas:
    """Lay out a fine map around (2, 3) `casters` and their shadows, and a coarse one around it."""
    height = _height_over_floor(prepared, casters)
    shadows = [casters + _shadow_offset(source, height) for source in sources]
    shaded = enclosing([casters, *shadows])

    # A low light's photons land farther apart, and would leave stripes on finer texels.
    texel = min(source.pitch / max(source.light.direction[1], 0.5) for source in sources)
    margin = _NEAR_REACH * height + 4 * max(source.pitch for source in sources)
    near = floor_area(prepared, widened(shaded, margin), float(texel), _MOST_FLOOR_TEXELS, COARSEST)

    far_bounds = widened(shaded, margin * _FAR_REACH / _NEAR_REACH)
    far = square_floor_area(prepared, far_bounds, near.texel, _FAR_SIDE)
    near_border = _NEAR_BORDER * margin / near.texel
    return FloorAreas(replace(near, border=near_border), replace(far, border=_FAR_BORDER))


class _PhotonPass:
    """Shoots the photons of one light at a time, so that only those are in memory.

    Attributes:
        unit: the power that a sample of 1 stands for, which keeps the fixed-point sums in range.
        key_shadow: the key light's view, and the coverage and the depth of liquid and glass in it.
            It is set once `caustics_and_shadows` has yielded that light's photons.
    """

    def __init__(
        self, prepared: PreparedFrame, lights: KeyAndFill, sources: list[PhotonSource], shoot: Shoot
    ) -> None:
        self.unit = max(max(source.light.irradiance) * source.pitch**2 for source in sources)
        self.key_shadow: tuple[View, Tensor, Tensor] | None = None
        self._prepared = prepared
        self._lights = lights
        self._sources = sources
        self._shoot = shoot

    def sharp_caustics(self) -> Iterator[IrradianceSamples]:
        """Yield each light's photons, not spread out."""
        for source in self._sources:
            if source.view is not None:
                photons = self._shoot(source.light, source.view)
                yield self._samples(source.light, source.view, photons, is_spread=False)

    def caustics_and_shadows(self, reflect: Shoot | None) -> Iterator[IrradianceSamples]:
        """Yield each light's photons, the fill lights' shadow photons, and any reflected ones."""
        prepared = self._prepared
        for light, pitch, _wanted_pitch, view, is_key in self._sources:
            shadow_tint = tuple(-channel * pitch**2 / self.unit for channel in light.irradiance)
            if not is_key and solids_extent(prepared) is not None:
                share = self._lights.share(light)
                for shadow in solid_shadow_photons(prepared, light, pitch, share):
                    yield replace(shadow, tint=shadow_tint)
            if view is None:
                continue

            photons = self._shoot(light, view)
            yield self._samples(light, view, photons)
            if is_key:
                self.key_shadow = view, photons.shadow_coverage, photons.first_hit_depth
            else:
                shadow = refractor_shadow_photons(prepared, light, view, photons)
                yield replace(shadow, tint=shadow_tint)

            if reflect is not None:
                coarseness = _REFLECTION_COARSENESS * pitch / photon_pitch(prepared)
                sparse_view = light_view(prepared, light, coarseness) or view
                yield self._samples(light, sparse_view, reflect(light, sparse_view))

    def _samples(
        self, light: DirectionalLight, view: View, photons: Photons, *, is_spread: bool = True
    ) -> IrradianceSamples:
        """Return the photons as light. Any whitewater dims them, and adds to their shadow."""
        filter_widths = torch.zeros_like(photons.primitive)
        if is_spread:
            _footprints(light, view, photons, filter_widths)

        power = photons.throughput
        if self._prepared.frame.whitewater:
            passing, foam_depth = streak_shadow(view, streaks_of(self._prepared))
            power = power * passing[:, None]
            photons.first_hit_depth = torch.where(
                photons.shadow_coverage > 0, photons.first_hit_depth, foam_depth
            )
            photons.shadow_coverage = 1 - (1 - photons.shadow_coverage) * passing

        tint = tuple(channel / view.focal**2 / self.unit for channel in light.irradiance)
        return IrradianceSamples(
            photons.position, photons.normal, power, photons.primitive, filter_widths, tint
        )


def _with_maps(
    prepared: PreparedFrame,
    light: Lighting,
    sources: list[PhotonSource],
    casters: Array,
    batches: Iterator[IrradianceSamples],
    unit: float,
) -> Lighting:
    """Return `light` with the irradiance maps that the `batches` of photons give."""
    areas = _lit_areas(prepared, sources, casters)
    size = map_size(prepared, _SOLID_TEXEL * min(source.pitch for source in sources))
    near, far, on_solids = estimate_irradiance(prepared, batches, areas, size, unit)

    solid_maps = pad(on_solids.view(-1), (0, 3))  # by a texel, as in `empty_lighting`
    return replace(light, caustics=near, far_caustics=far, solid_maps=solid_maps, map_size=size)


def key_and_fill_lighting(
    prepared: PreparedFrame,
    lights: KeyAndFill,
    sources: list[PhotonSource],
    shoot: Shoot,
    reflect: Shoot | None = None,
) -> Lighting:
    """Return the light of the `sources`, with caustics and shadows but no ambient light yet.

    Sparse photons are spread out, to smooth the maps. `reflect` shoots further, sparser photons,
    for the light that the first surface reflects.
    """
    light = empty_lighting(prepared, lights)
    solids = solids_extent(prepared) if lights.fill else None  # the key light has shadow rays
    casters = [box for box in (prepared.photon_target_bounds, solids) if box is not None]
    if solids is None and not any(source.view for source in sources):
        return light

    photons = _PhotonPass(prepared, lights, sources, shoot)
    batches = photons.caustics_and_shadows(reflect)
    light = _with_maps(prepared, light, sources, enclosing(casters), batches, photons.unit)
    if photons.key_shadow is not None:  # known only now that all the batches have been shot
        light = with_shadow_map(light, *photons.key_shadow)
    return light


def caustics_alone(
    prepared: PreparedFrame, lights: KeyAndFill, sources: list[PhotonSource], shoot: Shoot
) -> Lighting:
    """Return sharp and noisy caustics for a path tracer, which finds direct light by itself."""
    light = empty_lighting(prepared, lights._replace(fill=[]))
    casters = prepared.photon_target_bounds
    if casters is None or not any(source.view for source in sources):
        return light

    photons = _PhotonPass(prepared, lights, sources, shoot)
    return _with_maps(prepared, light, sources, casters, photons.sharp_caustics(), photons.unit)


def lighting_from_few_lights(
    prepared: PreparedFrame, shoot: Shoot, coarseness: float = 1.0
) -> Lighting:
    """Return `key_and_fill_lighting` for a method that must draw the liquid from each light."""
    lights = lights_of(prepared, FEW_LAMPS)
    return key_and_fill_lighting(
        prepared, lights, photon_sources(prepared, lights, coarseness), shoot
    )
