"""The light that enters the liquid's surface at each link: direct, and from all around."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR, pcg_hash, wrapping_multiply_add
from volfluid.core.maths.tensors import GOLDEN_STEP
from volfluid.core.runtime import (
    Cost,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.bsdfs.materials import color_of, ior_of
from volfluid.renderers.features import MARCHED, MESHES, SURFACE, TRIANGLES
from volfluid.renderers.intersect import intersect_solids, is_unblocked, liquid_hit
from volfluid.renderers.irradiance.ambient import Gatherer
from volfluid.renderers.irradiance.maps import Lighting, floor_radiance
from volfluid.renderers.lights.directional import light_at, sun_or_light
from volfluid.renderers.lights.sky import DIRECT, Sky, load_sky, sky_radiance
from volfluid.renderers.media.medium import AIR, LIQUID
from volfluid.renderers.samplers.sampling import about, cosine_direction, to_unit
from volfluid.renderers.shapes.hit import MISS, Ray
from volfluid.renderers.shapes.intersect import Traceable, World
from volfluid.renderers.subsurface.body import Links
from volfluid.renderers.subsurface.glow import entering

_LIFT, _SUNK = 0.1, 0.5  # spacings off the surface, and that the liquid may reach into a solid
_OPEN_WAYS = 128
_SHADOW_RAYS = 12  # for all fill lights
_PROBE = 0.7  # spacings along the surface, over which its curvature is taken
_COSINE_STEP = 0.1
_MOST_DRIFT = 0.15  # of a flight times the curvature, beyond which the first order is no guide


@dataclass
class Direct:
    """What the lights give each link."""

    light: Vectors  # the irradiance that enters
    drift: Vectors  # what curvature adds to that; see `_drift`
    brightness: Vectors  # its sum with shadows and without, and then 1; all 0 where it is wet
    wall: Vectors  # the reflectance of a solid that lies against it; else -1


@func
def _curvature(world: World, shapes: Static, point: Vec, normal: Vec) -> float:
    """Return the surface's mean curvature, from how its normal turns along two tangents."""
    total = 0.0
    for turn in range(2):
        tangent = about(normal, 0.0, 0.25 * turn)
        above = Ray(point + _PROBE * (tangent + normal), -normal, AIR)
        t, beside = liquid_hit(world, shapes, above, 3 * _PROBE)
        total += qd.select(t < FAR, beside.dot(tangent), 0.0)
    return total / (2 * _PROBE)


@func
def _drift(light: Lighting, normal: Vec, ior: float) -> Vec:
    """Return the lights' gain in irradiance, for each unit of a flight times the curvature.

    Light that enters at a slant runs one flight before it diffuses, and so moves along the surface.
    If f(c) enters at a cosine c, the divergence of that move on a ball is -d/dc (1 - c²) f / ior.
    It dims the side that faces the light and brightens the terminator, and its sum is zero.
    """
    total = vec(0.0)
    for index in range(light.fill.count + 1):
        way, irradiance, _radius = sun_or_light(light.sun, light.fill, index)
        for side in range(2):
            c = qd.math.clamp(way.dot(normal) + _COSINE_STEP * (side - 0.5), 0.0, 1.0)
            slanted = about(normal, c, 0.0)
            total += (
                (2 * side - 1)
                * (1.0 - c * c)
                * irradiance
                * entering(light.glow, slanted, normal, ior)
            )
    return total / (_COSINE_STEP * ior)


@kernel(shapes=(MARCHED | MESHES, TRIANGLES | MESHES))
def _direct(world: World, shapes: Static, light: Lighting, links: Links, out: Direct) -> None:
    """Cast shadow rays from each link: one at the key light, and a few among the fill lights."""
    schedule(Cost.HEAVY)
    for link in range(links.slots.shape[0]):
        point, normal, ior = (
            links.points[link],
            links.normals[link],
            ior_of(world.materials, LIQUID),
        )
        wall, lit, drift, brightness = vec(-1.0), vec(0.0), vec(0.0), vec(0.0)
        solid = intersect_solids(world, shapes, point - _SUNK * normal, normal)
        if (
            solid.primitive != MISS
            and solid.distance < 2 * _SUNK
            and solid.normal.dot(normal) < -0.7
        ):
            wall = color_of(world.materials, solid.material)
        elif point.y < world.geometry.floor_height:
            wall = vec(0.0)
        else:
            fill = vec(0.0)
            for index in range(light.fill.count):
                way, irradiance, _radius = light_at(light.fill, index)
                fill += irradiance * entering(light.glow, way, normal, ior)
            sun = light.sun.irradiance * entering(light.glow, light.sun.direction, normal, ior)
            step, chance = fill.sum() / _SHADOW_RAYS, link * GOLDEN_STEP % 1.0
            way, share, radius, index, passed = light.sun.direction, sun, 0.0, 0, 0.0
            for ray in range(1 + _SHADOW_RAYS * int(step > 0.0)):
                if ray > 0:  # the lights are taken in proportion to what they give
                    while index < light.fill.count and passed <= (ray - 1 + chance) * step:
                        way, share, radius = light_at(light.fill, index)
                        share *= entering(light.glow, way, normal, ior)
                        passed, index = passed + share.sum(), index + 1
                    share *= step / (share.sum() + 1e-20)
                key = pcg_hash(qd.u32(link * _SHADOW_RAYS + ray))
                sine = radius * qd.sqrt(2.0 * to_unit(key))
                toward = about(way, qd.sqrt(qd.max(1.0 - sine**2, 0.0)), to_unit(pcg_hash(key)))
                if share.sum() > 0.0 and is_unblocked(
                    world, shapes, point + _LIFT * normal, toward
                ):
                    t, _normal = liquid_hit(
                        world, shapes, Ray(point + _LIFT * normal, toward, AIR), FAR
                    )
                    lit += share * float(t == FAR)
            brightness = vec(lit.sum(), (sun + fill).sum(), 1.0)
            if light.glow.is_dense and lit.sum() > 0.0:
                bend = _curvature(world, shapes, point, normal) / light.glow.transport
                drift = qd.math.clamp(bend, -_MOST_DRIFT, _MOST_DRIFT) * _drift(light, normal, ior)
                drift = qd.max(drift * (brightness.x / brightness.y), -lit)
        out.drift[link] = drift
        out.light[link], out.brightness[link], out.wall[link] = lit, brightness, wall


def direct_at(traceable: Traceable, light: Lighting, links: Links) -> Direct:
    """Return the light that comes straight to each link. Glass does not stop it."""
    out = Direct(*links.points.new_empty((4, *links.points.shape)))
    _direct(traceable.world, traceable.shapes & SURFACE | MESHES, light, links, out)
    return out


@func
def _open(sky: Sky, ground: Vec, direction: Vec) -> Vec:
    """Return the radiance with nothing in the way but the floor, of which `ground` is that."""
    return qd.select(
        direction.y < 0.0 and ground.x >= 0.0, ground, sky_radiance(sky, direction, DIRECT)
    )


@kernel
def _fan(sky: Sky, ground: Vec, normals: Vectors, directions: Vectors, seen: Vectors) -> None:
    """Make as many rays for each of the `normals`, and find what they would see in the open."""
    schedule(Cost.LIGHT)
    for ray in range(directions.shape[0]):
        count = directions.shape[0] // normals.shape[0]
        point, turn = ray // count, ray % count
        phase = to_unit(wrapping_multiply_add(qd.u32(point), qd.u32(3242174889), qd.u32(0)))
        twist = to_unit(wrapping_multiply_add(qd.u32(point), qd.u32(2447445414), qd.u32(0)))
        way = cosine_direction(normals[point], (turn + phase) / count, GOLDEN_STEP * turn + twist)
        directions[ray], seen[ray] = way, _open(sky, ground, way)


@kernel
def _convolve(ways: Vectors, radiances: Vectors, normals: Vectors, out: Vectors) -> None:
    """Find the irradiance for each of the `normals`, from radiances in evenly spread `ways`."""
    schedule(Cost.MEDIUM)
    for i in range(normals.shape[0]):
        total, weights, way = vec(0.0), 0.0, 0
        while way < ways.shape[0]:
            cosine = qd.max(ways[way].dot(normals[i]), 0.0)
            total, weights, way = total + cosine * radiances[way], weights + cosine, way + 1
        out[i] = total * (math.pi / weights)


@kernel
def _look(sky: Sky, ground: Vec, ways: Vectors, out: Vectors) -> None:
    """Find the radiance in the open, in each of the `ways`."""
    schedule(Cost.LIGHT)
    for i in range(ways.shape[0]):
        out[i] = _open(sky, ground, ways[i])


def _surroundings(gatherer: Gatherer, light: Lighting) -> tuple[Sky, Vec]:
    """Return the ambient sky, and the open floor's radiance, which is negative with no floor."""
    scene, device = gatherer.prepared.scene, gatherer.prepared.device
    ground = floor_radiance(gatherer.prepared.floor, light)
    below = (-1.0, -1.0, -1.0) if ground is None else tuple(ground.tolist())
    return load_sky(scene.environment, device).blurred, below


def open_ambient(gatherer: Gatherer, light: Lighting, normals: Tensor) -> Tensor:
    """Return the irradiance from the ambient sky and the floor, with nothing in the way."""
    index = np.arange(_OPEN_WAYS)
    y, angle = 1 - (2 * index + 1) / _OPEN_WAYS, 2 * math.pi * GOLDEN_STEP * index
    ring = np.sqrt(1 - y * y)
    ways = gatherer.prepared.tensor(np.stack([ring * np.cos(angle), y, ring * np.sin(angle)], 1))
    radiances, out = torch.empty_like(ways), torch.empty_like(normals)
    _look(*_surroundings(gatherer, light), ways, radiances)
    _convolve(ways, radiances, normals, out)
    return out


def ambient_change(
    gatherer: Gatherer, light: Lighting, points: Tensor, normals: Tensor, rays: int
) -> Tensor:
    """Return what the liquid, the solids and their shadows change about the `open_ambient`.

    Only this part is found by a few `rays`, and so only it has noise.
    """
    sky, ground = _surroundings(gatherer, light)
    directions, unhindered = points.new_empty((2, len(points) * rays, 3))
    _fan(sky, ground, normals, directions, unhindered)
    origins = points.add(normals, alpha=_LIFT)
    origins[:, 1].clamp_min_(gatherer.prepared.geometry.floor_height)
    media = torch.full_like(origins[:, 0], AIR, dtype=torch.int32).contiguous()
    seen = gatherer.radiance(gatherer.traceable, light, sky, origins, media, directions)
    return seen.sub_(unhindered).view(-1, rays, 3).mean(1).mul_(math.pi)
