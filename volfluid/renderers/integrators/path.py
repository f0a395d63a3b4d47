"""A path tracer for refracting surfaces, with next-event estimation for the sun and the lamps.

Paths from the camera find the ambient sky, and the lights where nothing is in the way. Once a path
has been diffuse, it cannot reach a small light through a refracting surface, so that light comes
from photons: each pass shoots its own, as many more as it has more samples. They are gathered over
less than a pixel, since any blur would be an error that no estimate of the noise can see.
"""

import math
from dataclasses import dataclass

from volfluid.core.maths.inline import FAR, largest, scramble
from volfluid.core.runtime import (
    Bits,
    Cost,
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
from volfluid.renderers.bsdfs.materials import (
    RAY_OFFSET,
    Branches,
    branches,
    diffuse_bounce,
    gloss,
    ior_of,
    is_coated,
    is_dielectric,
    is_holdout,
    is_specular,
    medium_of,
    roughness_of,
)
from volfluid.renderers.camera import View, lens_ray
from volfluid.renderers.features import EXTRAS, TRIANGLES, WITH_VOLUME
from volfluid.renderers.integrators.branch_stack import SLOT, put_aside, taken_up
from volfluid.renderers.integrators.random_walk import (
    SHALLOW,
    Walk,
    dice,
    flown,
    next_flight,
    refracted_light,
    walked_medium,
)
from volfluid.renderers.irradiance.foam import through_foam
from volfluid.renderers.irradiance.maps import Lighting, mapped_irradiance
from volfluid.renderers.irradiance.shading import ANY_PIXEL, NO_PLATE, background, scattered_sun
from volfluid.renderers.lights.lights import LightTable, blurred_lights, sample_light
from volfluid.renderers.lights.sky import AMBIENT, BLURRED, DIRECT, MIRRORED, Sky
from volfluid.renderers.lights.sun import GLINT_WIDTH, glint
from volfluid.renderers.media.medium import AIR, LIQUID, Medium, sample_henyey_greenstein
from volfluid.renderers.media.mixture import is_mixed
from volfluid.renderers.media.streaks import FOAM_SHADE
from volfluid.renderers.samplers.sampling import roulette, stratified
from volfluid.renderers.shapes.hit import FLOOR, LIQUID_SURFACE, MISS, Hit, Ray, hit_point
from volfluid.renderers.shapes.intersect import World, intersect, intersect_within
from volfluid.renderers.textures.albedo import albedo, emission

_MOST_BOUNCES, _MOST_TURNS = 128, 8192  # at surfaces, and within the liquid
_RAREST_PROBE = 0.1  # the least share of turns that look for direct light
WITH_MESH = TRIANGLES | EXTRAS  # which is rare, so one variant serves with any solids
_FIRST_MIRROR = 0.2  # the least share of camera paths that reflect, since highlights are bright
_SUN_MIRROR = 0.8  # and the most of those that the mirror would send toward the sun
# A path that carries more takes both ways at a clear surface. The weaker one goes on by chance if
# it carries less than the second weight.
_SPLITTING, _SURE = 0.2, 0.05
_STACK_DEPTH = 4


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
    covered: (
        Vectors  # (H x W, 3) likewise: samples on the liquid, on it or a solid, and of either kind
    )
    is_cut_out: int  # 1 to leave out the sky and the floor where the camera sees them directly


@dataclass
class PathLamps:
    """The sky's lamps."""

    points: LightTable  # to sample
    merged: LightTable  # to sum


@func
def camera_ray(view: View, pixel: int, key: Bits, sample: int, medium: int) -> Ray:
    """Return the ray of one of a pixel's samples."""
    x, y = stratified(key, sample)
    u, v = 0.0, 0.0
    if view.aperture > 0.0:
        u, v = stratified(scramble(key + 3), sample)
    origin, step = lens_ray(view, pixel % view.width + x, pixel // view.width + y, u, v)
    return Ray(origin, step.normalized(), medium)


@func
def _direct_light(
    world: World,
    shapes: Static,
    light: Lighting,
    lamps: LightTable,
    ray: Ray,
    hit: Hit,
    matte: Vec,
    glossy: int,
    u: float,
) -> Vec:
    """Return the radiance off a hit in air, from the sun and a sample of the lamps.

    `matte` is its diffuse reflectance. Nothing may be between, not even liquid or glass.
    """
    total, point = vec(0.0), hit_point(ray, hit) + RAY_OFFSET * hit.normal
    for source in range(1 + int(lamps.count > 0)):
        way, irradiance = sample_light(light.sun, lamps, source, u)
        reflected = matte * (way.dot(hit.normal) / math.pi)
        if qd.static(shapes >= EXTRAS):
            reflected += glossy * gloss(world.materials, ray, hit, way, 2 * GLINT_WIDTH)
        if (irradiance * reflected).max() > 0.0:
            blocker = intersect(world, shapes, Ray(point, way, AIR), True)
            passing = float(blocker.primitive == MISS)
            if qd.static(shapes >= EXTRAS):
                air = medium_of(world.materials, AIR)
                _white, depth = through_foam(light.foam, air, Ray(point, way, AIR), FAR * passing)
                passing /= 1.0 + FOAM_SHADE * depth
            total += irradiance * reflected * passing
    return total


@func
def _scattered_light(
    world: World,
    shapes: Static,
    light: Lighting,
    lamps: LightTable,
    medium: Medium,
    ray: Ray,
    walk: Walk,
    chance: float,
    u: float,
) -> Vec:
    """Return the direct light that is scattered back along `ray`, at its origin.

    A haze has it from the photons' beams. In a dense liquid it is looked for, and more rarely as
    the walk strays from the surface.
    """
    total, odds = vec(0.0), qd.max(3.0 / (3.0 + walk.since_surface), _RAREST_PROBE)
    if not light.glow.is_dense:
        total = scattered_sun(light, medium, ray.origin, ray.direction)
    elif chance < odds:
        for source in range(int(light.sun.glint == 0.0), 1 + int(lamps.count > 0)):
            way, irradiance = sample_light(light.sun, lamps, source, u)
            total += irradiance / odds * refracted_light(world, shapes, medium, ray, walk, way)
    return total


@kernel(shapes=(*WITH_VOLUME, WITH_MESH))
def trace_paths(
    world: World,
    shapes: Static,
    light: Lighting,
    sky: Sky,
    lamps: PathLamps,
    view: View,
    eye_medium: int,
    work: Pass,
) -> None:
    """Estimate the rendering equation (Kajiya, 1986) by a random walk for each sample.

    `light` holds this pass's caustics.
    """
    schedule(Cost.HEAVY)
    for pixel in range(work.total.shape[0]):
        color, covered = vec(0.0), vec(0.0)
        stack, waiting = qd.Vector.zero(qd.f32, _STACK_DEPTH * SLOT), 0
        sample, last = work.done[pixel] - 1, work.done[pixel] + work.counts[pixel] - 1
        is_clear = medium_of(world.materials, LIQUID).scattering.sum() == 0.0
        if qd.static(shapes >= EXTRAS):
            is_clear &= not is_mixed(world.materials.mixture)
        while sample < last or waiting > 0:
            key = scramble(scramble(qd.u32(work.stream)) + qd.u32(pixel))
            ray, weight = Ray(view.position, view.forward, eye_medium), vec(1.0)
            travelled, diffuse, likelihood, blur, bounce = 0.0, 0, 1.0, 0.0, -1
            part = DIRECT  # of the sky. It is AMBIENT where the lights have been counted
            seeks_liquid = int(waiting == 0)  # so far it has only passed through glass
            if waiting == 0:
                sample += 1
                ray = camera_ray(view, pixel, key, sample, eye_medium)
            else:
                waiting -= 1
                ray, weight, state, blur = taken_up(stack, waiting)
                travelled, likelihood, bounce, part = state.x, state.y, int(state.z), MIRRORED
                key, blur = scramble(key ^ qd.u32(blur)), 0.0
            walk = Walk(vec(1 / 3), 0, 0, -ray.direction, ray.origin)
            while bounce < _MOST_BOUNCES + walk.turns // 8 and walk.turns < _MOST_TURNS:
                flight, medium = FAR, medium_of(world.materials, ray.medium)
                peak, mixes = medium.scattering, 0
                if qd.static(shapes >= EXTRAS):
                    mixes = is_mixed(world.materials.mixture) & int(ray.medium == LIQUID)
                    if mixes or medium.scattering.sum() > 0.0:
                        key = scramble(key)
                        chance, _spare = dice(key, sample, walk.turns)
                        flight, medium, peak = next_flight(
                            world, medium, ray, walk, light.glow.is_dense, sample + pixel, chance
                        )
                hit = intersect_within(world, shapes, ray, True, flight)
                scatters = flight < hit.distance
                if qd.static(shapes >= EXTRAS) and mixes and not scatters:
                    medium = walked_medium(world, ray, walk, hit.distance)
                if seeks_liquid:
                    meets = hit.primitive == LIQUID_SURFACE or (
                        hit.outside == LIQUID and hit.inside > LIQUID
                    )
                    seeks_liquid = is_dielectric(world.materials, hit) & int(not meets)
                    is_solid = hit.primitive > FLOOR and not is_holdout(world.materials, hit)
                    is_there = bounce < 0 and (meets or is_solid)
                    covered += vec(meets, is_there, 1 - seeks_liquid)
                    if work.is_cut_out and bounce < 0 and not is_there and ray.medium == AIR:
                        break
                elif qd.static(shapes >= EXTRAS):  # noqa: SIM102 - only this is known when compiling
                    if diffuse == 0 and not (light.glow.is_dense and ray.medium == LIQUID):
                        white, depth = through_foam(
                            light.foam, medium, ray, qd.min(flight, hit.distance)
                        )
                        color, weight = color + weight * white, weight * qd.exp(-depth)
                if ray.medium == LIQUID and (scatters or hit.primitive != MISS):
                    factor, walk.odds = flown(
                        medium,
                        walk.odds,
                        qd.min(flight, hit.distance),
                        qd.select(scatters, peak, 1.0),
                    )
                    weight *= factor
                if qd.static(shapes >= EXTRAS) and scatters:
                    ray.origin += flight * ray.direction
                    travelled, diffuse, part = travelled + flight, diffuse + 1, AMBIENT
                    chance, pick = dice(scramble(key + 1), sample, walk.turns)
                    color += weight * _scattered_light(
                        world, shapes, light, lamps.points, medium, ray, walk, chance, pick
                    )
                    u, v = dice(scramble(~key), sample, walk.turns)
                    ray.direction = sample_henyey_greenstein(medium.anisotropy, ray.direction, u, v)
                    walk.turns, walk.since_surface = walk.turns + 1, walk.since_surface + 1
                    chance, pick = dice(scramble(key + 2), sample, _MOST_TURNS)
                    weight *= roulette(largest(weight) * medium.ior**2, chance)
                    if largest(weight) == 0.0:
                        break
                    continue
                bounce += 1
                shown = qd.select(diffuse, NO_PLATE, qd.select(bounce, ANY_PIXEL, pixel))
                behind, kept = background(world, shapes, sky, ray, hit, part, shown)
                color += weight * behind
                if hit.primitive == MISS:
                    if part < AMBIENT:  # capped by the path's weight in the whole tree of branches
                        color += glint(light.sun, ray.direction, weight * likelihood) / likelihood
                    elif part == BLURRED:
                        color += weight * blurred_lights(
                            light.sun, lamps.merged, ray.direction, blur
                        )
                    break
                travelled += hit.distance
                # Each kind of choice at each depth has a sequence of its own.
                specular, coated, glossy = is_specular(world.materials, shapes, hit), 0, 0
                key = scramble(key + qd.u32(specular))
                u, v = stratified(key, sample)
                ways, facet, choice = (
                    Branches(0.0, 1.0, ray, ray, weight, weight),
                    qd.Vector([0.0, 0.0]),
                    u,
                )
                if qd.static(shapes >= EXTRAS):
                    coated = is_coated(world.materials, hit)
                    alpha = roughness_of(world.materials, hit)
                    glossy = int(alpha > 0.0 and ray.medium == AIR and not diffuse)
                    blur = qd.sqrt(blur**2 + alpha**2)
                    facet = qd.Vector(stratified(scramble(key + 1), sample))
                    choice, _other = stratified(scramble(key + 2), sample)
                if specular or coated:
                    ways = branches(world.materials, shapes, ray, hit, facet.x, facet.y)
                matte = vec(0.0)
                if not specular:
                    color += weight * emission(world.geometry, ray, hit)
                    matte = albedo(world, ray, hit, 0.3 * travelled / view.focal)
                    matte *= kept * (1.0 - ways.reflectance)
                    mapped = mapped_irradiance(world.geometry, light, hit, hit_point(ray, hit), 0)
                    color += weight * matte * mapped / math.pi
                if ray.medium == AIR and (glossy or not specular):
                    color += weight * _direct_light(
                        world, shapes, light, lamps.points, ray, hit, matte, glossy, v
                    )
                odds, least = ways.reflectance, 0.0
                if specular or coated:
                    least = qd.select(bounce == 0 and ways.eta != 1.0, _FIRST_MIRROR, 0.0)
                    if diffuse == 0 and ray.medium == AIR:
                        mirrored = weight * likelihood * ways.reflectance
                        flash = glint(light.sun, ways.reflected.direction, mirrored)
                        least = qd.max(least, qd.min(flash.max() / likelihood, _SUN_MIRROR))
                    odds = qd.max(odds, least)
                carried = largest(weight) * ior_of(world.materials, ray.medium) ** 2
                splits = is_clear and specular and diffuse == 0 and blur == 0.0
                if splits and carried > _SPLITTING and waiting < _STACK_DEPTH:
                    reflects = ways.reflectance > 0.5
                    share = qd.select(reflects, 1.0 - ways.reflectance, ways.reflectance)
                    chance = qd.min(qd.max(carried * share / _SURE, least), 1.0)
                    if choice < chance:
                        other, passed = ways.reflected, ways.sheen
                        if reflects:
                            other, passed = ways.refracted, ways.tint * ways.eta**2
                        state = vec(travelled, likelihood * chance, bounce)
                        put_aside(
                            stack,
                            waiting,
                            other,
                            weight * passed * (share / chance),
                            state,
                            float(key >> 8),
                        )
                        waiting += 1
                    odds = float(reflects)
                is_counted = diffuse or (glossy and choice < odds)
                part = qd.select(is_counted, AMBIENT, qd.select(blur > 0.0, BLURRED, MIRRORED))
                if choice < odds:
                    ray, likelihood = ways.reflected, qd.max(likelihood * odds, 1e-12)
                    seeks_liquid = 0
                    weight *= ways.sheen * (ways.reflectance / odds)
                elif specular:
                    ray, likelihood = ways.refracted, qd.max(likelihood * (1.0 - odds), 1e-12)
                    weight *= ways.tint * (ways.eta**2 * (1.0 - ways.reflectance) / (1.0 - odds))
                else:
                    ray, diffuse, part = diffuse_bounce(ray, hit, u, v), diffuse + 1, AMBIENT
                    weight *= matte / (1.0 - odds)
                    carried = largest(weight) * ior_of(world.materials, ray.medium) ** 2
                    chance, _unused = stratified(scramble(~key), sample)
                    weight *= roulette(carried, chance)
                    if largest(weight) == 0.0:
                        break
                facing = qd.select(hit.normal.dot(ray.direction) < 0.0, hit.normal, -hit.normal)
                walk.since_surface, walk.outward = 0, facing
                if light.glow.is_dense and ray.medium == LIQUID and specular:
                    ray.origin += (RAY_OFFSET - SHALLOW) * facing
                walk.met_at = ray.origin
        work.total[pixel], work.covered[pixel] = (
            work.total[pixel] + color,
            work.covered[pixel] + covered,
        )
