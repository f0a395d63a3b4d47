"""The medium behind each pixel of a G-buffer, where liquids mix."""

from dataclasses import dataclass

import torch

from volfluid.core.maths.inline import FAR
from volfluid.core.pytorch.transfer import placeholder_tensor
from volfluid.core.runtime import Cost, Vectors, func, kernel, schedule, vec
from volfluid.renderers.bsdfs.fresnel import fresnel_dielectric
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.deferred.gbuffer import GBuffer
from volfluid.renderers.irradiance.in_scattering import deep_light, dense_light
from volfluid.renderers.irradiance.layout import empty_lighting
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.media.kubelka_munk import stack_layers
from volfluid.renderers.media.medium import Medium
from volfluid.renderers.media.mixture import mean_medium
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import LIQUID, Ray
from volfluid.renderers.world.materials import Materials, medium_of
from volfluid.renderers.world.traceable import World


@dataclass
class PixelMedia:
    """A mixture along each pixel's refracted ray. For one material, each has a single blank row."""

    extinction: Vectors  # the mean along the ray
    scattering: Vectors  # likewise
    scattered: Vectors  # the radiance that comes back along it


def pixel_media(
    prepared: PreparedFrame, view: View, gbuffer: GBuffer, light: Lighting | None = None
) -> PixelMedia:
    """Return the media of a G-buffer. With no `light`, their radiance is that without shadows."""
    if prepared.shares is None:
        unused = placeholder_tensor((1, 3), prepared.device)
        return PixelMedia(unused, unused, unused)

    media = PixelMedia(
        extinction=torch.empty_like(gbuffer.normal),
        scattering=torch.empty_like(gbuffer.normal),
        scattered=torch.empty_like(gbuffer.normal),
    )
    materials = prepared.without_liquid.world.materials
    _integrate_mixture(materials, light or empty_lighting(prepared), view, gbuffer, media)
    return media


@func
def is_mixture(media: PixelMedia) -> int:
    return int(media.extinction.shape[0] > 1)


@func
def pixel_medium(world: World, media: PixelMedia, pixel: int) -> Medium:
    """Return the liquid behind a pixel, as one uniform medium."""
    liquid = medium_of(world.materials, LIQUID)
    if is_mixture(media):
        liquid.extinction = media.extinction[pixel]
        liquid.scattering = media.scattering[pixel]
    return liquid


@kernel
def _integrate_mixture(
    materials: Materials, light: Lighting, view: View, gbuffer: GBuffer, out: PixelMedia
) -> None:
    """Follow each pixel's ray through a mixture, as far as the liquid is thick there."""
    schedule(Cost.MEDIUM)
    for pixel in range(gbuffer.depth.shape[0]):
        eye, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
        direction = step.normalized()
        liquid = medium_of(materials, LIQUID)
        scattered = vec(0.0)
        if gbuffer.submerged:
            liquid = mean_medium(materials.mixture, liquid, Ray(eye, direction, LIQUID), FAR)
        elif gbuffer.coverage[pixel] > 0.0:
            normal = gbuffer.normal[pixel]
            thickness = gbuffer.thickness[pixel]
            _reflectance, _reflected, refracted = fresnel_dielectric(
                direction, normal, 1 / liquid.ior
            )
            ray = Ray(eye + gbuffer.depth[pixel] * step, refracted, LIQUID)

            layers = stack_layers(materials.mixture, liquid, ray, thickness, light.key.direction)
            from_below = deep_light(light, liquid.ior, layers.sun_visibility)
            scattered = layers.skin_factor * dense_light(light, liquid.ior, ray, normal)
            scattered += layers.deep_reflectance * from_below
            liquid = mean_medium(materials.mixture, liquid, ray, thickness)

        out.extinction[pixel] = liquid.extinction
        out.scattering[pixel] = liquid.scattering
        out.scattered[pixel] = scattered
