"""`surface`: the liquid as an opaque body, coloured by its speed or an attribute.

It has a light of its own at the camera, so that its colours are the bar's under any sky.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.display import radiance_shown_as
from volfluid.core.runtime import Cost, Floats, Static, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.deferred.gbuffer import surface_counts
from volfluid.renderers.features import MARCHED, MESHES, SURFACE, TRIANGLES
from volfluid.renderers.image import ColorBar
from volfluid.renderers.irradiance.caustics import few_lights
from volfluid.renderers.irradiance.photons import Photons, opaque_photons
from volfluid.renderers.lights.sun import DirectionalLight
from volfluid.renderers.media.medium import AIR
from volfluid.renderers.method import Method
from volfluid.renderers.methods.coloring import (
    check_color_by,
    colored_values,
    colors_of,
    material_colors,
)
from volfluid.renderers.shapes.hit import Ray
from volfluid.renderers.shapes.intersect import World, hiding_distance, liquid_hit

_PLAIN = 0.45, 0.62, 0.8  # sRGB, for a liquid that has no particles to take values from
_AROUND, _AHEAD, _SHEEN = 0.3, 0.7, 0.1  # the shares of the light


@dataclass
class _Front:
    """The liquid's front in each pixel."""

    point: Vectors  # of the ray nearest the pixel's middle that hit
    normal: Vectors
    distance: Floats  # 0 where none did
    coverage: Floats
    shade: Floats  # the mean over those that did
    sheen: Floats


@kernel(shapes=(MARCHED | MESHES, TRIANGLES | MESHES))
def _find_front(world: World, shapes: Static, view: View, rays: int, out: _Front) -> None:
    """Cast some `rays` through each pixel, and light the liquid from above and left of the eye."""
    schedule(Cost.HEAVY)
    for pixel in range(view.width * view.height):
        hits, shade, sheen, nearest = 0, 0.0, 0.0, 1.0
        point, normal, distance = vec(0.0), vec(0.0), 0.0
        lamp = (0.7 * view.up - 0.45 * view.right - view.forward).normalized()
        for ray in range(rays):
            x, y = (ray + 0.5) / rays, ((3 * ray + 1) % rays + 0.5) / rays
            origin, step = pixel_ray(view, pixel % view.width + x, pixel // view.width + y)
            way = step.normalized()
            opaque = hiding_distance(world, shapes, origin, way)
            t, found = liquid_hit(world, shapes, Ray(origin, way, AIR), opaque)
            if t < opaque:
                lit = qd.max(0.15 + 0.85 * found.dot(lamp), 0.0)
                hits, shade = hits + 1, shade + _AROUND * (0.8 + 0.2 * found.y) + _AHEAD * lit
                sheen += _SHEEN * qd.max(found.dot((lamp - way).normalized()), 0.0) ** 60
                if (x - 0.5) ** 2 + (y - 0.5) ** 2 < nearest:
                    nearest = (x - 0.5) ** 2 + (y - 0.5) ** 2
                    point, normal, distance = origin + t * way, found, t
        out.point[pixel], out.normal[pixel], out.distance[pixel] = point, normal, distance
        out.coverage[pixel], out.shade[pixel] = hits / rays, shade / qd.max(hits, 1)
        out.sheen[pixel] = sheen / qd.max(hits, 1)


def _front(context: RenderContext, view: View, rays: int) -> _Front:
    world, shapes = context.prepared.with_liquid(context.prepared.surface_kind)
    count, empty = view.width * view.height, context.eye.new_empty
    front = _Front(*empty((2, count, 3)), *empty((4, count)))
    _find_front(world, shapes & SURFACE | MESHES, view, rays, front)
    return front


def _colors(context: RenderContext, points: Tensor) -> tuple[Tensor, ColorBar | None]:
    """Return the sRGB colours at points of the surface, and their scale."""
    prepared = context.prepared
    if not (liquid := prepared.frame.liquid):
        return prepared.tensor(_PLAIN), None
    if (own := material_colors(context)) is not None:
        return prepared.values_at(points, liquid, own), None
    values, scale = colored_values(context)
    found = prepared.values_at(points, liquid, values[:, None].expand(-1, 3))
    return colors_of(found[:, 0], scale), scale


def _draw(context: RenderContext) -> RawImage:
    prepared = context.prepared

    def shoot(_: DirectionalLight, view: View) -> Photons:
        front = _front(context, view, 1)
        return opaque_photons(front.coverage, front.distance)

    behind, light = backdrop(context, few_lights(prepared, shoot))
    front, color = _front(context, context.view, context.scene.render.antialias), behind.view(-1, 3)
    pixels = front.coverage.nonzero()[:, 0]
    colors, scale = _colors(context, front.point[pixels])
    shade, sheen, coverage = (
        one[pixels, None] for one in (front.shade, front.sheen, front.coverage)
    )
    shown = (colors**2.2 * shade + sheen).clamp(0, 0.98) ** (1 / 2.2)
    radiance = radiance_shown_as(shown, context.exposure, is_filmic=context.plate is None)
    color[pixels] = color[pixels].lerp(radiance, coverage)
    counts = surface_counts(torch.zeros_like(front.distance), front.distance)
    image = context.image(color, front.coverage, front.normal, front.distance, *counts, light=light)
    return replace(image, color_bar=scale)


METHOD = Method(
    _draw, "volume", reads=("surface", "render.step", "render.color_"), check_scene=check_color_by
)
