"""Deferred shading of a liquid that is known only by its front surface and thickness in one view.

`screen` and `mesh-raster` both end here. Light bends once, at the front. If it then meets nothing
within the thickness, it leaves as from a slab, parallel to the way that it came.
"""

from collections.abc import Callable
from dataclasses import replace

import torch

from volfluid.core.maths.inline import FAR, ray_box_interval, reciprocal
from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.bsdfs.fresnel import fresnel_dielectric
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import COUNTS, RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.deferred.gbuffer import FrontHit, GBuffer, front_hit, surface_counts
from volfluid.renderers.deferred.pixel_media import (
    PixelMedia,
    is_mixture,
    pixel_media,
    pixel_medium,
)
from volfluid.renderers.deferred.sunlight import refracted_photons
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.intersect import exits_onto_solid, intersect_opaque
from volfluid.renderers.irradiance.caustics import lighting_from_few_lights
from volfluid.renderers.irradiance.in_scattering import dense_light
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.photons import Photons
from volfluid.renderers.irradiance.shading import ANY_PIXEL, background, shade_diffuse
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.lights.sky import MIRRORED, Sky
from volfluid.renderers.lights.sun import glint
from volfluid.renderers.media.medium import Medium, transmittance
from volfluid.renderers.shapes.hit import AIR, LIQUID, MISS, Ray
from volfluid.renderers.textures.floor import checker_factor
from volfluid.renderers.textures.images import beside
from volfluid.renderers.world.traceable import World

_FEATURES = Features.SOLIDS | Features.PLATE
_LONGEST_WET_PATH = 1e4  # spacings, for a ray that meets nothing
# These are chosen by eye.
_LIGHT_COARSENESS = 1.5  # of the lights' views: each costs as much to draw as a picture
_DROPLET_THICKNESS = 1.5  # spacings. From three times this on, the liquid is a slab
_RAY_SPREAD = 1.5  # pixels: the width of a bent ray, over which the floor's pattern is filtered

# The rays that leave a point of the front. The last is the refracted one, past the liquid's back.
_REFLECTED, _REFRACTED, _EXITING = range(3)


def shade_deferred(context: RenderContext, gbuffer_in: Callable[[View, bool], GBuffer]) -> RawImage:
    """Draw a liquid whose G-buffer `gbuffer_in` makes, for a view from outside or from within."""
    prepared = context.prepared
    view = context.view
    submerged = context.submerged

    def shoot(_light: DirectionalLight, light_view: View) -> Photons:
        return refracted_photons(prepared, light_view, gbuffer_in(light_view, False))

    behind, light = backdrop(context, lighting_from_few_lights(prepared, shoot, _LIGHT_COARSENESS))

    gbuffer = gbuffer_in(view, submerged)
    if submerged and prepared.liquid_bounds is not None:
        low, high = prepared.liquid_bounds
        gbuffer = replace(gbuffer, submerged=1, low=tuple(low), high=tuple(high))
    media = pixel_media(prepared, view, gbuffer, light)

    color = behind.view(-1, 3)
    distance = torch.zeros_like(gbuffer.depth)
    world, features = prepared.without_liquid.masked(_FEATURES)
    sky = context.sky.sharp
    _composite(world, features, light, sky, view, gbuffer, media, color, distance)

    is_seen = distance > 0
    mask = torch.where(is_seen, gbuffer.coverage, 0.0)
    outward = torch.where(is_seen[:, None], -gbuffer.normal if submerged else gbuffer.normal, 0.0)
    if context.settings.render.view not in COUNTS:
        return context.image(color, mask, outward, distance, light=light)
    counts = surface_counts(distance if submerged else gbuffer.thickness, is_seen)
    return context.image(color, mask, outward, distance, *counts, light=light)


@kernel(features=combinations_to_check(_FEATURES))
def _composite(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    view: View,
    gbuffer: GBuffer,
    media: PixelMedia,
    color: Vectors,
    distances: Floats,
) -> None:
    """Blend the shaded liquid into the backdrop's `color`, and write its distance."""
    schedule(Cost.MEDIUM)
    for pixel in range(color.shape[0]):
        liquid = pixel_medium(world, media, pixel)
        absorption = liquid.extinction - liquid.scattering

        if gbuffer.submerged:  # the backdrop is seen through the liquid
            eye, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
            ahead = step.normalized()
            hit = intersect_opaque(world, features, eye, ahead)
            wet_length = _wet_length(gbuffer, eye, ahead, hit.distance)
            color[pixel] *= transmittance(absorption, wet_length)
            if exits_onto_solid(
                hit, ahead, gbuffer.depth[pixel] * step.norm(), -gbuffer.normal[pixel]
            ):
                gbuffer.coverage[pixel] = 0.0

        if gbuffer.coverage[pixel] > 0.0:
            front = front_hit(world, features, view, pixel, gbuffer.depth[pixel])
            distances[pixel] = front.distance
            if front.distance > 0.0:
                radiance = _shade_front(
                    world, features, light, sky, view, gbuffer, media, pixel, liquid, front
                )
                if gbuffer.submerged:
                    radiance *= transmittance(absorption, front.distance)
                color[pixel] = qd.math.mix(color[pixel], radiance, gbuffer.coverage[pixel])


@func
def _shade_front(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    view: View,
    gbuffer: GBuffer,
    media: PixelMedia,
    pixel: int,
    liquid: Medium,
    front: FrontHit,
) -> Vec:
    """Return the radiance that leaves the liquid's front toward the camera."""
    eta = qd.select(gbuffer.submerged, liquid.ior, 1.0 / liquid.ior)
    reflectance, reflected, refracted = fresnel_dielectric(
        front.direction, gbuffer.normal[pixel], eta
    )
    transmission = (1.0 - reflectance) * eta**2  # radiance changes with the square of the index
    absorption = liquid.extinction - liquid.scattering
    thickness = gbuffer.thickness[pixel]

    radiance = vec(0.0)
    unscattered = vec(1.0)
    if not gbuffer.submerged:
        inward = Ray(front.point, refracted, LIQUID)
        scattered, unscattered = _in_scattering(light, liquid, inward, gbuffer, media, pixel)
        radiance = transmission * scattered

    # One loop serves all the rays, so that the code that traces one is compiled once.
    wet_branch = qd.select(gbuffer.submerged, _REFLECTED, _REFRACTED)
    last_branch = qd.select(gbuffer.submerged, _REFRACTED, _EXITING)
    exiting_share = 0.0  # of the refracted light, that reaches the back before any solid
    for branch in range(last_branch + 1):
        ray = Ray(front.point, reflected, AIR)
        weight = vec(reflectance)
        if branch == _REFRACTED:
            ray.direction = refracted
            weight = transmission * unscattered
        elif branch == _EXITING:
            ray = _exiting_ray(world, view, gbuffer, pixel, front, refracted)
            both_faces = exiting_share * (1.0 - reflectance) ** 2
            weight = both_faces * transmittance(absorption, thickness) * unscattered

        if weight.max() > 0.0:
            spread = _RAY_SPREAD / view.focal
            width = spread * front.distance
            incoming, distance = _trace_dry(world, features, light, sky, ray, width, spread)
            if branch == wet_branch:
                if not gbuffer.submerged:  # soft, since the thickness is that along the unbent ray
                    beyond = 1.4 * thickness + 2.0
                    exiting_share = qd.math.smoothstep(thickness + 1.0, beyond, distance)
                wet_length = _wet_length(gbuffer, ray.origin, ray.direction, distance)
                weight *= (1.0 - exiting_share) * transmittance(absorption, wet_length)
            elif distance >= FAR and branch != _EXITING:
                radiance += glint(light.key, ray.direction, weight)
            radiance += weight * incoming
    return radiance


@func
def _exiting_ray(
    world: World, view: View, gbuffer: GBuffer, pixel: int, front: FrontHit, refracted: Vec
) -> Ray:
    """Return the ray that leaves the liquid's back.

    A slab bends it back to the way that it came. A droplet bends it on, as much as its front did.
    """
    origin = front.point + gbuffer.thickness[pixel] * refracted
    origin.y = qd.max(origin.y, world.geometry.floor_height)
    bent_twice = 2.0 * refracted.dot(front.direction) * refracted - front.direction
    roundness = _roundness(gbuffer, view, pixel, front.distance)
    return Ray(origin, qd.math.mix(front.direction, bent_twice, roundness).normalized(), AIR)


@func
def _roundness(gbuffer: GBuffer, view: View, pixel: int, distance: float) -> float:
    """Return 1 on a droplet or a thread, and 0 on a sheet or on thick liquid.

    Across a ball, the normal turns by about 2 over a way as long as the ball is thick.
    """
    thickness = gbuffer.thickness[pixel]
    turn_per_pixel = 0.0
    if thickness < 3.0 * _DROPLET_THICKNESS:
        x = pixel % view.width
        y = pixel // view.width
        for axis in qd.static(range(2)):
            before, after = beside(pixel, x, y, view.width, view.height, axis)
            turn = 0.5 * (gbuffer.normal[before] - gbuffer.normal[after]).norm()
            turn_per_pixel = qd.max(turn_per_pixel, turn)

    turn_over_thickness = turn_per_pixel * view.focal / distance * thickness
    curved = qd.math.smoothstep(0.4, 1.6, turn_over_thickness)
    thin = 1.0 - qd.math.smoothstep(_DROPLET_THICKNESS, 3.0 * _DROPLET_THICKNESS, thickness)
    return float(curved * thin)


@func
def _in_scattering(
    light: Lighting, liquid: Medium, ray: Ray, gbuffer: GBuffer, media: PixelMedia, pixel: int
) -> tuple[Vec, Vec]:
    """Return the radiance that the liquid scatters back along a ray, and the share that passes.

    It is that of a deep body with no shadows, as far as the liquid is thick enough.
    """
    scattered = vec(0.0)
    unscattered = vec(1.0)
    if liquid.scattering.sum() > 0.0:
        thickness = gbuffer.thickness[pixel]
        unscattered = transmittance(liquid.scattering * (1.0 - liquid.anisotropy), thickness)
        if is_mixture(media):
            scattered = media.scattered[pixel]
        else:
            opacity = 1.0 - transmittance(light.subsurface.transport, thickness)
            scattered = opacity * dense_light(light, liquid.ior, ray, gbuffer.normal[pixel])
    return scattered, unscattered


@func
def _trace_dry(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    ray: Ray,
    width: float,
    spread: float,
) -> tuple[Vec, float]:
    """Return the radiance along a ray that meets no more liquid, and how far it goes.

    The ray starts with a `width`, which grows by `spread` for each unit of distance.
    """
    hit = intersect_opaque(world, features, ray.origin, ray.direction)
    radiance, hit_factor = background(world, features, sky, ray, hit, MIRRORED, ANY_PIXEL)
    if hit.primitive != MISS:
        footprint = width + spread * hit.distance
        reflected, _is_shadowed = shade_diffuse(world, features, light, ray, hit, footprint)
        radiance += hit_factor * reflected * checker_factor(world.geometry, ray, hit, footprint)
    return radiance, hit.distance


@func
def _wet_length(gbuffer: GBuffer, origin: Vec, direction: Vec, limit: float) -> float:
    """Estimate how far a ray runs through the liquid, up to `limit`.

    From within, the G-buffer does not tell, so it ends at the box around the liquid.
    """
    length = qd.min(limit, _LONGEST_WET_PATH)
    if gbuffer.submerged:
        _enter, leave = ray_box_interval(gbuffer.low, gbuffer.high, origin, reciprocal(direction))
        length = qd.math.clamp(leave, 0.0, length)
    return float(length)
