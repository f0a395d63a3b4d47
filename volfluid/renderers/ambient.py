"""The light from the sky and from one diffuse bounce, gathered at sparse points and interpolated.

Every point keeps its rays from frame to frame, so the error is steady and does not flicker.
"""

import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from volfluid.core.bounds import enclosing
from volfluid.core.mesh import face_normals, points_on
from volfluid.core.runtime import Floats, Vectors, kernel, qd
from volfluid.core.tensors import GOLDEN_STEP, lattice, smoothstep
from volfluid.renderers.deposit import COARSEST, Points, deposit
from volfluid.renderers.light_maps import floor_area
from volfluid.renderers.lighting import FloorMap, Lighting, blank_map
from volfluid.renderers.liquid import ABSENT, INSIDE, sides_of
from volfluid.renderers.optics import cosine_direction
from volfluid.renderers.sky import Sky, sky_radiance
from volfluid.renderers.stage import Stage
from volfluid.renderers.textures import double, soften
from volfluid.renderers.tracer import Budget, Tracer
from volfluid.solids.obstacles import Obstacle
from volfluid.solids.shapes import Kind

if TYPE_CHECKING:
    import trimesh

_RAYS = 24
_BUDGET = Budget(bounces=5, faint=2.0, spread=0.5, glint=0.0, defers=0)
_PIXELS_PER_POINT = 12.0
_MOST_FLOOR_POINTS = 4000
_SOLID_POINTS = 400
_BORROWED = 0.01
_LIFT = 0.3  # spacings: clear of the liquid that reaches into a solid


class Ambient(NamedTuple):
    floor: FloorMap
    plates: Tensor | None  # (2, plates, COARSEST, COARSEST, 3): the dry ones, and the wet


@kernel
def _fan(
    sky: Sky, normals: Vectors, phases: Floats, directions: Vectors, open_sky: Vectors
) -> None:
    qd.loop_config(block_dim=512)
    for point in range(normals.shape[0]):
        phase, total = phases[point], qd.Vector([0.0] * 3)
        for ray in range(_RAYS):
            way = cosine_direction(
                normals[point], (ray + phase) / _RAYS, GOLDEN_STEP * ray + 4.0 * phase
            )
            directions[point * _RAYS + ray] = way
            total += sky_radiance(sky, way)
        open_sky[point] = total * (math.pi / _RAYS)


def _gather(
    tracer: Tracer, light: Lighting, points: Tensor, normals: Tensor, phases: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the irradiance at each point, and what the same rays would get from an open sky.

    The last is (2, N, 1): 1 for each dry point, then 1 for each wet one.
    """
    sky = tracer.stage.blurred_sky
    directions, open_sky = points.new_empty((len(points) * _RAYS, 3)), torch.empty_like(points)
    _fan(sky, normals.contiguous(), phases.float(), directions, open_sky)
    origins = points + _LIFT * normals
    radiance = tracer(light, sky, _BUDGET, origins, directions).color
    wet = (sides_of(tracer.liquid, tracer.kind, origins) == INSIDE).float()[:, None]
    return math.pi * radiance.view(-1, _RAYS, 3).mean(1), open_sky, torch.stack([1 - wet, wet])


def _mean_on_each_side(totals: Tensor, weights: Tensor) -> Tensor:
    """Divide the dry and the wet sums. Where a side has no points, the other one fills in."""
    either = totals.sum(0) / (weights.sum(0) + 1e-20)
    spare = _BORROWED * weights.sum(0) + 1e-20
    return (totals + spare * either) / (weights + spare)


def _on_floor(tracer: Tracer, light: Lighting) -> FloorMap:
    stage = tracer.stage
    liquid = [] if stage.liquid_bounds is None or tracer.kind == ABSENT else [stage.liquid_bounds]
    if not stage.has_floor or not (liquid or stage.solid_bounds):
        return blank_map(stage)
    bounds = enclosing([*liquid, *stage.solid_bounds])
    texel = max(1.5, _PIXELS_PER_POINT * stage.pixel)
    margin = 0.5 * max(bounds[1, 1] - stage.props.floor_height, 0) + 3 * texel
    area = floor_area(stage, bounds + np.array([[-margin], [margin]]), texel, _MOST_FLOOR_POINTS, 3)
    cells = lattice((area.height, 1, area.width), stage.device).flip(1)
    points = stage.tensor(area.corner) + (cells + 0.5) * area.texel
    points[:, 1] = stage.props.floor_height
    # Nine sets of rays alternate, and the blur then averages over all of them.
    phases = (cells[:, 0] % 3 * 3 + cells[:, 2] % 3 + 0.5) / 9
    lit, open_sky, sides = _gather(
        tracer, light, points, stage.tensor([0, 1, 0]).expand_as(points), phases
    )
    sums = soften((sides * pad(lit - open_sky, (0, 1), value=1.0)).view(2, area.height, -1, 4))
    sums += _BORROWED**0.5 * soften(sums)  # which reaches the texels next to the waterline
    change = _mean_on_each_side(sums[..., :3], sums[..., 3:])
    for axis, count in enumerate(change.shape[1:3]):
        index = torch.arange(count, device=stage.device)
        from_edge = index.minimum(count - 1 - index)
        change *= smoothstep(from_edge, 0, 0.7 * margin / area.texel).view(-1, *[1] * (2 - axis))
    texels = double(change).reshape(-1)
    return FloorMap(texels, area.corner, area.texel / 2, 2 * area.width, 2 * area.height)


def _spiral(count: int) -> tuple[Tensor, Tensor]:
    """Return `count` evenly spread pairs of numbers from 0 to 1."""
    index = torch.arange(count)
    return (index + 0.5) / count, index * GOLDEN_STEP % 1


@functools.lru_cache(maxsize=64)
def _own_points(
    kind: Kind, half: tuple[float, ...], mesh: "trimesh.Trimesh | None"
) -> tuple[Tensor, Tensor, float]:
    """Return points over a shape in its own frame and in metres, their normals and their gap."""
    u, v = _spiral(_SOLID_POINTS)
    if kind == Kind.SPHERE:
        ring = 2 * (u * (1 - u)).sqrt()
        normals = torch.stack(
            [ring * (2 * math.pi * v).cos(), 1 - 2 * u, ring * (2 * math.pi * v).sin()], 1
        )
        return normals * half[0], normals, half[0] * math.sqrt(4 * math.pi / _SOLID_POINTS)
    if mesh is None:
        face = (lattice((1, 8, 8)) + 0.5) / 4 - 1
        face[:, 0] = 1
        points = torch.cat([sign * face.roll(axis, 1) for axis in range(3) for sign in (1, -1)])
        return points * torch.tensor(half), points.trunc(), max(half) / 4
    corners = torch.tensor(np.asarray(mesh.triangles))
    points, faces = points_on(corners, 3 * _SOLID_POINTS)
    normals = face_normals(corners[faces]).float()
    if not mesh.is_watertight:  # both its sides show
        points, normals = points.repeat(2, 1), torch.cat([normals, -normals])
    return points, normals, math.sqrt(mesh.area / len(faces))


def _solid_points(
    solid: Obstacle, spacing: float, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    shape = solid.geometry
    points, normals, gap = _own_points(shape.kind, tuple(shape.half), shape.mesh)
    points, normals = points.float().to(device) / spacing, normals.to(device)
    turned = normals @ normals.new_tensor(solid.rotation.T)
    return solid.from_own(points), turned, points.new_full((len(points),), gap / spacing)


def _on_solids(tracer: Tracer, light: Lighting) -> Tensor:
    stage = tracer.stage
    found = [_solid_points(solid, stage.spacing, stage.device) for solid in stage.solids]
    points, normals, gaps = (torch.cat(parts) for parts in zip(*found, strict=True))
    which = torch.cat([torch.full_like(part[2], index) for index, part in enumerate(found)])
    lit, _, sides = _gather(
        tracer, light, points, normals, _spiral(len(points))[1].to(stage.device)
    )
    scale = float(lit.max()) + 1e-20  # into the range of the deposit's integers
    no_floor = FloorMap(blank_map(stage).texels, (0.0, 0.0, 0.0), 1.0, COARSEST, COARSEST)
    powers = *(sides * lit / scale), pad(sides[..., 0].T, (0, 1))
    sums = torch.stack([
        deposit(stage, Points(points, normals, power, which, gaps), no_floor, COARSEST)[1]
        for power in powers
    ])  # fmt: skip
    sums += 0.01 * sums.mean((2, 3), keepdim=True)  # for where no point fell
    return scale * _mean_on_each_side(sums[:2], sums[2, ..., :2, None].movedim(3, 0))


def gather_ambient(tracer: Tracer, sunlit: Lighting) -> Ambient:
    """Return the sky's light and a bounce of `sunlit`, past the solids and the tracer's liquid."""
    stage = tracer.stage
    plates = sunlit.plates.view(-1, 3) + stage.tensor(stage.skylight)
    guess = replace(sunlit, skylight=stage.skylight, plates=plates.view(-1))
    floor = _on_floor(tracer, guess)
    return Ambient(
        floor, _on_solids(tracer, replace(guess, ambient=floor)) if stage.solids else None
    )


def with_ambient(stage: Stage, sunlit: Lighting, ambient: Ambient) -> Lighting:
    light = replace(sunlit, skylight=stage.skylight, ambient=ambient.floor)
    if ambient.plates is None:
        return light
    coarse = ambient.plates.flatten(0, 1).movedim(3, 1)
    grown = interpolate(coarse, light.plate_size, mode="bilinear").movedim(1, 3)
    plates = sunlit.plates[:-3] + grown.reshape(2, -1)
    return replace(light, plates=plates.view(-1), wet_plates=plates.shape[1] // 3)
