"""Final gathering: the sky's light and one diffuse bounce, found at sparse points and interpolated.

It is an irradiance cache on fixed points of the floor and the solids. Unlike Jensen's, it does not
start at the camera's hits, and its rays are shaded by an integrator and not from a photon map.
Every point keeps its rays from frame to frame, so the error is steady and does not flicker.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from volfluid.core.maths.tensors import GOLDEN_STEP
from volfluid.core.pytorch.transfer import constant, upload
from volfluid.core.runtime import Cost, Floats, Ints, Static, Vectors, floats, kernel, schedule
from volfluid.core.statistics.bounds import enclosing
from volfluid.renderers.features import Features
from volfluid.renderers.intersect import GLASS_FEATURES, media_at
from volfluid.renderers.irradiance.density_estimation import (
    IrradianceSamples,
    estimate_on_solids,
)
from volfluid.renderers.irradiance.gather_points import gather_points, golden_turns
from volfluid.renderers.irradiance.layout import border_fade, floor_area, solids_extent, widened
from volfluid.renderers.irradiance.maps import FloorMap, Lighting, blank_map
from volfluid.renderers.lights.sky import DIRECT, Sky, sky_radiance
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.samplers.directions import sample_cosine_hemisphere
from volfluid.renderers.shapes.geometry import EVERYTHING, intersect_geometry
from volfluid.renderers.shapes.hit import AIR, RAY_OFFSET, Ray, is_glass_medium
from volfluid.renderers.textures.images import resized, soften
from volfluid.renderers.world.traceable import Traceable, World

# These trade the time against the noise and the sharpness of the ambient light.
_RAYS = 24  # from each point
_POINT_GAP_IN_PIXELS = 12.0  # across the floor
_LEAST_FLOOR_GAP = 1.5  # spacings between its points
_MOST_FLOOR_POINTS = 4000

_PATTERN = 3  # sets of rays alternate along each side of the floor, and the blur averages them
_TURNS_PER_PHASE = 4.0  # by which a point's spiral of rays is turned about its normal
_LIFT = 0.3  # spacings off the surface: clear of the liquid that reaches into a solid
_FALLBACK_WEIGHT = 0.01  # of the values that fill in where a map has no points of its own
_FADING_SHARE = 0.7  # of the margin around the floor's map, over which that fades out


class Ambient(NamedTuple):
    """The gathered irradiance, for dry points and then for wet ones, in liquid or glass."""

    floor: FloorMap  # its change from that under an open sky
    solid_maps: Tensor | None  # (2, maps, COARSEST, COARSEST, 3)


class Gatherer(NamedTuple):
    """A world, and an integrator that returns the (N, 3) radiance along rays in it."""

    prepared: PreparedFrame
    traceable: Traceable
    # It takes the light so far, the sky, M origins, their media and a multiple of M directions.
    radiance: Callable[[Traceable, Lighting, Sky, Tensor, Tensor, Tensor], Tensor]


class _Gathered(NamedTuple):
    """What the rays of N points found."""

    radiance: Tensor  # (N x _RAYS, 3) along each ray
    open_sky: Tensor  # (N x _RAYS, 3) what each would have seen with nothing in the way
    layer_weights: Tensor  # (2, N, 1): 1 for each dry point, and then 1 for each wet one


@kernel
def _cosine_rays(
    sky: Sky, normals: Vectors, phases: Floats, directions: Vectors, open_sky: Vectors
) -> None:
    """Make a spiral of rays about each normal, shifted by its phase, and look up the open sky."""
    schedule(Cost.LIGHT)
    for ray in range(directions.shape[0]):
        point = ray // _RAYS
        index = ray % _RAYS
        u = (index + phases[point]) / _RAYS
        v = GOLDEN_STEP * index + _TURNS_PER_PHASE * phases[point]
        direction = sample_cosine_hemisphere(normals[point], u, v)
        directions[ray] = direction
        open_sky[ray] = sky_radiance(sky, direction, DIRECT)


@kernel(features=(Features.GLASS, GLASS_FEATURES))
def _stop_short_of_glass(
    world: World, features: Static, starts: Vectors, media: Ints, normals: Vectors, origins: Vectors
) -> None:
    """Put each of the lifted `origins` back to its start, if a surface of glass lies between."""
    schedule(Cost.HEAVY)
    for i in range(starts.shape[0]):
        ray = Ray(starts[i], normals[i], media[i])
        hit = intersect_geometry(world.geometry, features, ray, EVERYTHING, _LIFT)
        if hit.distance < _LIFT and is_glass_medium(hit.inside):
            origins[i] = starts[i]


def _ray_origins(traceable: Traceable, points: Tensor, normals: Tensor) -> Tensor:
    """Return where the rays of (N, 3) `points` start: off the surface, but not beyond glass."""
    origins = points.add(normals, alpha=_LIFT)
    if traceable.features.has_glass:
        starts = points.add(normals, alpha=RAY_OFFSET)
        media = media_at(traceable, starts)
        _stop_short_of_glass(*traceable.masked(GLASS_FEATURES), starts, media, normals, origins)
    return origins


def _spirals(prepared: PreparedFrame, normals: Tensor, phases: Tensor) -> Tensor:
    """Return (2, N, _RAYS, 3): the directions about N `normals`, and the open sky along each."""
    spirals = normals.new_empty((2, len(normals), _RAYS, 3))
    directions, open_sky = spirals.view(2, -1, 3)
    _cosine_rays(prepared.sky.coarse_ambient, normals, phases, directions, open_sky)
    return spirals


def _gather(
    gatherer: Gatherer, light: Lighting, points: Tensor, normals: Tensor, spirals: Tensor
) -> _Gathered:
    """Trace the rays of (N, 3) `points`, along their `_spirals`."""
    sky = gatherer.prepared.sky.coarse_ambient
    directions, open_sky = spirals.view(2, -1, 3)

    origins = _ray_origins(gatherer.traceable, points, normals)
    media = media_at(gatherer.traceable, origins)
    radiance = gatherer.radiance(gatherer.traceable, light, sky, origins, media, directions)

    is_dry = media[:, None] == AIR
    return _Gathered(radiance, open_sky, torch.stack([is_dry, ~is_dry]).float())


def _irradiance(radiance: Tensor) -> Tensor:
    """Return each point's (N, 3) irradiance, from the radiance along its cosine-weighted rays."""
    return math.pi * radiance.view(-1, _RAYS, 3).mean(1)


def _mean_of_each_layer(sums: Tensor, weights: Tensor) -> Tensor:
    """Divide the dry and the wet sums by their weights. A layer with no points takes the other."""
    shared_sums = sums.add(sums.sum(0), alpha=_FALLBACK_WEIGHT)
    shared_weights = weights.add(weights.sum(0), alpha=_FALLBACK_WEIGHT)
    return shared_sums / (shared_weights + 1e-20)


def _floor_points(prepared: PreparedFrame, area: FloorMap) -> tuple[Tensor, Tensor, Tensor]:
    """Return the middle of each texel, its normal, and its spiral. They share a few spirals."""
    z, x = np.indices((area.height, area.width)).reshape(2, -1)
    points = np.empty((len(x), 3))
    points[:, 0] = area.corner[0] + (x + 0.5) * area.texel
    points[:, 1] = prepared.geometry.floor_height
    points[:, 2] = area.corner[2] + (z + 0.5) * area.texel
    normals = prepared.tensor(np.tile([0, 1, 0], (len(points), 1)))

    phases = prepared.tensor((np.arange(_PATTERN**2) + 0.5) / _PATTERN**2)
    shared = _spirals(prepared, normals[: len(phases)], phases)
    chosen = upload(x % _PATTERN * _PATTERN + z % _PATTERN, prepared.device, torch.int64)
    return prepared.tensor(points), normals, shared.index_select(1, chosen)


def _gather_on_floor(gatherer: Gatherer, light: Lighting) -> FloorMap:
    """Return what the liquid and the solids change about the sky's light on the floor."""
    prepared = gatherer.prepared
    liquid = prepared.liquid_bounds if gatherer.traceable.has_liquid else None
    occluders = [box for box in (liquid, solids_extent(prepared)) if box is not None]
    if not prepared.has_floor or not occluders:
        return blank_map(prepared.device)

    bounds = enclosing(occluders)
    gap = max(_LEAST_FLOOR_GAP, _POINT_GAP_IN_PIXELS * prepared.pixel_width)
    tallness = max(bounds[1, 1] - prepared.geometry.floor_height, 0)
    margin = 0.5 * tallness + 3 * gap
    area = floor_area(prepared, widened(bounds, margin), gap, _MOST_FLOOR_POINTS, _PATTERN)

    gathered = _gather(gatherer, light, *_floor_points(prepared, area))
    change = _irradiance(gathered.radiance - gathered.open_sky)

    # The weights are blurred along as a fourth channel. A wider, weaker blur reaches the texels
    # across the waterline.
    weighted = gathered.layer_weights * pad(change, (0, 1), value=1.0)
    sums = soften(weighted.view(2, area.height, area.width, 4))
    sums.add_(soften(sums), alpha=_FALLBACK_WEIGHT**0.5)
    change = _mean_of_each_layer(*sums.split([3, 1], 3))
    change *= border_fade(area, _FADING_SHARE * margin / area.texel, prepared.device)

    texels = resized(change, (2 * area.height, 2 * area.width)).reshape(-1)
    return FloorMap(texels, area.corner, area.texel / 2, 2 * area.width, 2 * area.height)


def _gather_on_solids(gatherer: Gatherer, light: Lighting) -> Tensor:
    """Return `Ambient.solid_maps`."""
    prepared = gatherer.prepared
    points, normals, solids, gaps = map(prepared.tensor, gather_points(prepared.instances))
    phases = prepared.tensor(golden_turns(len(points)).numpy())
    gathered = _gather(gatherer, light, points, normals, _spirals(prepared, normals, phases))
    irradiance = _irradiance(gathered.radiance)

    # Three sets of maps: the dry light, the wet light, and their weights. Maps are RGB, so the dry
    # weight goes in red and the wet one in green.
    scale = irradiance.max() + 1e-20  # into the range of the fixed-point sums
    dry, wet = gathered.layer_weights * (irradiance / scale)
    both_weights = pad(gathered.layer_weights[..., 0].T, (0, 1))
    maps = torch.stack(
        [
            estimate_on_solids(prepared, IrradianceSamples(points, normals, power, solids, gaps))
            for power in map(floats, (dry, wet, both_weights))
        ]
    )
    maps.add_(maps.mean((2, 3), keepdim=True), alpha=_FALLBACK_WEIGHT)

    weights = maps[2, ..., :2, None].movedim(3, 0)
    return scale * _mean_of_each_layer(maps[:2], weights)


def gather_ambient(gatherer: Gatherer, direct: Lighting) -> Ambient:
    """Return the sky's light and one bounce of the `direct` light, past the solids and any liquid.

    The floor's rays see solids that an open sky lights. The solids' rays then see that floor.
    """
    prepared = gatherer.prepared
    skylight = prepared.sky.irradiance
    open_maps = direct.solid_maps.view(-1, 3) + constant(skylight, prepared.device)
    guess = replace(direct, skylight=skylight, solid_maps=open_maps.view(-1))

    floor = _gather_on_floor(gatherer, guess)
    if prepared.instances.map_count == 0:
        return Ambient(floor, None)
    return Ambient(floor, _gather_on_solids(gatherer, replace(guess, skylight_change=floor)))


def with_ambient(prepared: PreparedFrame, direct: Lighting, ambient: Ambient) -> Lighting:
    """Return the `direct` lighting with the sky's light and the gathered `ambient` added."""
    light = replace(direct, skylight=prepared.sky.irradiance, skylight_change=ambient.floor)
    if ambient.solid_maps is None:
        return light

    enlarged = resized(ambient.solid_maps.flatten(0, 1), (light.map_size, light.map_size))
    without_padding = direct.solid_maps[:-3]
    layers = without_padding + enlarged.reshape(2, -1)
    return replace(light, solid_maps=layers.view(-1), wet_offset=layers.shape[1] // 3)
