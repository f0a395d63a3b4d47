"""A transparent background, for any method's picture."""

from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Floats, Static, func, kernel, schedule
from volfluid.renderers.cameras.view import View, pixel_ray, rook_offset
from volfluid.renderers.context import RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.image import Image
from volfluid.renderers.irradiance.layout import empty_lighting
from volfluid.renderers.shapes.geometry import EVERYTHING, intersect_geometry
from volfluid.renderers.shapes.hit import AIR, FLOOR, Ray
from volfluid.renderers.world.materials import is_holdout
from volfluid.renderers.world.traceable import World

COVERAGE_RAYS = 4  # for each pixel, as the default of `render.antialias`
LEAST_ALPHA = 1e-3  # a coverage up to this counts as none; it is a quarter of an 8-bit step
_FEATURES = Features.SOLIDS | Features.GLASS


def cut_out(context: RenderContext, image: Image) -> Image:
    """Take the sky and the floor away, except as liquid and solids refract and reflect them."""
    alpha = foreground_coverage(context, image)
    opacity = alpha[..., None]
    if context.settings.material.has_surface:
        return replace(image, color=image.color * opacity, alpha=alpha)

    # Smoke lets the background through, which must be subtracted.
    background, _light = backdrop(context, empty_lighting(context.prepared))
    own_light = (image.color - background * (1 - opacity)).clamp_min(0)
    return replace(image, color=torch.where(opacity > LEAST_ALPHA, own_light, 0.0), alpha=alpha)


def foreground_coverage(context: RenderContext, image: Image) -> Tensor:
    """Return the (H, W) share of each pixel that the liquid and the solids take."""
    world, features = context.prepared.with_specular_solids.masked(_FEATURES)
    solids = torch.empty_like(image.mask)
    _solid_coverage(world, features, context.view, solids.view(-1))
    return 1 - (1 - image.mask) * (1 - solids)


@func
def coverage_ray(view: View, pixel: int, index: int) -> Ray:
    """Return one of the COVERAGE_RAYS through a pixel."""
    offset = rook_offset(index, COVERAGE_RAYS)
    origin, step = pixel_ray(view, pixel % view.width + offset.x, pixel // view.width + offset.y)
    return Ray(origin, step.normalized(), AIR)


@kernel(features=combinations_to_check(_FEATURES))
def _solid_coverage(world: World, features: Static, view: View, out: Floats) -> None:
    """Find the share of each pixel that solids and cubes cover, but for holdouts."""
    schedule(Cost.MEDIUM)
    for pixel in range(out.shape[0]):
        hits = 0
        for index in range(COVERAGE_RAYS):
            ray = coverage_ray(view, pixel, index)
            hit = intersect_geometry(world.geometry, features, ray, EVERYTHING, FAR)
            if hit.primitive > FLOOR and not is_holdout(world.materials, hit):
                hits += 1
        out[pixel] = hits / COVERAGE_RAYS
