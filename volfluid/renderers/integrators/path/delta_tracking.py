"""The loop of the path integrator for smoke, which has no surface. All solids are diffuse here."""

from volfluid.core.maths.inline import FAR, pcg_hash
from volfluid.core.runtime import Cost, Static, Vec, func, kernel, qd, schedule, vec
from volfluid.renderers.bsdfs.diffuse import evaluate_diffuse, sample_diffuse
from volfluid.renderers.cameras.view import View
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.integrators.path.lighting import plate_pixel
from volfluid.renderers.integrators.path.state import (
    FOOTPRINT,
    SamplePass,
    camera_ray,
    new_path,
    play_roulette,
)
from volfluid.renderers.intersect import intersect_opaque, is_unblocked_within
from volfluid.renderers.irradiance.shading import background
from volfluid.renderers.lights.light_set import LightSet, sample_light
from volfluid.renderers.lights.sample import LightSample
from volfluid.renderers.lights.sky import AMBIENT, Sky
from volfluid.renderers.media.dense_grid import DenseGrid
from volfluid.renderers.media.density import density_flight, density_transmittance
from volfluid.renderers.media.phase import henyey_greenstein, sample_henyey_greenstein
from volfluid.renderers.samplers.independent import RandomStream
from volfluid.renderers.samplers.sampler import Sampler, pixel_sampler
from volfluid.renderers.shapes.hit import AIR, LIQUID, MISS, Ray
from volfluid.renderers.world.albedo import albedo
from volfluid.renderers.world.materials import medium_of
from volfluid.renderers.world.traceable import World

_MOST_VERTICES = 256  # Russian roulette ends nearly all paths sooner
_DIRECTION_DIMENSION = 0  # of the sampler


@func
def _trace_smoke_path(
    world: World,
    features: Static,
    density: DenseGrid,
    sky: Sky,
    lights: LightSet,
    view: View,
    pixel: int,
    sampler: Sampler,
) -> Vec:
    """Return the radiance of one sample of a pixel."""
    medium = medium_of(world.materials, LIQUID)
    path = new_path(camera_ray(view, pixel, sampler, AIR), sampler)
    random = RandomStream(pcg_hash(sampler.key + qd.u32(sampler.index)))
    for _ in range(_MOST_VERTICES):
        # Go to the next vertex, which is in the smoke or on a surface.
        ray = path.ray
        hit = intersect_opaque(world, features, ray.origin, ray.direction)
        distance, weight = density_flight(density, medium, ray, hit.distance, random)
        path.throughput *= weight
        scatters = distance < FAR

        # Sample the phase function, or the BSDF.
        path.sampler.start_vertex(0)
        u, v = path.sampler.stratified_2d(_DIRECTION_DIMENSION)
        if scatters:
            direction = sample_henyey_greenstein(medium.anisotropy, ray.direction, u, v)
            path.ray = Ray(ray.origin + distance * ray.direction, direction, AIR)
        else:
            shown = plate_pixel(path, pixel)
            backdrop, hit_factor = background(world, features, sky, ray, hit, path.sky_part, shown)
            path.radiance += path.throughput * backdrop
            if hit.primitive == MISS:
                break
            footprint = FOOTPRINT * hit.distance / view.focal
            path.throughput *= hit_factor * albedo(world, ray, hit, footprint)
            path.ray = sample_diffuse(ray, hit, u, v)
        path.is_diffuse = 1
        path.sky_part = AMBIENT

        # Sample the lights. They take `v` as their first number, as they do at a surface.
        for index in range(lights.count):
            light = sample_light(lights, index, path.ray.origin, v, u)
            phase = henyey_greenstein(medium.anisotropy, ray.direction.dot(light.direction))
            reflected = evaluate_diffuse(vec(1.0), hit.normal, light.direction)
            unshadowed = qd.select(scatters, phase, reflected) * light.radiance / light.pdf
            if unshadowed.sum() > 0.0:
                visibility = _visibility(world, features, density, path.ray.origin, light)
                path.radiance += path.throughput * unshadowed * visibility

        play_roulette(path, 1.0, random.next_1d())
        if not path.is_alive:
            break
    return path.radiance


@func
def _visibility(
    world: World, features: Static, density: DenseGrid, point: Vec, light: LightSample
) -> Vec:
    """Return the share of a light that reaches a point, past the solids and through the smoke."""
    visibility = vec(0.0)
    if is_unblocked_within(world, features, point, light.direction, light.distance):
        medium = medium_of(world.materials, LIQUID)
        voxel = 1.0 / density.scale
        visibility = density_transmittance(
            density, medium, point, light.direction, light.distance, voxel
        )
    return visibility


@kernel(features=combinations_to_check(Features.SOLIDS | Features.PLATE))
def trace_smoke_paths(
    world: World,
    features: Static,
    density: DenseGrid,
    sky: Sky,
    lights: LightSet,
    view: View,
    work: SamplePass,
) -> None:
    """Add the samples of one pass to each pixel's sum, through a medium that `density` scales."""
    schedule(Cost.HEAVY)
    for pixel in range(work.radiance.shape[0]):
        radiance = vec(0.0)
        for index in range(work.done[pixel], work.done[pixel] + work.counts[pixel]):
            sampler = pixel_sampler(work.seed, pixel, index)
            radiance += _trace_smoke_path(
                world, features, density, sky, lights, view, pixel, sampler
            )
        work.radiance[pixel] = work.radiance[pixel] + radiance  # `+=` would be atomic
