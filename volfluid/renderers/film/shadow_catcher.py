"""The floor as a shadow catcher, and a picture split from its plate.

With the foreground F, its coverage α and the floor's shadow S, the picture over a plate P is
F + (1 - α) S P.
"""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Vec, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.bsdfs.materials import is_holdout
from volfluid.renderers.cameras.view import View
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import with_dry_ambient
from volfluid.renderers.features import MESHES
from volfluid.renderers.film.alpha import coverage, quarter_ray
from volfluid.renderers.film.exposure import exposure_for
from volfluid.renderers.image import Image
from volfluid.renderers.irradiance.illumination import light_through_medium, traced_lighting
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import irradiance_at
from volfluid.renderers.lights.lights import light_on_floor
from volfluid.renderers.media.density import density_grid
from volfluid.renderers.shapes.hit import FLOOR, MISS
from volfluid.renderers.shapes.intersect import World, intersect_solids

_CLEAR = 1e-3  # a coverage that counts as none


@kernel
def _catch(world: World, light: Lighting, view: View, unshadowed: Vec, out: Vectors) -> None:
    """Find the floor's irradiance over the `unshadowed` one, where no solid is in front of it.

    It is 1 on the sky and on holdouts.
    """
    schedule(Cost.MEDIUM)
    for pixel in range(out.shape[0]):
        total, count = vec(0.0), 0
        for index in range(4):
            ray = quarter_ray(view, pixel, index)
            hit = intersect_solids(world, MESHES, ray.origin, ray.direction)
            if hit.primitive == FLOOR:
                irradiance, _shadowed = irradiance_at(world, MESHES, light, ray, hit)
                total += qd.select(unshadowed > 0.0, irradiance / qd.max(unshadowed, 1e-30), 1.0)
                count += 1
            elif hit.primitive == MISS or is_holdout(world.materials, hit):
                total, count = total + 1.0, count + 1
        out[pixel] = qd.select(count > 0, total / qd.max(count, 1), 1.0)


def _usual_light(context: RenderContext) -> Lighting:
    """Return the light of `raymarch` or of `scatter`, for a method that has no irradiance maps."""
    prepared = context.prepared
    if context.scene.material.has_surface:
        return traced_lighting(prepared, prepared.with_liquid(prepared.surface_kind))
    return with_dry_ambient(context, light_through_medium(prepared, density_grid(prepared)))


def floor_shadow(context: RenderContext, raw: RawImage) -> Tensor:
    """Return the (H, W, 3) factor on the floor's light: below 1 in shadows, above in caustics."""
    out, prepared = raw.normal.new_empty(raw.normal.shape), context.prepared
    unshadowed = tuple(light_on_floor(context.scene, prepared.device))
    light = raw.light or _usual_light(context)
    _catch(prepared.without_liquid.world, light, context.view, unshadowed, out.view(-1, 3))
    return out


def split_from_plate(
    context: RenderContext, raw: RawImage, image: Image, *, blurs: bool
) -> tuple[Image, Tensor]:
    """Return the foreground and the shadow. They get any blur, since a plate has its own."""
    plate, shadow = context.traced_plate, floor_shadow(context, raw)
    alpha = coverage(context, image) if raw.coverage is None else raw.coverage
    alpha = torch.ones_like(alpha) if context.submerged else alpha * (alpha > _CLEAR)
    clear = 1 - alpha[..., None]
    if raw.coverage is not None:  # its own samples of the floor are the truer ones
        shadow = torch.where(clear == 1, image.color / plate, shadow)
    color = (image.color - clear * shadow * plate).clamp_min(0) * (clear < 1)
    foreground = replace(image, color=color, alpha=alpha)
    if not blurs:
        return foreground, shadow
    expose = exposure_for(context, foreground)
    behind, foreground = expose(replace(foreground, color=clear * shadow)).color, expose(foreground)
    assert foreground.alpha is not None
    clear = 1 - foreground.alpha[..., None]
    return foreground, torch.where(clear > _CLEAR, behind / clear.clamp_min(_CLEAR), shadow)
