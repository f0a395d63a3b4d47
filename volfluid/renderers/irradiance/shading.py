"""Shade a diffuse hit, or a point in a scattering medium, from the sun and the irradiance maps."""

import math

from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs.materials import gloss
from volfluid.renderers.features import MESHES
from volfluid.renderers.intersect import is_unblocked
from volfluid.renderers.irradiance.maps import Lighting, liquid_shadow, mapped_irradiance
from volfluid.renderers.lights.directional import GLINT_WIDTH, sun_or_light
from volfluid.renderers.lights.sky import Sky, sky_radiance
from volfluid.renderers.media.dense_grid import grid_vec
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.media.phase import henyey_greenstein
from volfluid.renderers.plates.projection import plate_at
from volfluid.renderers.shapes.hit import (
    CUBES,
    FLOOR,
    LIQUID,
    MISS,
    RAY_OFFSET,
    Hit,
    Ray,
    hit_point,
)
from volfluid.renderers.shapes.intersect import World
from volfluid.renderers.subsurface.glow import angular_factor, dense_radiance, unshadowed_entering
from volfluid.renderers.textures.floor import floor_fading
from volfluid.renderers.world.albedo import emission, mean_albedo
from volfluid.renderers.world.materials import is_holdout

# For a ray that has been mirrored or bent; and for one that is diffuse, and so only carries light.
ANY_PIXEL, NO_PLATE = -1, -2
_DISTANT = 1e4  # spacings, against which a ray's origin is nothing
_OPAQUE, _MOST_STEPS = 6.0, 48  # an optical depth past which nothing shows
_USUAL_FLOOR = 0.35  # its reflectance, for a guess
_FACING = 0.5  # the mean cosine on the lit side of a ball
_SELF_SHADOW = 8.0  # texels of the shadow map toward the light, so that glass does not hide itself


@func
def background(
    world: World, shapes: Static, sky: Sky, ray: Ray, hit: Hit, part: int, pixel: int
) -> tuple[Vec, Vec]:
    """Return the sky or the plate as it shows at a hit or a miss, and a factor on the hit's colour.

    `pixel` is that of a ray straight from the camera, ANY_PIXEL or NO_PLATE.
    """
    point, veil = hit_point(ray, hit), float(hit.primitive == MISS)
    if hit.primitive == FLOOR:
        veil = floor_fading(world.geometry, point)
    seen, kept = vec(0.0), vec(1.0 - veil)
    if veil > 0.0:
        seen = veil * sky_radiance(sky, ray.direction, part)
    if qd.static(shapes >= MESHES):  # noqa: SIM102 - only the outer test is known when compiling
        if sky.plate.view.width > 0 and pixel != NO_PLATE:
            if hit.primitive == MISS:
                point = sky.plate.view.position + _DISTANT * ray.direction
            color, within = plate_at(sky.plate, point, pixel)
            if hit.primitive == FLOOR:
                kept = qd.math.mix(kept, color * sky.plate.gain, within)
            elif hit.primitive == MISS or is_holdout(world.materials, hit):
                seen = qd.math.mix(seen, color, within)
    return seen, kept


@func
def irradiance_at(
    world: World, shapes: Static, light: Lighting, ray: Ray, hit: Hit
) -> tuple[Vec, int]:
    """Return the irradiance at a diffuse hit, and whether a solid shadows it."""
    point, shadowed = hit_point(ray, hit), 0
    irradiance = mapped_irradiance(world.geometry, light, hit, point, int(ray.medium == LIQUID))
    direct = light.sun.irradiance * hit.normal.dot(light.sun.direction)
    if direct.sum() > 0.0:
        lifted = point + RAY_OFFSET * hit.normal
        shadowed = 1 - is_unblocked(world, shapes, lifted, light.sun.direction)
        if not shadowed:
            hidden = liquid_shadow(light, point) * float(hit.primitive < CUBES)
            irradiance += direct * (1.0 - hidden)
    return irradiance, shadowed


@func
def shade_diffuse(
    world: World, shapes: Static, light: Lighting, ray: Ray, hit: Hit, footprint: float
) -> tuple[Vec, int]:
    """Return the radiance that leaves a diffuse hit, and whether a solid shadows it.

    It is albedo x irradiance / π, plus any emission. The floor's `tiling` is left to the caller.
    """
    irradiance, shadowed = irradiance_at(world, shapes, light, ray, hit)
    reflected = mean_albedo(world, ray, hit, footprint) * irradiance / math.pi
    return reflected + emission(world.geometry, ray, hit), shadowed


@func
def highlights(world: World, shapes: Static, light: Lighting, ray: Ray, hit: Hit) -> Vec:
    """Return the radiance that the lights give a rough hit. Only the key light is shadowed."""
    point, total = hit_point(ray, hit) + RAY_OFFSET * hit.normal, vec(0.0)
    nearer = point + _SELF_SHADOW / light.sun_view.focal * light.sun.direction
    sunlit = float(is_unblocked(world, shapes, point, light.sun.direction))
    sunlit *= 1.0 - liquid_shadow(light, nearer)
    for index in range(light.fill.count + 1):
        way, irradiance, radius = sun_or_light(light.sun, light.fill, index)
        irradiance *= qd.select(index == 0, sunlit, 1.0)
        total += irradiance * gloss(world.materials, ray, hit, way, radius + 2 * GLINT_WIDTH)
    return total


@func
def scattered_sun(light: Lighting, medium: Medium, point: Vec, direction: Vec) -> Vec:
    """Return the lights' fluence in a haze, times the phase function toward a ray.

    Beams that cross have less flow than fluence, and together they scatter more evenly.
    """
    fluence, flow = grid_vec(light.beams, 0, point), grid_vec(light.beams, 1, point)
    anisotropy = medium.anisotropy * qd.min(flow.norm() / (fluence.y + 1e-12), 1.0)
    return fluence * henyey_greenstein(anisotropy, -direction.dot(flow.normalized(1e-12)))


@func
def dense_light(light: Lighting, ior: float, ray: Ray, normal: Vec) -> Vec:
    """Return the radiance that a dense liquid sends back along a ray that has just entered it."""
    unshadowed = unshadowed_entering(light.glow, light.sun, light.fill, normal, ior)
    ground = _USUAL_FLOOR * (light.open_fill + light.sun.irradiance * light.sun.direction.y)
    ambient = light.skylight * (0.7 + 0.3 * normal.y) + qd.max(ground, 0.0) * (0.5 - 0.5 * normal.y)
    seen = dense_radiance(light.glow, ray.origin, normal, unshadowed, ambient)
    return seen * angular_factor(light.glow, -ray.direction.dot(normal))


@func
def deep_light(light: Lighting, ior: float, sunlit: float) -> Vec:
    """Return the radiance of a white cloud within the liquid, averaged over its sides."""
    lights = light.open_fill + light.sun.irradiance * qd.max(light.sun.direction.y, 0.0)
    around = 0.5 * (light.skylight + _USUAL_FLOOR * (light.skylight + lights))
    return ior**2 * (around + sunlit * _FACING * (light.open_fill + light.sun.irradiance)) / math.pi


@func
def haze_light(light: Lighting, medium: Medium, ray: Ray, distance: float) -> Vec:
    """Return the radiance that a hazy liquid scatters into a ray along `distance`.

    The lights' beams scatter by the phase function. For all other light, scattering forward is
    as good as none, and the rest is even.
    """
    transport = light.glow.transport
    reach = qd.min(distance, _OPAQUE / transport.min(), 1e3)
    steps = qd.min(int(0.5 * reach * (light.beams.scale + light.glow.grid.scale)) + 1, _MOST_STEPS)
    each, each_even = (
        transmittance(medium.extinction, reach / steps),
        transmittance(transport, reach / steps),
    )
    left, left_even, once, even = 1.0 - each, 1.0 - each_even, vec(0.0), vec(0.0)
    for step in range(steps):
        point = ray.origin + (step + 0.5) * reach / steps * ray.direction
        once += left * scattered_sun(light, medium, point, ray.direction)
        even += left_even * grid_vec(light.glow.grid, 0, point)
        left, left_even = left * each, left_even * each_even
    even *= (1.0 - medium.anisotropy) / (4 * math.pi * transport)
    return medium.scattering * (once / qd.max(medium.extinction, 1e-12) + even)
