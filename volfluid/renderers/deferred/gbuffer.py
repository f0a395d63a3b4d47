"""Deferred shading of a liquid that is known only by its front surface and thickness in one view.

`screen` and `mesh-raster` both end here. Light bends once, at the front. If it then meets nothing
within the thickness, it leaves as from a slab, parallel to the way that it came. Sunlight bends
once too, which gives the shadow and the caustics.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR, box_span, reciprocal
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
from volfluid.core.transfer import blank
from volfluid.renderers.bsdfs.materials import Materials, fresnel_dielectric, medium_of
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import COUNTS, RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.irradiance.caustics import few_lights
from volfluid.renderers.irradiance.layout import unshadowed
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.photons import Photons, empty_photons
from volfluid.renderers.irradiance.shading import (
    ANY_PIXEL,
    background,
    deep_light,
    dense_light,
    shade_diffuse,
)
from volfluid.renderers.lights.sky import MIRRORED, Sky
from volfluid.renderers.lights.sun import DirectionalLight, glint
from volfluid.renderers.media.medium import AIR, LIQUID, Medium, transmittance
from volfluid.renderers.media.mixture import look_into, mean_medium
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import MISS, Ray
from volfluid.renderers.shapes.intersect import World, hiding_distance, intersect_solids, is_wet
from volfluid.renderers.textures.albedo import tiling
from volfluid.renderers.textures.images import beside

_SUN_COARSENESS = 1.5
_DROPLET = 1.5  # spacings of thickness


@dataclass
class GBuffer:
    """The liquid in each pixel of one view, row by row. Lengths are in particle spacings."""

    depth: Floats  # of its front, along the view's axis
    normal: Vectors  # there, toward the viewer
    thickness: Floats  # along the ray
    coverage: Floats  # 0 where the others mean nothing
    submerged: int = 0  # 1 if the view is from within the liquid
    low: Vec = (0.0, 0.0, 0.0)  # then the corners of a box around the liquid
    high: Vec = (0.0, 0.0, 0.0)


@dataclass
class _PixelMedia:
    """A mixture as each pixel of a G-buffer has it. For one material, each has a single row."""

    extinction: Vectors  # the mean along the bent ray
    scattering: Vectors
    glowing: Vectors  # the radiance that comes back along it


def make_gbuffer(depth: Tensor, normal: Tensor, thickness: Tensor, coverage: Tensor) -> GBuffer:
    """Make one from planes of any layout."""
    flat = [plane.contiguous().view(-1) for plane in (depth, normal, thickness, coverage)]
    return GBuffer(flat[0], flat[1].view(-1, 3), flat[2], flat[3])


@func
def _seen(
    world: World, shapes: Static, light: Lighting, sky: Sky, ray: Ray, width: float, spread: float
) -> tuple[Vec, float]:
    """Return the radiance along a ray that meets no more liquid, and how far it goes."""
    hit = intersect_solids(world, shapes, ray.origin, ray.direction)
    radiance, kept = background(world, shapes, sky, ray, hit, MIRRORED, ANY_PIXEL)
    if hit.primitive != MISS:
        footprint = width + spread * hit.distance
        lit, _ = shade_diffuse(world, shapes, light, ray, hit, footprint)
        radiance += kept * lit * tiling(world.geometry, ray, hit, footprint)
    return radiance, hit.distance


@func
def _wet_length(gbuffer: GBuffer, origin: Vec, direction: Vec, limit: float) -> float:
    """Estimate how far a ray runs through the liquid, where the G-buffer does not tell."""
    length = qd.min(limit, 1e4)
    if gbuffer.submerged:
        _enter, leave = box_span(gbuffer.low, gbuffer.high, origin, reciprocal(direction))
        length = qd.math.clamp(leave, 0.0, length)
    return float(length)


@kernel
def _look_into_pixels(
    materials: Materials, light: Lighting, view: View, gbuffer: GBuffer, out: _PixelMedia
) -> None:
    """Follow each pixel's ray through a mixture, as far as the liquid is thick there."""
    schedule(Cost.MEDIUM)
    for pixel in range(gbuffer.depth.shape[0]):
        liquid, glowing = medium_of(materials, LIQUID), vec(0.0)
        eye, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
        if gbuffer.submerged:
            liquid = mean_medium(
                materials.mixture, liquid, Ray(eye, step.normalized(), LIQUID), FAR
            )
        elif gbuffer.coverage[pixel] > 0.0:
            normal, through = gbuffer.normal[pixel], gbuffer.thickness[pixel]
            _share, _mirrored, bent = fresnel_dielectric(step.normalized(), normal, 1 / liquid.ior)
            ray = Ray(eye + gbuffer.depth[pixel] * step, bent, LIQUID)
            column = look_into(materials.mixture, liquid, ray, through, light.sun.direction)
            glowing = column.near * dense_light(light, liquid.ior, ray, normal)
            glowing += column.deep * deep_light(light, liquid.ior, column.sunlit)
            liquid = mean_medium(materials.mixture, liquid, ray, through)
        out.extinction[pixel], out.scattering[pixel] = liquid.extinction, liquid.scattering
        out.glowing[pixel] = glowing


def _pixel_media(
    prepared: PreparedFrame, light: Lighting | None, view: View, gbuffer: GBuffer
) -> _PixelMedia:
    if prepared.shares is None:
        return _PixelMedia(*[blank((1, 3), prepared.device)] * 3)
    out = _PixelMedia(*gbuffer.normal.new_empty((3, *gbuffer.normal.shape)))
    materials = prepared.without_liquid.world.materials
    _look_into_pixels(materials, light or unshadowed(prepared), view, gbuffer, out)
    return out


@func
def _liquid_in(world: World, media: _PixelMedia, pixel: int) -> Medium:
    liquid = medium_of(world.materials, LIQUID)
    if media.extinction.shape[0] > 1:
        liquid.extinction, liquid.scattering = media.extinction[pixel], media.scattering[pixel]
    return liquid


@func
def _scattered(
    light: Lighting, liquid: Medium, ray: Ray, gbuffer: GBuffer, media: _PixelMedia, pixel: int
) -> tuple[Vec, Vec]:
    """Return the radiance that a ray finds scattered in the liquid, and the share that passes.

    It is that of a deep body with no shadows, as far as the liquid is thick enough.
    """
    glowing, clear = vec(0.0), vec(1.0)
    if liquid.scattering.sum() > 0.0:
        through = gbuffer.thickness[pixel]
        clear = transmittance(liquid.scattering * (1.0 - liquid.anisotropy), through)
        hidden = 1.0 - transmittance(light.glow.transport, through)
        glowing = hidden * dense_light(light, liquid.ior, ray, gbuffer.normal[pixel])
        if media.glowing.shape[0] > 1:
            glowing = media.glowing[pixel]
    return glowing, clear


@func
def _roundness(gbuffer: GBuffer, view: View, pixel: int, distance: float) -> float:
    """Return 1 on a droplet or a thread, and 0 on a sheet or on thick liquid.

    Across a ball, the normal turns by about 2 over a way as long as the ball is thick.
    """
    turn, through = 0.0, gbuffer.thickness[pixel]
    if through < 3.0 * _DROPLET:
        for axis in qd.static(range(2)):
            x, y = pixel % view.width, pixel // view.width
            before, after = beside(pixel, x, y, view.width, view.height, axis)
            turn = qd.max(turn, 0.5 * (gbuffer.normal[before] - gbuffer.normal[after]).norm())
    curved = qd.math.smoothstep(0.4, 1.6, turn * view.focal / distance * through)
    return float(curved * (1.0 - qd.math.smoothstep(_DROPLET, 3.0 * _DROPLET, through)))


@func
def _front(
    world: World, shapes: Static, view: View, pixel: int, depth: float
) -> tuple[Vec, Vec, float]:
    """Return a pixel's point on the liquid, its ray, and the distance, which is 0 if hidden."""
    origin, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
    direction, distance = step.normalized(), depth * step.norm()
    opaque = hiding_distance(world, shapes, origin, direction)
    return origin + distance * direction, direction, qd.select(distance < opaque, distance, 0.0)


@kernel(shapes=WITHOUT_LIQUID)
def _composite(
    world: World,
    shapes: Static,
    light: Lighting,
    sky: Sky,
    view: View,
    gbuffer: GBuffer,
    media: _PixelMedia,
    color: Vectors,
    distances: Floats,
) -> None:
    """Blend the shaded liquid into the backdrop's `color`, and write its distance."""
    schedule(Cost.MEDIUM)
    for pixel in range(color.shape[0]):
        liquid, submerged = _liquid_in(world, media, pixel), gbuffer.submerged
        absorption = liquid.extinction - liquid.scattering
        if submerged:
            eye, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
            ahead = step.normalized()
            hit = intersect_solids(world, shapes, eye, ahead)
            wet = _wet_length(gbuffer, eye, ahead, hit.distance)
            color[pixel] *= transmittance(absorption, wet)
            if is_wet(hit, ahead, gbuffer.depth[pixel] * step.norm(), -gbuffer.normal[pixel]):
                gbuffer.coverage[pixel] = 0.0
        if gbuffer.coverage[pixel] > 0.0:
            point, d, distance = _front(world, shapes, view, pixel, gbuffer.depth[pixel])
            distances[pixel] = distance
            if distance > 0.0:
                eta = qd.select(submerged, liquid.ior, 1.0 / liquid.ior)
                reflectance, mirrored, bent = fresnel_dielectric(d, gbuffer.normal[pixel], eta)
                total, leaving, clear = vec(0.0), 0.0, vec(1.0)
                through, spread = gbuffer.thickness[pixel], 1.5 / view.focal
                for branch in range(3 - submerged):  # reflected, refracted, and leaving at the back
                    o, way, weight = point, mirrored, vec(reflectance)
                    if branch == 1:
                        way, weight = bent, vec((1.0 - reflectance) * eta**2)
                    elif branch == 2:  # a droplet's back bends the ray once more, as its front did
                        lens = _roundness(gbuffer, view, pixel, distance)
                        o = point + through * bent
                        way = qd.math.mix(d, 2.0 * bent.dot(d) * bent - d, lens).normalized()
                        o.y = qd.max(o.y, world.geometry.floor_height)
                        passing = leaving * (1.0 - reflectance) ** 2
                        weight = passing * transmittance(absorption, through)
                    weight *= clear
                    if weight.max() > 0.0:
                        radiance, t = _seen(
                            world, shapes, light, sky, Ray(o, way, AIR), spread * distance, spread
                        )
                        if branch == 1 - submerged:  # this one runs through the liquid
                            if not submerged:
                                leaving = qd.math.smoothstep(through + 1.0, 1.4 * through + 2.0, t)
                            inside = _wet_length(gbuffer, o, way, t)
                            weight *= (1.0 - leaving) * transmittance(absorption, inside)
                        elif t >= FAR and branch < 2:
                            total += glint(light.sun, way, weight)
                        total += weight * radiance
                    if branch == 0 and not submerged:
                        glowing, clear = _scattered(
                            light, liquid, Ray(point, bent, LIQUID), gbuffer, media, pixel
                        )
                        total += (1.0 - reflectance) * eta**2 * glowing
                total *= transmittance(absorption, distance * submerged)
                color[pixel] = qd.math.mix(color[pixel], total, gbuffer.coverage[pixel])


@kernel(shapes=WITHOUT_LIQUID)
def _refract_sun(
    world: World, shapes: Static, view: View, gbuffer: GBuffer, media: _PixelMedia, out: Photons
) -> None:
    """Refract a photon once at each pixel of the G-buffer of the sun's `view`."""
    schedule(Cost.MEDIUM)
    for pixel in range(gbuffer.depth.shape[0]):
        point, normal, power, primitive, covered = vec(0.0), vec(0.0), vec(0.0), MISS, 0.0
        if gbuffer.coverage[pixel] > 0.0:
            point, d, distance = _front(world, shapes, view, pixel, gbuffer.depth[pixel])
            if distance > 0.0:
                covered, liquid = gbuffer.coverage[pixel], _liquid_in(world, media, pixel)
                reflectance, _mirrored, way = fresnel_dielectric(
                    d, gbuffer.normal[pixel], 1.0 / liquid.ior
                )
                hit = intersect_solids(world, shapes, point, way)
                point += qd.select(hit.distance < FAR, hit.distance, 0.0) * way
                normal, primitive = hit.normal, hit.primitive
                inside = qd.min(hit.distance, gbuffer.thickness[pixel])
                left = transmittance(
                    liquid.extinction - liquid.scattering * liquid.anisotropy, inside
                )
                power = covered * (1.0 - reflectance) * left
        out.position[pixel], out.normal[pixel], out.power[pixel] = point, normal, power
        out.primitive[pixel], out.coverage[pixel] = float(primitive), covered
        out.depth[pixel] = gbuffer.depth[pixel]


def surface_counts(thickness: Tensor, seen: Tensor) -> tuple[Tensor, ...]:
    """Return the `COUNTS` of a method that finds one surface in one step."""
    hits = (seen > 0).float().reshape(-1)
    return thickness.reshape(-1) * hits, hits, hits


def shade_deferred(context: RenderContext, gbuffer_in: Callable[[View, bool], GBuffer]) -> RawImage:
    """Draw a liquid whose G-buffer `gbuffer_in` makes, for a view from outside or from within."""
    prepared, submerged = context.prepared, context.submerged
    solids = prepared.without_liquid

    def shoot(_: DirectionalLight, view: View) -> Photons:
        photons, lit = empty_photons(view, prepared.device), gbuffer_in(view, False)
        _refract_sun(*solids, view, lit, _pixel_media(prepared, None, view, lit), photons)
        return photons

    behind, light = backdrop(context, few_lights(prepared, shoot, _SUN_COARSENESS))
    gbuffer = gbuffer_in(context.view, submerged)
    if submerged and prepared.liquid_bounds is not None:
        gbuffer.submerged, (gbuffer.low, gbuffer.high) = 1, map(tuple, prepared.liquid_bounds)
    color, distance = behind.view(-1, 3), torch.zeros_like(gbuffer.depth)
    media = _pixel_media(prepared, light, context.view, gbuffer)
    _composite(*solids, light, context.sky.sharp, context.view, gbuffer, media, color, distance)
    seen, thickness = distance > 0, distance if submerged else gbuffer.thickness
    counts = surface_counts(thickness, seen) if context.scene.render.view in COUNTS else ()
    outward = gbuffer.normal * (seen * (-1.0 if submerged else 1.0))[:, None]
    return context.image(color, gbuffer.coverage * seen, outward, distance, *counts, light=light)
