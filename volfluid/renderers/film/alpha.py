"""A transparent background, for any method's picture."""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Floats, Static, func, kernel, schedule
from volfluid.renderers.bsdfs.materials import is_holdout
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.features import EXTRAS, NO_SURFACE
from volfluid.renderers.image import Image
from volfluid.renderers.irradiance.layout import unshadowed
from volfluid.renderers.media.medium import AIR
from volfluid.renderers.shapes.geometry import EVERYTHING, intersect_geometry
from volfluid.renderers.shapes.hit import FLOOR, Ray
from volfluid.renderers.shapes.intersect import World


@func
def quarter_ray(view: View, pixel: int, index: int) -> Ray:
    """Return one of four rays through a pixel."""
    x, y = (index + 0.5) / 4, ((3 * index + 1) % 4 + 0.5) / 4
    origin, step = pixel_ray(view, pixel % view.width + x, pixel // view.width + y)
    return Ray(origin, step.normalized(), AIR)


@kernel(shapes=(NO_SURFACE, EXTRAS))
def _solid_coverage(world: World, shapes: Static, view: View, out: Floats) -> None:
    """Find the share of each pixel that solids and debris cover, but for holdouts."""
    schedule(Cost.MEDIUM)
    for pixel in range(out.shape[0]):
        hits = 0
        for ray in range(4):
            hit = intersect_geometry(
                world.geometry, shapes, quarter_ray(view, pixel, ray), EVERYTHING, FAR
            )
            hits += int(hit.primitive > FLOOR and not is_holdout(world.materials, hit))
        out[pixel] = hits / 4


def coverage(context: RenderContext, image: Image) -> Tensor:
    """Return the (H, W) share of each pixel that the liquid and the solids take."""
    solids = torch.empty_like(image.mask)
    world, shapes = context.prepared.without_liquid
    _solid_coverage(world, EXTRAS if shapes else shapes, context.view, solids.view(-1))
    return 1 - (1 - image.mask) * (1 - solids)


def with_alpha(context: RenderContext, image: Image) -> Image:
    """Take the sky and the floor away, except as liquid and solids refract and reflect them."""
    alpha = coverage(context, image)
    color = image.color * alpha[..., None]
    if not context.scene.material.has_surface:  # what shows through must be taken out
        behind = backdrop(context, unshadowed(context.prepared))[0] * (1 - alpha[..., None])
        color = (image.color - behind).clamp_min(0) * (alpha[..., None] > 1e-3)
    return replace(image, color=color, alpha=alpha)
