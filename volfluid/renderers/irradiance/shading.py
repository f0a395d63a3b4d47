"""Shade the end of a ray: the sky behind it, or a surface lit by the key light and the maps."""

import math

from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs.dispatch import evaluate_bsdf
from volfluid.renderers.intersect import is_unblocked
from volfluid.renderers.irradiance.maps import Lighting, mapped_irradiance, refractor_shadow
from volfluid.renderers.lights.directional import HIGHLIGHT_RADIUS, key_or_fill_light
from volfluid.renderers.lights.sky import Sky, sky_radiance
from volfluid.renderers.plates.projection import plate_at
from volfluid.renderers.shapes.hit import AIR, CUBES, FLOOR, MISS, RAY_OFFSET, Hit, Ray
from volfluid.renderers.textures.floor import floor_fading
from volfluid.renderers.world.albedo import emission, mean_albedo
from volfluid.renderers.world.materials import bsdf_at, is_holdout
from volfluid.renderers.world.traceable import World

# In place of a pixel's index, for a ray that does not come straight from the camera.
ANY_PIXEL = -1  # it has been mirrored or bent, and sees the plate as the camera projects it
NO_PLATE = -2  # it has been diffuse, and only carries light

_DISTANT = 1e4  # spacings, against which a ray's origin is nothing
_SHADOW_MAP_BIAS = 8.0  # texels toward the light, so that glass does not shadow its own highlight


@func
def background(
    world: World, features: Static, sky: Sky, ray: Ray, hit: Hit, part: int, pixel: int
) -> tuple[Vec, Vec]:
    """Return the radiance of the sky or the plate along a ray, and a factor on its hit's colour.

    The sky shows on a miss, and through the floor where that fades. A plate shows on a miss and on
    a holdout, and tints the floor. `pixel` is the camera ray's, or ANY_PIXEL or NO_PLATE.
    """
    sky_share = 0.0
    if hit.primitive == MISS:
        sky_share = 1.0
    elif hit.primitive == FLOOR:
        sky_share = floor_fading(world.geometry, hit.point)

    radiance = vec(0.0)
    hit_factor = vec(1.0 - sky_share)
    if sky_share > 0.0:
        radiance = sky_share * sky_radiance(sky, ray.direction, part)

    if qd.static(features.has_plate):  # noqa: SIM102 - only this is known when compiling
        if sky.plate.view.width > 0 and pixel != NO_PLATE:
            point = hit.point
            if hit.primitive == MISS:
                point = sky.plate.view.position + _DISTANT * ray.direction
            color, coverage = plate_at(sky.plate, point, pixel)
            if hit.primitive == FLOOR:
                hit_factor = qd.math.mix(hit_factor, color * sky.plate.gain, coverage)
            elif hit.primitive == MISS or is_holdout(world.materials, hit):
                radiance = qd.math.mix(radiance, color, coverage)
    return radiance, hit_factor


@func
def irradiance_at(
    world: World, features: Static, light: Lighting, ray: Ray, hit: Hit
) -> tuple[Vec, int]:
    """Return the irradiance at a diffuse hit, and whether a solid hides the key light from it."""
    is_submerged = int(ray.medium != AIR)
    irradiance = mapped_irradiance(world.geometry, light, hit, hit.point, is_submerged)

    is_shadowed = 0
    direct = light.key.irradiance * hit.normal.dot(light.key.direction)
    if direct.sum() > 0.0:
        origin = hit.point + RAY_OFFSET * hit.normal
        if not is_unblocked(world, features, origin, light.key.direction):
            is_shadowed = 1
        elif hit.primitive >= CUBES:  # they have no maps for the caustics that make up for a shadow
            irradiance += direct
        else:
            irradiance += direct * (1.0 - refractor_shadow(light, hit.point))
    return irradiance, is_shadowed


@func
def shade_diffuse(
    world: World, features: Static, light: Lighting, ray: Ray, hit: Hit, footprint: float
) -> tuple[Vec, int]:
    """Return the radiance that leaves a diffuse hit, and whether a solid shadows it.

    It is albedo x irradiance / π, plus any emission. The floor's checker is left to the caller.
    """
    irradiance, is_shadowed = irradiance_at(world, features, light, ray, hit)
    reflected = mean_albedo(world, ray, hit, footprint) * irradiance / math.pi
    return reflected + emission(world.geometry, ray, hit), is_shadowed


@func
def highlights(world: World, features: Static, light: Lighting, ray: Ray, hit: Hit) -> Vec:
    """Return the radiance that the lights give a rough hit. Only the key light is shadowed."""
    origin = hit.point + RAY_OFFSET * hit.normal
    key_visibility = 0.0
    if is_unblocked(world, features, origin, light.key.direction):
        biased = origin + _SHADOW_MAP_BIAS / light.key_view.focal * light.key.direction
        key_visibility = 1.0 - refractor_shadow(light, biased)

    bsdf = bsdf_at(world.materials, features, ray, hit)
    radiance = vec(0.0)
    for index in range(light.fill.count + 1):
        toward, irradiance, radius = key_or_fill_light(light.key, light.fill, index)
        if index == 0:
            irradiance *= key_visibility
        reflected = evaluate_bsdf(features, bsdf, ray.direction, toward, radius + HIGHLIGHT_RADIUS)
        radiance += irradiance * reflected
    return radiance
