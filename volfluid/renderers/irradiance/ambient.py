"""Final gathering: the sky's light and one diffuse bounce, found at sparse points and interpolated.

Every point keeps its rays from frame to frame, so the error is steady and does not flicker.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from volfluid.core.maths.tensors import GOLDEN_STEP, lattice
from volfluid.core.mesh import face_normals, points_on
from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import Cost, Floats, Vectors, floats, kernel, schedule
from volfluid.core.statistics.bounds import enclosing
from volfluid.renderers.intersect import media_at
from volfluid.renderers.irradiance.density_estimation import (
    COARSEST,
    IrradianceSamples,
    estimate_irradiance,
)
from volfluid.renderers.irradiance.layout import fading, floor_area
from volfluid.renderers.irradiance.maps import FloorMap, Lighting, blank_map
from volfluid.renderers.lights.sky import DIRECT, Sky, load_sky, sky_radiance
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.samplers.directions import sample_cosine_hemisphere
from volfluid.renderers.shapes.hit import AIR, LIQUID
from volfluid.renderers.shapes.instances import is_glass
from volfluid.renderers.shapes.intersect import Traceable
from volfluid.renderers.textures.images import resized, soften
from volfluid.solids.meshes.parts import Parts
from volfluid.solids.obstacles import Obstacle
from volfluid.solids.shapes import ShapeKind
from volfluid.solids.transforms import Array

_RAYS = 24
_PIXELS_PER_POINT = 12.0
_MOST_FLOOR_POINTS = 4000
_SOLID_POINTS = 400
_BORROWED = 0.01
_LIFT = 0.3  # spacings: clear of the liquid that reaches into a solid


class Ambient(NamedTuple):
    """The gathered irradiance, for dry points and then for wet ones."""

    floor: FloorMap
    solid_maps: Tensor | None  # (2, maps, COARSEST, COARSEST, 3)


class Gatherer(NamedTuple):
    """A world, and a tracer that returns the (N, 3) radiance along rays in it."""

    prepared: PreparedFrame
    traceable: Traceable
    # It takes the light so far, the sky, M origins, their media and a multiple of M directions.
    radiance: Callable[[Traceable, Lighting, Sky, Tensor, Tensor, Tensor], Tensor]


@kernel
def _fan(
    sky: Sky, normals: Vectors, phases: Floats, directions: Vectors, open_sky: Vectors
) -> None:
    """Make each point's rays, and find what each of them would see of an open sky."""
    schedule(Cost.LIGHT)
    for ray in range(directions.shape[0]):
        turn, phase = ray % _RAYS, phases[ray // _RAYS]
        way = sample_cosine_hemisphere(
            normals[ray // _RAYS], (turn + phase) / _RAYS, GOLDEN_STEP * turn + 4.0 * phase
        )
        directions[ray], open_sky[ray] = way, sky_radiance(sky, way, DIRECT)


def _gather(
    gatherer: Gatherer,
    light: Lighting,
    points: Tensor,
    normals: Tensor,
    phases: Tensor,
    change: bool,
) -> tuple[Tensor, Tensor]:
    """Return the irradiance at each point, or its `change` from that under an open sky.

    The second result is (2, N, 1): 1 for each dry point, then 1 for each wet one.
    """
    sky = load_sky(gatherer.prepared.scene.environment, points.device).blurred
    directions, open_sky = points.new_empty((2, len(points) * _RAYS, 3))
    _fan(sky, normals, phases, directions, open_sky)
    origins = points.add(normals, alpha=_LIFT)
    media = media_at(gatherer.traceable, origins)
    radiance = gatherer.radiance(gatherer.traceable, light, sky, origins, media, directions)
    radiance = radiance - open_sky if change else radiance
    either = constant((((AIR,),), ((LIQUID,),)), points.device, torch.int32)
    sides = media[:, None] == either
    return math.pi * radiance.view(-1, _RAYS, 3).mean(1), sides.float()


def _mean_on_each_side(totals: Tensor, weights: Tensor) -> Tensor:
    """Divide the dry and the wet sums. Where a side has no points, the other one fills in."""
    both = weights.sum(0)
    spare = _BORROWED * both + 1e-20
    return totals.addcmul(spare, totals.sum(0) / (both + 1e-20)) / (weights + spare)


def _floor_points(prepared: PreparedFrame, area: FloorMap) -> tuple[Tensor, Tensor, Tensor]:
    """Return the middle of each texel, its normal, and the phase of its rays."""
    z, x = np.indices((area.height, area.width)).reshape(2, -1)
    points = area.corner + (np.stack([x, x, z], 1) + 0.5) * area.texel
    points[:, 1] = prepared.geometry.floor_height
    # Nine sets of rays alternate, and the blur then averages over all of them.
    phases = (x % 3 * 3 + z % 3 + 0.5) / 9
    return (
        prepared.tensor(points),
        prepared.tensor(np.tile([0, 1, 0], (len(x), 1))),
        prepared.tensor(phases),
    )


def _on_floor(gatherer: Gatherer, light: Lighting) -> FloorMap:
    prepared = gatherer.prepared
    around = prepared.liquid_bounds if gatherer.traceable.has_liquid else None
    liquid = [] if around is None else [around]
    if not prepared.has_floor or not (liquid or prepared.solid_bounds):
        return blank_map(prepared.device)
    bounds = enclosing([*liquid, *prepared.solid_bounds])
    texel = max(1.5, _PIXELS_PER_POINT * prepared.pixel)
    margin = 0.5 * max(bounds[1, 1] - prepared.geometry.floor_height, 0) + 3 * texel
    area = floor_area(
        prepared, bounds + np.array([[-margin], [margin]]), texel, _MOST_FLOOR_POINTS, 3
    )
    gained, sides = _gather(gatherer, light, *_floor_points(prepared, area), change=True)
    sums = soften((sides * pad(gained, (0, 1), value=1.0)).view(2, area.height, -1, 4))
    sums.add_(soften(sums), alpha=_BORROWED**0.5)  # which reaches the texels next to the waterline
    change = _mean_on_each_side(*sums.split([3, 1], 3))
    change *= fading(area, 0.7 * margin / area.texel, prepared.device)
    height, width = 2 * area.height, 2 * area.width
    texels = resized(change, (height, width)).reshape(-1)
    return FloorMap(texels, area.corner, area.texel / 2, width, height)


def _spiral(count: int) -> tuple[Tensor, Tensor]:
    """Return `count` evenly spread pairs of numbers from 0 to 1."""
    index = torch.arange(count)
    return (index + 0.5) / count, index * GOLDEN_STEP % 1


@functools.lru_cache(maxsize=64)
def _own_points(
    kind: ShapeKind, half: tuple[float, ...], parts: Parts | None
) -> tuple[Tensor, Tensor, float]:
    """Return points over a shape in its own frame and in metres, their normals and their gap."""
    u, v = _spiral(_SOLID_POINTS)
    if kind == ShapeKind.SPHERE:
        ring = 2 * (u * (1 - u)).sqrt()
        normals = torch.stack(
            [ring * (2 * math.pi * v).cos(), 1 - 2 * u, ring * (2 * math.pi * v).sin()], 1
        )
        return normals * half[0], normals, half[0] * math.sqrt(4 * math.pi / _SOLID_POINTS)
    if parts is None:
        face = (lattice((1, 8, 8)) + 0.5) / 4 - 1
        face[:, 0] = 1
        points = torch.cat([sign * face.roll(axis, 1) for axis in range(3) for sign in (1, -1)])
        return points * torch.tensor(half), points.trunc(), max(half) / 4
    corners = torch.tensor(np.asarray(parts.surface.triangles))
    points, faces = points_on(corners, 3 * _SOLID_POINTS)
    normals = face_normals(corners[faces]).float()
    on_shell = faces >= parts.first_shell  # both sides of which show
    points = torch.cat([points, points[on_shell]])
    normals = torch.cat([normals, -normals[on_shell]])
    return points, normals, math.sqrt(parts.surface.area / len(faces))


def _solid_points(solid: Obstacle, index: int, spacing: float) -> tuple[Array, ...]:
    """Return points over a solid, their normals, its `index` and their gap."""
    shape = solid.geometry
    points, normals, gap = _own_points(shape.kind, tuple(shape.half), shape.parts)
    placed = solid.from_own(points.float() / spacing).numpy()
    marks = (np.full(len(points), value) for value in (index, gap / spacing))
    return placed, normals.numpy() @ solid.rotation.T, *marks


def _on_solids(gatherer: Gatherer, light: Lighting) -> Tensor:
    prepared = gatherer.prepared
    opaque = [(i, solid) for i, solid in enumerate(prepared.solids) if not is_glass(solid)]
    found = [_solid_points(solid, i, prepared.spacing) for i, solid in opaque]
    points, normals, primitive, gaps = (
        prepared.tensor(np.concatenate(parts)) for parts in zip(*found, strict=True)
    )
    phases = prepared.tensor(_spiral(len(points))[1].numpy())
    lit, sides = _gather(gatherer, light, points, normals, phases, change=False)
    scale = lit.max() + 1e-20  # into the range of the deposit's integers
    powers = *(sides * (lit / scale)), pad(sides[..., 0].T, (0, 1))
    samples = (IrradianceSamples(points, normals, floats(one), primitive, gaps) for one in powers)
    sums = torch.stack(
        [
            estimate_irradiance(prepared, [one], blank_map(prepared.device), COARSEST)[1]
            for one in samples
        ]
    )
    sums.add_(sums.mean((2, 3), keepdim=True), alpha=0.01)  # for where no point fell
    return scale * _mean_on_each_side(sums[:2], sums[2, ..., :2, None].movedim(3, 0))


def gather_ambient(gatherer: Gatherer, sunlit: Lighting) -> Ambient:
    """Return the sky's light and a bounce of `sunlit`, past the solids and any liquid."""
    prepared = gatherer.prepared
    skylight = load_sky(prepared.scene.environment, prepared.device).irradiance
    maps = sunlit.solid_maps.view(-1, 3) + constant(skylight, prepared.device)
    guess = replace(sunlit, skylight=skylight, solid_maps=maps.view(-1))
    floor = _on_floor(gatherer, guess)
    return Ambient(
        floor,
        _on_solids(gatherer, replace(guess, ambient=floor)) if prepared.opaque_solids else None,
    )


def with_ambient(prepared: PreparedFrame, sunlit: Lighting, ambient: Ambient) -> Lighting:
    """Return `sunlit` with the sky's light and the gathered `ambient` added."""
    skylight = load_sky(prepared.scene.environment, prepared.device).irradiance
    light = replace(sunlit, skylight=skylight, ambient=ambient.floor)
    if ambient.solid_maps is None:
        return light
    grown = resized(ambient.solid_maps.flatten(0, 1), (light.map_size, light.map_size))
    maps = sunlit.solid_maps[:-3] + grown.reshape(2, -1)
    return replace(light, solid_maps=maps.view(-1), wet_offset=maps.shape[1] // 3)
