"""Shadows and caustics from a G-buffer that is drawn from the light. Each photon refracts once."""

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Static, kernel, qd, schedule, vec
from volfluid.renderers.bsdfs.fresnel import fresnel_dielectric
from volfluid.renderers.cameras.view import View
from volfluid.renderers.deferred.gbuffer import GBuffer, front_hit
from volfluid.renderers.deferred.pixel_media import PixelMedia, pixel_media, pixel_medium
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.intersect import intersect_opaque
from volfluid.renderers.irradiance.photons import Photons, empty_photons
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import MISS
from volfluid.renderers.world.traceable import World

_FEATURES = Features.SOLIDS


def refracted_photons(prepared: PreparedFrame, view: View, gbuffer: GBuffer) -> Photons:
    """Return a photon for each pixel of a light's `view`, where it lands behind the liquid."""
    photons = empty_photons(view, prepared.device)
    media = pixel_media(prepared, view, gbuffer)
    world, features = prepared.without_liquid.masked(_FEATURES)
    _refract_photons(world, features, view, gbuffer, media, photons)
    return photons


@kernel(features=combinations_to_check(_FEATURES))
def _refract_photons(
    world: World, features: Static, view: View, gbuffer: GBuffer, media: PixelMedia, out: Photons
) -> None:
    """Refract a photon at the liquid's front in each pixel, and follow it to the first solid."""
    schedule(Cost.MEDIUM)
    for pixel in range(gbuffer.depth.shape[0]):
        position = vec(0.0)
        normal = vec(0.0)
        power = vec(0.0)
        primitive = MISS
        coverage = 0.0
        if gbuffer.coverage[pixel] > 0.0:
            front = front_hit(world, features, view, pixel, gbuffer.depth[pixel])
            position = front.point
            if front.distance > 0.0:
                liquid = pixel_medium(world, media, pixel)
                reflectance, _reflected, refracted = fresnel_dielectric(
                    front.direction, gbuffer.normal[pixel], 1.0 / liquid.ior
                )
                hit = intersect_opaque(world, features, front.point, refracted)
                if hit.distance < FAR:
                    position += hit.distance * refracted
                normal = hit.normal
                primitive = hit.primitive

                # Light that is scattered forward still arrives.
                reduced_extinction = liquid.extinction - liquid.scattering * liquid.anisotropy
                wet_length = qd.min(hit.distance, gbuffer.thickness[pixel])
                coverage = gbuffer.coverage[pixel]
                entering = coverage * (1.0 - reflectance)
                power = entering * transmittance(reduced_extinction, wet_length)

        out.position[pixel] = position
        out.normal[pixel] = normal
        out.throughput[pixel] = power
        out.primitive[pixel] = float(primitive)
        out.shadow_coverage[pixel] = coverage
        out.first_hit_depth[pixel] = gbuffer.depth[pixel]
