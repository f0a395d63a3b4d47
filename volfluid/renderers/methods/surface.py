"""`surface`: the liquid as an opaque body, coloured by its speed or an attribute.

It has a light of its own at the camera, so that its colours are the bar's under any sky.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.color.tone_mapping import radiance_shown_as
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
from volfluid.renderers.cameras.view import View, pixel_ray, rook_offset
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.deferred.gbuffer import surface_counts
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.image import DISPLAY_GAMMA, ColorBar
from volfluid.renderers.intersect import hiding_distance, liquid_hit
from volfluid.renderers.irradiance.caustics import lighting_from_few_lights
from volfluid.renderers.irradiance.photons import Photons, opaque_photons
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.method import Method
from volfluid.renderers.methods.coloring import (
    check_color_by,
    colored_values,
    colors_of,
    material_colors,
)
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import AIR, Ray
from volfluid.renderers.world.traceable import World

_FEATURES = Features.SURFACE | Features.SOLIDS
_PLAIN_COLOR = 0.45, 0.62, 0.8  # sRGB, for a liquid that has no particles to take values from
_BRIGHTEST = 0.98  # the tone curve's inverse grows steeply toward white

# Blinn and Phong's shading, with values that are chosen by eye.
_AMBIENT = 0.3
_DIFFUSE = 0.7
_SPECULAR = 0.1
_SHININESS = 60
_WRAP = 0.15  # how far the diffuse light reaches around the side that faces away


@dataclass
class _OpaqueFront:
    """The liquid's front in each pixel."""

    point: Vectors  # of the ray nearest the pixel's middle that hit
    normal: Vectors  # likewise
    distance: Floats  # likewise; 0 where none did
    coverage: Floats
    diffuse: Floats  # the factor on the liquid's colour, as a mean over the rays that hit
    specular: Floats  # the white highlight, likewise


def _draw(context: RenderContext) -> RawImage:
    """Find the front, colour it by the particles there, and lay it over the backdrop."""
    prepared = context.prepared

    def shoot(_light: DirectionalLight, light_view: View) -> Photons:
        shadow = _front(prepared, light_view, rays=1)
        return opaque_photons(shadow.coverage, shadow.distance)

    behind, light = backdrop(context, lighting_from_few_lights(prepared, shoot))
    front = _front(prepared, context.view, context.settings.render.antialias)
    pixels = front.coverage.nonzero()[:, 0]
    colors, scale = _surface_colors(context, front.point[pixels])

    shaded = colors**DISPLAY_GAMMA * front.diffuse[pixels, None] + front.specular[pixels, None]
    srgb = shaded.clamp(0, _BRIGHTEST) ** (1 / DISPLAY_GAMMA)
    radiance = radiance_shown_as(srgb, context.exposure, is_filmic=context.plate is None)
    color = behind.view(-1, 3)
    color[pixels] = color[pixels].lerp(radiance, front.coverage[pixels, None])

    counts = surface_counts(torch.zeros_like(front.distance), front.distance)
    image = context.image(color, front.coverage, front.normal, front.distance, *counts, light=light)
    return replace(image, color_bar=scale)


def _surface_colors(context: RenderContext, points: Tensor) -> tuple[Tensor, ColorBar | None]:
    """Return the sRGB colours at points of the surface, and their scale."""
    prepared = context.prepared
    liquid = prepared.frame.liquid
    if not liquid:
        return prepared.tensor(_PLAIN_COLOR), None

    own = material_colors(context)
    if own is not None:
        return prepared.values_at(points, liquid, own), None

    values, scale = colored_values(context)
    as_vectors = values[:, None].expand(-1, 3)
    return colors_of(prepared.values_at(points, liquid, as_vectors)[:, 0], scale), scale


def _front(prepared: PreparedFrame, view: View, rays: int) -> _OpaqueFront:
    """Return the liquid's front in a view, from some `rays` for each pixel."""
    count = view.width * view.height
    vectors = torch.empty((2, count, 3), device=prepared.device)
    scalars = torch.empty((4, count), device=prepared.device)
    front = _OpaqueFront(*vectors, *scalars)
    world, features = prepared.with_liquid(prepared.surface_kind).masked(_FEATURES)
    _find_front(world, features, view, rays, front)
    return front


@func
def _headlight(view: View, direction: Vec, normal: Vec) -> tuple[float, float]:
    """Return the diffuse and the specular light from a lamp above and left of the eye."""
    to_lamp = (0.7 * view.up - 0.45 * view.right - view.forward).normalized()
    ambient = _AMBIENT * (0.8 + 0.2 * normal.y)  # a little more from above
    direct = _DIFFUSE * qd.max(_WRAP + (1.0 - _WRAP) * normal.dot(to_lamp), 0.0)
    halfway = (to_lamp - direction).normalized()
    specular = _SPECULAR * qd.max(normal.dot(halfway), 0.0) ** _SHININESS
    return ambient + direct, specular


@kernel(features=combinations_to_check(_FEATURES))
def _find_front(world: World, features: Static, view: View, rays: int, out: _OpaqueFront) -> None:
    """Cast some `rays` through each pixel, and shade the liquid where no solid hides it."""
    schedule(Cost.HEAVY)
    for pixel in range(view.width * view.height):
        hits = 0
        total_diffuse = 0.0
        total_specular = 0.0
        least_off_centre = 1.0
        out.point[pixel] = vec(0.0)
        out.normal[pixel] = vec(0.0)
        out.distance[pixel] = 0.0

        for index in range(rays):
            offset = rook_offset(index, rays)
            column = pixel % view.width + offset.x
            row = pixel // view.width + offset.y
            origin, step = pixel_ray(view, column, row)
            direction = step.normalized()
            hidden_from = hiding_distance(world, features, origin, direction)
            distance, normal = liquid_hit(world, features, Ray(origin, direction, AIR), hidden_from)
            if distance < hidden_from:
                diffuse, specular = _headlight(view, direction, normal)
                hits += 1
                total_diffuse += diffuse
                total_specular += specular

                off_centre = (offset - 0.5).norm_sqr()
                if off_centre < least_off_centre:
                    least_off_centre = off_centre
                    out.point[pixel] = origin + distance * direction
                    out.normal[pixel] = normal
                    out.distance[pixel] = distance

        out.coverage[pixel] = hits / rays
        out.diffuse[pixel] = total_diffuse / qd.max(hits, 1)
        out.specular[pixel] = total_specular / qd.max(hits, 1)


METHOD = Method(
    _draw,
    needs="volume",
    reads=("surface", "render.step", "render.color_"),
    check_run=check_color_by,
    version=3,
)
