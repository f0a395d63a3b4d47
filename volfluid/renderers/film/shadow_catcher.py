"""The floor as a shadow catcher, and a picture split from its plate.

With the foreground F, its coverage α and the floor's shadow S, the picture over a plate P is
F + (1 - α) S P.
"""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Vec, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.cameras.view import View
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import with_dry_ambient
from volfluid.renderers.features import Features
from volfluid.renderers.film.alpha import (
    COVERAGE_RAYS,
    LEAST_ALPHA,
    coverage_ray,
    foreground_coverage,
)
from volfluid.renderers.film.blur import blur_for
from volfluid.renderers.image import Image, opacity_of
from volfluid.renderers.integrators.photon_mapping import light_through_medium, traced_lighting
from volfluid.renderers.intersect import intersect_opaque
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import irradiance_at
from volfluid.renderers.prepared_media import density_grid
from volfluid.renderers.shapes.hit import FLOOR, MISS
from volfluid.renderers.world.materials import is_holdout
from volfluid.renderers.world.traceable import World

_FEATURES = Features.SOLIDS


def split_from_plate(
    context: RenderContext, raw: RawImage, plate: Tensor, *, blurs: bool
) -> tuple[Image, Tensor]:
    """Return the foreground and the shadow. They get any blur, since a plate has its own."""
    traced_plate = context.as_traced(plate)
    alpha = (
        foreground_coverage(context, raw) if raw.foreground_share is None else raw.foreground_share
    )
    if context.submerged:
        alpha = torch.ones_like(alpha)
    alpha = torch.where(alpha > LEAST_ALPHA, alpha, 0.0)
    transparency = 1 - alpha[..., None]
    is_background = transparency == 1

    shadow = floor_shadow(context, raw)
    if raw.foreground_share is not None:  # the method's own samples of the floor are the truer ones
        shadow = torch.where(is_background, raw.color / traced_plate, shadow)
    color = (raw.color - transparency * shadow * traced_plate).clamp_min(0)
    foreground = replace(raw.plain(), color=color.masked_fill(is_background, 0.0), alpha=alpha)
    if not blurs:
        return foreground, shadow

    # The shadow is blurred with the weight that it has in the picture, and then divided by that.
    blur = blur_for(context, foreground)
    weighted_shadow = blur(replace(foreground, color=transparency * shadow)).color
    foreground = blur(foreground)
    transparency = 1 - opacity_of(foreground)[..., None]
    blurred_shadow = weighted_shadow / transparency.clamp_min(LEAST_ALPHA)
    return foreground, torch.where(transparency > LEAST_ALPHA, blurred_shadow, shadow)


def floor_shadow(context: RenderContext, raw: RawImage) -> Tensor:
    """Return the (H, W, 3) factor on the floor's light: below 1 in shadows, above in caustics."""
    prepared = context.prepared
    light = raw.light or _usual_light(context)
    unshadowed = tuple(prepared.floor_irradiance)
    out = raw.normal.new_empty(raw.normal.shape)
    _catch_shadows(prepared.without_liquid.world, light, context.view, unshadowed, out.view(-1, 3))
    return out


def _usual_light(context: RenderContext) -> Lighting:
    """Return the light of `raymarch` or of `scatter`, for a method that has no irradiance maps."""
    prepared = context.prepared
    if context.settings.material.has_surface:
        return traced_lighting(prepared, prepared.with_liquid(prepared.surface_kind))
    return with_dry_ambient(context, light_through_medium(prepared, density_grid(prepared)))


@kernel
def _catch_shadows(
    world: World, light: Lighting, view: View, unshadowed: Vec, out: Vectors
) -> None:
    """Find the floor's irradiance over the `unshadowed` one, where no solid is in front of it.

    It is 1 on the sky and on holdouts.
    """
    schedule(Cost.MEDIUM)
    for pixel in range(out.shape[0]):
        total = vec(0.0)
        count = 0
        for index in range(COVERAGE_RAYS):
            ray = coverage_ray(view, pixel, index)
            hit = intersect_opaque(world, _FEATURES, ray.origin, ray.direction)
            if hit.primitive == FLOOR:
                irradiance, _is_shadowed = irradiance_at(world, _FEATURES, light, ray, hit)
                total += qd.select(unshadowed > 0.0, irradiance / qd.max(unshadowed, 1e-30), 1.0)
                count += 1
            elif hit.primitive == MISS or is_holdout(world.materials, hit):
                total += 1.0
                count += 1
        out[pixel] = qd.select(count > 0, total / qd.max(count, 1), 1.0)
