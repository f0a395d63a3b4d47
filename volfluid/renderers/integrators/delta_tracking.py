"""A path tracer for smoke: delta tracking, with weights for the colour channels."""

import math

from volfluid.core.maths.inline import FAR, scramble
from volfluid.core.runtime import Cost, Static, kernel, qd, schedule, vec
from volfluid.renderers.bsdfs.materials import diffuse_bounce, medium_of
from volfluid.renderers.camera import View
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.integrators.path import Pass, camera_ray
from volfluid.renderers.irradiance.shading import NO_PLATE, background
from volfluid.renderers.lights.lights import LightTable, sample_light
from volfluid.renderers.lights.sky import AMBIENT, DIRECT, Sky
from volfluid.renderers.lights.sun import DirectionalLight
from volfluid.renderers.media.dense_grid import DenseGrid, grid_span, grid_value
from volfluid.renderers.media.density import column_density
from volfluid.renderers.media.medium import (
    AIR,
    LIQUID,
    henyey_greenstein,
    sample_henyey_greenstein,
    transmittance,
)
from volfluid.renderers.samplers.sampling import roulette, stratified, to_unit
from volfluid.renderers.shapes.hit import MISS, Ray
from volfluid.renderers.shapes.intersect import World, intersect_solids, is_unblocked
from volfluid.renderers.textures.albedo import albedo

_MOST_BOUNCES = 256


@kernel(shapes=WITHOUT_LIQUID)
def track_paths(
    world: World,
    shapes: Static,
    grid: DenseGrid,
    sky: Sky,
    sun: DirectionalLight,
    lamps: LightTable,
    view: View,
    work: Pass,
) -> None:
    """Follow a random walk for each sample, through a medium that the density `grid` scales.

    Collisions are proposed at a constant rate that bounds the extinction, and accepted in
    proportion to the scattering there. Each scattering event also samples the sun and the lamps.
    """
    schedule(Cost.HEAVY)
    for pixel in range(work.total.shape[0]):
        color, medium = vec(0.0), medium_of(world.materials, LIQUID)
        rate, bound = medium.scattering.sum() / 3.0, 1.1 * medium.extinction.max() + 1e-6
        for sample in range(work.done[pixel], work.done[pixel] + work.counts[pixel]):
            key = scramble(scramble(qd.u32(work.stream)) + qd.u32(pixel))
            ray = camera_ray(view, pixel, key, sample, AIR)
            weight, dice = vec(1.0), scramble(key + qd.u32(sample))
            for bounce in range(_MOST_BOUNCES):
                o, d = ray.origin, ray.direction
                hit = intersect_solids(world, shapes, o, d)
                at, leave = grid_span(grid, o, d)
                scattered = False
                while not scattered:
                    dice = scramble(dice)
                    at -= qd.log(1.0 - to_unit(dice)) / bound
                    if at >= qd.min(leave, hit.distance):
                        break
                    density, dice = grid_value(grid, o + at * d), scramble(dice)
                    scattered = to_unit(dice) * bound < density * rate
                    passing = (bound - density * medium.extinction) / (bound - density * rate)
                    weight *= qd.select(scattered, medium.scattering / qd.max(rate, 1e-12), passing)
                key = scramble(key)
                u, v = stratified(key, sample)
                if scattered:
                    ray = Ray(o + at * d, sample_henyey_greenstein(medium.anisotropy, d, u, v), AIR)
                else:
                    part, shown = (
                        qd.select(bounce, AMBIENT, DIRECT),
                        qd.select(bounce, NO_PLATE, pixel),
                    )
                    behind, kept = background(world, shapes, sky, ray, hit, part, shown)
                    color += weight * behind
                    if hit.primitive == MISS:
                        break
                    weight *= kept * albedo(world, ray, hit, 0.3 * hit.distance / view.focal)
                    ray = diffuse_bounce(ray, hit, u, v)
                for source in range(1 + int(lamps.count > 0)):
                    way, light = sample_light(sun, lamps, source, v)
                    phase = henyey_greenstein(medium.anisotropy, d.dot(way))
                    light *= qd.select(scattered, phase, hit.normal.dot(way) / math.pi)
                    if light.sum() > 0.0 and is_unblocked(world, shapes, ray.origin, way):
                        depth = column_density(grid, ray.origin, way, FAR, 1.0 / grid.scale)
                        color += weight * light * transmittance(medium.extinction, depth)
                dice = scramble(dice)
                factor = roulette(weight.max(), to_unit(dice))
                if factor == 0.0:
                    break
                weight *= factor
        work.total[pixel] += color
