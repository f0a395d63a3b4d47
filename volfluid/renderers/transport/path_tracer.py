"""A path tracer for refracting surfaces, with next-event estimation for the sun and sky.

Paths from the camera find the sky, and the sun where no liquid is in the way. No path can reach a
distant sun through a refracting surface, so that light comes from photons: each pass shoots its
own, as many more as it has more samples. They are gathered over less than a pixel, since any blur
would be an error that no estimate of the noise can see.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from volfluid.core.maths.inline import largest, scramble
from volfluid.core.maths.tensors import R2_STEPS
from volfluid.core.runtime import (
    Bits,
    Cost,
    Floats,
    Ints,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.camera import View, pixel_ray
from volfluid.renderers.context import RenderContext
from volfluid.renderers.image import RawImage
from volfluid.renderers.lighting.caustics import caustic_lighting
from volfluid.renderers.lighting.irradiance import Lighting, mapped_irradiance
from volfluid.renderers.lighting.layout import photon_pitch, sun_view, unshadowed
from volfluid.renderers.lighting.photons import trace_photons
from volfluid.renderers.lighting.shading import scattered_sun
from volfluid.renderers.lighting.sky import (
    Sky,
    sample_sky,
    sky_density,
    sky_distribution,
    sky_radiance,
)
from volfluid.renderers.lighting.sun import DirectionalLight, glint
from volfluid.renderers.sampling import roulette, stratified
from volfluid.renderers.transport.adaptive import render_adaptive
from volfluid.renderers.world.albedo import albedo, emission
from volfluid.renderers.world.hit import MISS, Ray, hit_point
from volfluid.renderers.world.intersect import (
    MESHES,
    WITH_VOLUME,
    Traceable,
    World,
    intersect,
    media_at,
)
from volfluid.renderers.world.materials import (
    branches,
    diffuse_bounce,
    ior_of,
    is_dielectric,
    medium_of,
)
from volfluid.renderers.world.media import AIR, sample_henyey_greenstein, transmittance
from volfluid.renderers.world.prepared import PreparedFrame
from volfluid.renderers.world.surface import TRIANGLES

MOST_PER_PASS, _SHORTEST_PART = 64, 2  # samples per pixel
_MOST_BOUNCES = 64
_WITH_MESH = TRIANGLES | MESHES  # which is rare, so one variant serves with mesh solids and without
_FIRST_MIRROR = 0.2  # the least share of camera paths that reflect, since highlights are bright
_SUN_MIRROR = 0.8  # and the most of those that the mirror would send toward the sun
_PHOTON_PITCH = 0.7  # as a share of `raymarch`'s, at a `Pass.density` of 1


@dataclass
class Pass:
    """Some samples of every pixel, for one of the picture's two independent halves."""

    stream: int  # chooses the half's random numbers
    number: int  # and this its photons, from 1
    most: int  # of its `counts`
    density: int  # of its photons, as the number of samples that they would suit
    done: Ints  # (H x W,) each pixel's samples so far
    counts: Ints  # and in this pass
    total: Vectors  # (H x W, 3) the sum of the half's radiance, which this pass adds to


Sampler = Callable[[Pass], None]


@func
def camera_ray(view: View, pixel: int, key: Bits, sample: int, medium: int) -> Ray:
    """Return the ray of one of a pixel's samples."""
    x, y = stratified(key, sample)
    origin, step = pixel_ray(view, pixel % view.width + x, pixel // view.width + y)
    return Ray(origin, step.normalized(), medium)


@func
def _power_heuristic(own: float, other: float) -> float:
    """Return a sample's weight for multiple importance sampling, from the two densities."""
    return own * own / (own * own + other * other + 1e-30)


@func
def _direct_light(
    world: World,
    shapes: Static,
    sun: DirectionalLight,
    sky: Sky,
    distribution: Floats,
    point: Vec,
    normal: Vec,
    u: float,
    v: float,
) -> Vec:
    """Return the irradiance from the sun, and from a sample of a sky map, with nothing between."""
    total = vec(0.0)
    for source in range(1 + int(sky.width > 1)):
        way, light = sun.direction, vec(sun.irradiance)
        if source == 1:
            way = sample_sky(sky, distribution, u, v)
            density = sky_density(sky, distribution, way)
            share = _power_heuristic(density, way.dot(normal) / math.pi)
            light = sky_radiance(sky, way) * share / (density + 1e-20)
        if light.max() * way.dot(normal) > 0.0:
            blocker = intersect(world, shapes, Ray(point, way, AIR), True)
            if blocker.primitive == MISS:
                total += light * way.dot(normal)
    return total


@kernel(shapes=(*WITH_VOLUME, _WITH_MESH))
def _trace_paths(
    world: World,
    shapes: Static,
    light: Lighting,
    sky: Sky,
    distribution: Floats,
    view: View,
    eye_medium: int,
    work: Pass,
) -> None:
    """Estimate the rendering equation (Kajiya, 1986) by a random walk for each sample.

    `light` holds this pass's caustics, and `distribution` is the sky's `sky_distribution`.
    """
    schedule(Cost.HEAVY)
    for pixel in range(work.total.shape[0]):
        color = vec(0.0)
        for sample in range(work.done[pixel], work.done[pixel] + work.counts[pixel]):
            key = scramble(scramble(qd.u32(work.stream)) + qd.u32(pixel))
            ray, weight = camera_ray(view, pixel, key, sample, eye_medium), vec(1.0)
            travelled, diffuse, likelihood = 0.0, 0, 1.0
            density = 0.0  # of a ray straight off a diffuse hit
            for bounce in range(_MOST_BOUNCES):
                hit = intersect(world, shapes, ray, True)
                if ray.medium != AIR and hit.primitive != MISS:
                    medium = medium_of(world.materials, ray.medium)
                    rate, flight = medium.scattering.sum() / 3.0, hit.distance
                    if rate > 0.0:
                        key = scramble(key)
                        chance, _other = stratified(key, sample)
                        flight = qd.min(-qd.log(1.0 - chance) / rate, hit.distance)
                    weight *= transmittance(medium.extinction - rate, flight)
                    if flight < hit.distance:
                        point, travelled = ray.origin + flight * ray.direction, travelled + flight
                        diffuse, density = diffuse + 1, 0.0
                        weight *= medium.scattering / rate
                        _fluence, once = scattered_sun(light, medium, point, ray.direction)
                        color += weight * once
                        u, v = stratified(scramble(~key), sample)
                        way = sample_henyey_greenstein(medium.anisotropy, ray.direction, u, v)
                        ray = Ray(point, way, ray.medium)
                        continue
                if hit.primitive == MISS:
                    if density > 0.0 and sky.width > 1:
                        other = sky_density(sky, distribution, ray.direction)
                        weight *= _power_heuristic(density, other)
                    color += weight * sky_radiance(sky, ray.direction)
                    if diffuse == 0:  # capped by the path's weight in the whole tree of branches
                        color += glint(light.sun, ray.direction, weight * likelihood) / likelihood
                    break
                travelled += hit.distance
                # Each kind of choice at each depth has a sequence of its own.
                key = scramble(key + qd.u32(is_dielectric(world.materials, hit)))
                u, v = stratified(key, sample)
                if is_dielectric(world.materials, hit):
                    ways = branches(world.materials, ray, hit)
                    least = qd.select(bounce == 0 and ways.eta != 1.0, _FIRST_MIRROR, 0.0)
                    if diffuse == 0 and ray.medium == AIR:
                        mirrored = weight * likelihood * ways.reflectance
                        flash = glint(light.sun, ways.reflected.direction, mirrored)
                        least = qd.max(least, qd.min(flash.max() / likelihood, _SUN_MIRROR))
                    odds = qd.max(ways.reflectance, least)
                    if u < odds:
                        ray, likelihood = ways.reflected, likelihood * odds
                        weight *= ways.reflectance / odds
                    else:
                        ray, likelihood = ways.refracted, likelihood * (1.0 - odds)
                        weight *= ways.eta**2 * (1.0 - ways.reflectance) / (1.0 - odds)
                    density, likelihood = 0.0, qd.max(likelihood, 1e-12)
                else:
                    color += weight * emission(world.geometry, ray, hit)
                    weight *= albedo(world, ray, hit, 0.3 * travelled / view.focal)
                    irradiance = mapped_irradiance(
                        world.geometry, light, hit, hit_point(ray, hit), 0
                    )
                    ray, diffuse, density = diffuse_bounce(ray, hit, u, v), diffuse + 1, 0.0
                    if ray.medium == AIR:
                        density = ray.direction.dot(hit.normal) / math.pi
                        irradiance += _direct_light(
                            world,
                            shapes,
                            light.sun,
                            sky,
                            distribution,
                            ray.origin,
                            hit.normal,
                            v,
                            u,
                        )
                    color += weight * irradiance / math.pi
                    carried = largest(weight) * ior_of(world.materials, ray.medium) ** 2
                    chance, _unused = stratified(scramble(~key), sample)
                    factor = roulette(carried, chance)
                    if factor == 0.0:
                        break
                    weight *= factor
        work.total[pixel] += color


def _photon_view(prepared: PreparedFrame, work: Pass) -> View | None:
    shift = work.number * R2_STEPS[0] % 1, work.number * R2_STEPS[1] % 1
    return sun_view(prepared, _PHOTON_PITCH / math.sqrt(work.density), shift)


def _photon_light(prepared: PreparedFrame, traceable: Traceable, work: Pass) -> Lighting:
    """Return the caustics of one pass."""
    if (view := _photon_view(prepared, work)) is None:
        return unshadowed(prepared)
    photons = trace_photons(prepared, traceable, view, work.number)
    return caustic_lighting(prepared, view, *photons, smooth=False)


def _parts(prepared: PreparedFrame, work: Pass) -> Iterator[Pass]:
    """Split a pass whose photons would not fit in one view, so that it still gets enough."""
    view, wanted = _photon_view(prepared, work), photon_pitch(prepared) * _PHOTON_PITCH
    views = round(work.most / (view.focal * wanted) ** 2) if view else 1
    count = max(min(views, work.most // _SHORTEST_PART), 1)
    for part in range(count):
        first, end = (work.counts * k // count for k in (part, part + 1))
        number = (work.number * MOST_PER_PASS + part) % (1 << 30) + 1
        yield replace(work, number=number, done=work.done + first, counts=end - first)


def surface_sampler(context: RenderContext) -> tuple[RawImage, Sampler]:
    """Return a picture that has the liquid's mask, normals and depth, and the way to sample it."""
    prepared, sky = context.prepared, context.sky.sharp
    traceable = world, shapes = prepared.with_liquid(prepared.surface_kind)
    shapes = shapes if shapes in WITH_VOLUME else _WITH_MESH
    eye_medium, distribution = int(media_at(traceable, context.eye)), sky_distribution(sky)

    def sample(work: Pass) -> None:
        for part in _parts(prepared, work):
            light = _photon_light(prepared, traceable, part)
            _trace_paths(world, shapes, light, sky, distribution, context.view, eye_medium, part)

    return render_adaptive(context, traceable, unshadowed(prepared)), sample
