"""The loop of the path integrator, which solves the rendering equation (Kajiya, 1986).

Paths from the camera find the ambient sky by chance, and the lights by next-event estimation. Once
a path has been diffuse, it cannot reach a small light through a refracting surface, so that light
comes from photons. Each pass shoots its own, and larger passes shoot more. They go into the finest
texels of the irradiance maps, since blur is an error that no estimate of the noise can see.
"""

from volfluid.core.runtime import Cost, InOut, Static, func, kernel, schedule, vec
from volfluid.renderers.cameras.view import View
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.integrators.branch_stack import BranchStack, empty_stack
from volfluid.renderers.integrators.path.lighting import (
    PathLights,
    escaped_lights,
    plate_pixel,
    surface_light,
)
from volfluid.renderers.integrators.path.random_walk import (
    cross_medium,
    restart_walk,
    sample_flight,
    scatter_in_medium,
)
from volfluid.renderers.integrators.path.state import (
    FOOTPRINT,
    PathState,
    SamplePass,
    camera_ray,
    new_path,
    pop_split,
)
from volfluid.renderers.integrators.path.surfaces import (
    count_coverage,
    is_reflection_stronger,
    least_reflection_probability,
    leave_surface,
    push_weaker_lobe,
    reflection_probability,
    sample_surface,
    should_split,
)
from volfluid.renderers.intersect import SEES_DIELECTRICS, intersect_within
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import background
from volfluid.renderers.lights.sky import Sky
from volfluid.renderers.samplers.sampler import pixel_sampler
from volfluid.renderers.shapes.hit import MISS, Ray
from volfluid.renderers.world.albedo import albedo
from volfluid.renderers.world.materials import bsdf_at
from volfluid.renderers.world.traceable import World

# Russian roulette is played only after a diffuse bounce or a scattering. These bound the time of a
# path that is trapped.
_MOST_SURFACE_HITS = 128
_MOST_SCATTERINGS = 8192
_SCATTERINGS_PER_FREE_HIT = 8  # a long walk meets the surface from within many times


@func
def _trace_path(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    lights: PathLights,
    pixel: int,
    spread: float,
    is_cut_out: int,
    stack: InOut[BranchStack],
    path: InOut[PathState],
) -> None:
    """Follow a `path` to its end. `spread` is its footprint over the distance that it has come."""
    while _goes_on(path):
        # Go to the next vertex, which is in a medium or on a surface.
        flight = sample_flight(world.materials, features, light.subsurface.is_dense, path, pixel)
        hit = intersect_within(world, features, path.ray, SEES_DIELECTRICS, flight.distance)
        cross_medium(world.materials, features, light, path, flight, hit)
        if path.is_seen_directly:
            count_coverage(world.materials, features, path, hit, is_cut_out)
            if not path.is_alive:
                break
        if flight.distance < hit.distance:
            scatter_in_medium(world, features, light, lights.sampled, path, flight)
            continue

        # Add the sky, which also shows through a floor that fades.
        shown = plate_pixel(path, pixel)
        backdrop, hit_factor = background(world, features, sky, path.ray, hit, path.sky_part, shown)
        path.radiance += path.throughput * backdrop
        if hit.primitive == MISS:
            path.radiance += escaped_lights(features, light, lights, path)
            break

        # Sample the BSDF. What it does not reflect reaches its diffuse base, if it has one.
        bsdf = bsdf_at(world.materials, features, path.ray, hit)
        sample = sample_surface(features, path, hit, bsdf)
        base_albedo = vec(0.0)
        if bsdf.has_diffuse:
            base_albedo = albedo(world, path.ray, hit, spread * path.travelled)
            base_albedo *= hit_factor * (1.0 - sample.lobes.reflectance)

        # Sample the lights. `v` comes first on purpose; see `SurfaceSample.lobe_choice`.
        path.radiance += path.throughput * surface_light(
            world, features, light, lights.sampled, path, hit, bsdf, base_albedo, sample.v, sample.u
        )

        # A strong path splits: its weaker lobe is pushed, and it takes the stronger one for sure.
        least = least_reflection_probability(light, path, bsdf, sample.lobes)
        probability = reflection_probability(bsdf, sample.lobes, least)
        if should_split(world.materials, features, stack, path, bsdf):
            push_weaker_lobe(world.materials, stack, path, hit, bsdf, sample, least)
            probability = float(is_reflection_stronger(sample.lobes))

        # Go on by one lobe, or end by Russian roulette.
        leave_surface(world.materials, path, hit, bsdf, sample, base_albedo, probability)
        restart_walk(features, light.subsurface.is_dense, path, hit, bsdf)


@func
def _goes_on(path: PathState) -> int:
    scatterings = path.walk.scatterings
    most_hits = _MOST_SURFACE_HITS + scatterings // _SCATTERINGS_PER_FREE_HIT
    return int(path.is_alive and path.surface_hits <= most_hits and scatterings < _MOST_SCATTERINGS)


@kernel(features=combinations_to_check(~Features.NONE))
def trace_paths(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    lights: PathLights,
    view: View,
    eye_medium: int,
    work: SamplePass,
) -> None:
    """Add the samples of one pass to each pixel's sums. `light` holds this pass's caustics."""
    schedule(Cost.HEAVY)
    for pixel in range(work.radiance.shape[0]):
        radiance = vec(0.0)
        coverage = vec(0.0)
        stack = empty_stack()
        sampler = pixel_sampler(work.seed, pixel, work.done[pixel] - 1)  # of the last sample begun
        last_sample = work.done[pixel] + work.counts[pixel] - 1

        # Each turn follows one path: one that has split off, or else the next sample's.
        while stack.size > 0 or sampler.index < last_sample:
            # A kernel must declare `path` outside the two branches that both overwrite it.
            path = new_path(Ray(view.position, view.forward, eye_medium), sampler)
            if stack.size > 0:
                path = pop_split(stack, sampler)
            else:
                sampler.index += 1
                path = new_path(camera_ray(view, pixel, sampler, eye_medium), sampler)

            spread = FOOTPRINT / view.focal
            _trace_path(
                world, features, light, sky, lights, pixel, spread, work.is_cut_out, stack, path
            )
            radiance += path.radiance
            coverage += path.coverage

        work.radiance[pixel] = work.radiance[pixel] + radiance  # `+=` would be atomic
        work.coverage[pixel] = work.coverage[pixel] + coverage
