"""Adaptive sampling: one ray through each pixel, and more through the pixels at an edge."""

import enum
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import Cost, Floats, Longs, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import COUNTS, RawImage, RenderContext
from volfluid.renderers.integrators.whitted.edges import add_checker_and_find_edges
from volfluid.renderers.integrators.whitted.grain import Grain
from volfluid.renderers.integrators.whitted.integrator import trace
from volfluid.renderers.integrators.whitted.probing import probe
from volfluid.renderers.integrators.whitted.rays import (
    NEGLIGIBLE_WEIGHT,
    ON_ROUGH,
    RayBatch,
    TracedRays,
    WhittedSettings,
)
from volfluid.renderers.intersect import media_at
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.world.traceable import Traceable


class Detail(enum.Enum):
    """How much of a picture is wanted."""

    FULL = enum.auto()
    DRAFT = enum.auto()  # few bounces, and of the weaker branches only the first reflection
    GEOMETRY = enum.auto()  # the mask, the normals and the depth; its colours mean nothing


class _Pruning(NamedTuple):
    """The fields of `WhittedSettings` that trade faint reflections for time."""

    unbent_below: float
    merged_below: float
    further_merged_below: float  # for the further rays, each of which is a small part of its pixel


# On a splash, the further rays' higher bound changes the liquid's FLIP error by 0.1 % at most.
_USUAL_PRUNING = _Pruning(0.04, NEGLIGIBLE_WEIGHT, 0.008)
# Glass shows by its faint reflections, and so does a sky with bright lamps.
_FINE_PRUNING = _Pruning(0.008, 0.0005, 0.004)
_DRAFT_PRUNING = _Pruning(1.0, 0.3, 0.3)
_DRAFT_BOUNCES = 4
_ROUGH_RAYS = 8  # for a pixel on a rough surface, times `render.antialias`


def _subpixel_offsets(count: int) -> list[tuple[float, float]]:
    """Return `count` places in a pixel, in a rotated grid: one in each row and each column.

    A rank-1 lattice that includes the pixel's centre was measured against it, on five scenes. At
    4 rays its FLIP error was 1 % lower and its RMS error 4 % higher. At 16 they were 4 % and
    6 % lower.
    """
    step = 3 if count <= 16 else 13  # odd, so it visits every row if `count` is a power of two
    rows = (1, 3, 0, 2) if count == 4 else [(step * i + 1) % count for i in range(count)]
    return [((column + 0.5) / count, (row + 0.5) / count) for column, row in enumerate(rows)]


@kernel
def _camera_rays(view: View, pixels: Longs, offsets: Floats, out: Vectors) -> None:
    """Make the unit rays through some `pixels`, at each (x, y) of the `offsets` within them."""
    schedule(Cost.TINY)
    for ray in range(out.shape[0]):
        # Unsigned division is the quicker one.
        rays_per_pixel = offsets.shape[0] >> 1
        listed = int(qd.u32(ray) // qd.u32(rays_per_pixel))
        pixel = int(pixels[listed])
        y = int(qd.u32(pixel) // qd.u32(view.width))
        x = pixel - y * view.width

        offset = 2 * (ray - listed * rays_per_pixel)
        _origin, direction = pixel_ray(view, x + offsets[offset], y + offsets[offset + 1])
        out[ray] = direction.normalized()


def pixel_rays(view: View, pixels: Tensor, count: int) -> Tensor:
    """Return (N x `count`, 3) directions through N `pixels`. A single one is through the centre."""
    offsets = tuple(value for offset in _subpixel_offsets(count) for value in offset)
    out = torch.empty((len(pixels) * count, 3), device=pixels.device)
    _camera_rays(view, pixels, constant(offsets, pixels.device), out)
    return out


def _centre_rays(context: RenderContext) -> Tensor:
    """Return the direction through each pixel's centre. A camera that stands still reuses them."""
    view = context.view
    device = context.eye.device

    def compute() -> Tensor:
        return pixel_rays(view, torch.arange(view.width * view.height, device=device), 1)

    return context.assets.centre_rays.get((astuple(view), device), compute)


def whitted_settings(
    context: RenderContext, rays_per_pixel: int, detail: Detail
) -> WhittedSettings:
    """Return the settings for a batch with so many rays through each pixel."""
    has_specular_solids = context.prepared.has_specular_solids
    has_lamps = len(context.sky.lamps.directions) > 0
    is_draft = detail is Detail.DRAFT and not has_specular_solids

    bounces = context.settings.render.bounces
    if has_specular_solids:
        bounces *= 2  # for glass, whose walls have two surfaces; metal and plastic get it too
    pruning = _FINE_PRUNING if has_specular_solids or has_lamps else _USUAL_PRUNING
    if is_draft:
        bounces = min(bounces, _DRAFT_BOUNCES)
        pruning = _DRAFT_PRUNING

    return WhittedSettings(
        bounces=bounces,
        unbent_below=pruning.unbent_below,
        spread=rays_per_pixel**-0.5 / context.view.focal,
        shows_lights=1,
        defers_checker=0,
        rays_per_pixel=rays_per_pixel,
        wants_radiance=int(detail is not Detail.GEOMETRY),
        merged_below=pruning.further_merged_below if rays_per_pixel > 1 else pruning.merged_below,
        is_draft=int(is_draft),
    )


def supersample(
    context: RenderContext,
    traceable: Traceable,
    light: Lighting,
    color: Tensor,
    pixels: Tensor,
    count: int,
    detail: Detail = Detail.FULL,
) -> TracedRays | None:
    """Blend `count` more rays into the flat `color` of some `pixels`. Return what they saw."""
    if count == 1 or len(pixels) == 0:
        return None
    directions = pixel_rays(context.view, pixels, count)
    rays = RayBatch(context.eye, media_at(traceable, context.eye), directions)
    settings = whitted_settings(context, count, detail)
    more = trace(traceable, light, context.sky.sharp, settings, rays)
    color[pixels] = (color[pixels] + more.color.view(-1, count, 3).sum(1)) / (count + 1)
    return more


@kernel
def _blend_coverage(
    pixels: Longs, count: int, more: TracedRays, centre: TracedRays, mask: Floats
) -> None:
    """Blend `count` `more` rays of some `pixels` into the liquid's `mask`.

    Where the `centre` ray missed the liquid, it gets the depth and the normal of those that hit.
    """
    schedule(Cost.LIGHT)
    for i in range(pixels.shape[0]):
        hits = 0
        farthest = 0.0
        normal_sum = vec(0.0)
        for ray in range(i * count, (i + 1) * count):
            hits += int(more.liquid_distance[ray] > 0.0)
            farthest = qd.max(farthest, more.liquid_distance[ray])
            normal_sum += more.liquid_normal[ray]

        pixel = int(pixels[i])
        if mask[pixel] == 0.0 and hits > 0:
            centre.liquid_distance[pixel] = farthest
            centre.liquid_normal[pixel] = normal_sum / qd.max(normal_sum.norm(), 1e-15)
        mask[pixel] = (mask[pixel] + hits) / (count + 1)


# Traces so many further rays through some pixels, blends them in, and returns what they saw.
_Refiner = Callable[[Tensor, int], TracedRays | None]


def _refine_rough(
    refine: _Refiner, color: Tensor, width: int, pixels: Tensor, count: int
) -> list[tuple[Tensor, int]]:
    """Give rough `pixels` `count` further rays, and smooth their `color`. Return the batches."""
    if len(pixels) == 0:
        return []

    grain = Grain(color, width)
    # A batch takes no more memory than the rays through the pixels' centres did.
    batches = pixels.split(len(color) // count + 1)
    for batch in batches:
        more = refine(batch, count)
        if more is not None:
            grain.measure(batch, more.color)
    grain.remove(pixels)
    return [(batch, count) for batch in batches]


def render_adaptive(
    context: RenderContext, traceable: Traceable, light: Lighting, detail: Detail = Detail.FULL
) -> RawImage:
    """Return the picture that the Whitted integrator makes of a world under a `light`."""
    render = context.settings.render
    wants_radiance = detail is not Detail.GEOMETRY

    rays = RayBatch(context.eye, media_at(traceable, context.eye), _centre_rays(context))
    settings = replace(whitted_settings(context, 1, detail), defers_checker=int(wants_radiance))
    centre = trace(traceable, light, context.sky.sharp, settings, rays)
    counts = probe(traceable, render.bounces, rays) if render.view in COUNTS else ()
    mask = (centre.liquid_distance > 0).float()

    def refine(pixels: Tensor, count: int) -> TracedRays | None:
        more = supersample(context, traceable, light, centre.color, pixels, count, detail)
        if more is not None:
            _blend_coverage(pixels, count, more, centre, mask)
        return more

    edge_pixels = add_checker_and_find_edges(context.view, centre, context.exposure)
    rough_batches = []
    if traceable.features.has_roughness:
        is_rough = centre.label == ON_ROUGH
        edge_pixels = edge_pixels[~is_rough[edge_pixels]]
        rough_pixels = is_rough.nonzero()[:, 0]
        rough_rays = _ROUGH_RAYS * render.antialias
        width = context.view.width
        rough_batches = _refine_rough(refine, centre.color, width, rough_pixels, rough_rays)
    refine(edge_pixels, render.antialias)
    batches = [(edge_pixels, render.antialias), *rough_batches]

    drawn_with = light if wants_radiance else None
    image = context.image(
        centre.color, mask, centre.liquid_normal, centre.liquid_distance, *counts, light=drawn_with
    )
    return replace(image, supersampled=[(pixels, count) for pixels, count in batches if count > 1])
