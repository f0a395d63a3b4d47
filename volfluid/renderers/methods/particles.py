"""`particles`: shaded spheres, coloured by their speed, their density or an attribute."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.deferred.gbuffer import surface_counts
from volfluid.renderers.deferred.splats import balls, draw_splats
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.image import DISPLAY_GAMMA, ColorBar
from volfluid.renderers.intersect import hiding_distance, is_unblocked
from volfluid.renderers.irradiance.caustics import lighting_from_few_lights
from volfluid.renderers.irradiance.maps import Lighting, estimated_skylight, refractor_shadow
from volfluid.renderers.irradiance.photons import Photons, opaque_photons
from volfluid.renderers.lights.directional import DirectionalLight
from volfluid.renderers.method import Method
from volfluid.renderers.methods.coloring import (
    check_color_by,
    colored_values,
    colors_of,
    material_colors,
)
from volfluid.renderers.shapes.hit import RAY_OFFSET
from volfluid.renderers.world.traceable import World

_FEATURES = Features.SOLIDS
_RADIUS = 0.55  # spacings: neighbours at rest just overlap
_SUPERSAMPLING = 2  # samples along each side of a pixel
_SHADOW_BIAS = 2.0  # spacings toward the sun, so that a sphere does not shadow itself


@dataclass
class _Spheres:
    """The rasterised spheres."""

    view: View  # the camera's, with a pixel for each sample
    depth: Floats  # for each sample; 0 where there is no sphere
    owner: Ints  # for each sample, the nearest sphere
    centres: Vectors
    reflectances: Vectors


@dataclass
class _SpherePixels:
    """The picture's planes. The kernel blends into `color`, and writes the others."""

    color: Vectors
    coverage: Floats
    normal: Vectors  # of the last sample that hit
    distance: Floats  # likewise; 0 if none did


def _draw(context: RenderContext) -> RawImage:
    """Rasterise the spheres with several samples to a pixel, and shade them over the backdrop."""
    prepared = context.prepared
    centres = prepared.local_points(prepared.frame.particles.positions)
    sizes = prepared.particle_sizes
    splats = balls(centres, _RADIUS, sizes)

    def shoot(_light: DirectionalLight, light_view: View) -> Photons:
        shadow = draw_splats(light_view, splats)
        return opaque_photons(shadow.coverage, shadow.depth)

    behind, light = backdrop(context, lighting_from_few_lights(prepared, shoot))
    color = behind.view(-1, 3)
    out = _SpherePixels(
        color,
        coverage=color.new_zeros(len(color)),
        normal=torch.zeros_like(color),
        distance=color.new_zeros(len(color)),
    )
    if len(centres) == 0:
        return context.image(color, out.coverage, out.normal, out.distance, light=light)

    colors, scale = _particle_colors(context)
    fine = _supersampled(context.view)
    drawn = draw_splats(fine, splats, sizes, owners=True)
    reflectances = colors**DISPLAY_GAMMA
    spheres = _Spheres(fine, drawn.depth.view(-1), drawn.owner.view(-1), centres, reflectances)
    world, features = prepared.without_liquid.masked(_FEATURES)
    _shade_spheres(world, features, light, spheres, out)

    counts = surface_counts(drawn.thickness[::_SUPERSAMPLING, ::_SUPERSAMPLING], out.coverage)
    image = context.image(color, out.coverage, out.normal, out.distance, *counts, light=light)
    return replace(image, color_bar=scale)


def _particle_colors(context: RenderContext) -> tuple[Tensor, ColorBar | None]:
    """Return the particles' (N, 3) sRGB colours, and their scale if they stand for values."""
    own = material_colors(context)
    if own is not None:
        return own, None
    values, scale = colored_values(context)
    return colors_of(values, scale), scale


def _supersampled(view: View) -> View:
    return replace(
        view,
        focal=_SUPERSAMPLING * view.focal,
        width=_SUPERSAMPLING * view.width,
        height=_SUPERSAMPLING * view.height,
    )


@func
def _irradiance(world: World, features: Static, light: Lighting, point: Vec, normal: Vec) -> Vec:
    """Return the light on a sphere: the sun's, with shadows, and the sky's, with none."""
    to_sun = light.key.direction
    sun_share = 0.0
    if is_unblocked(world, features, point + RAY_OFFSET * normal, to_sun):
        shadow = refractor_shadow(light, point + _SHADOW_BIAS * to_sun)
        sun_share = qd.max(normal.dot(to_sun), 0.0) * (1.0 - shadow)
    return sun_share * light.key.irradiance + estimated_skylight(light, normal)


@kernel(features=combinations_to_check(_FEATURES))
def _shade_spheres(
    world: World, features: Static, light: Lighting, spheres: _Spheres, out: _SpherePixels
) -> None:
    """Shade the spheres diffusely where no solid hides them, and average each pixel's samples."""
    schedule(Cost.MEDIUM)
    for pixel in range(out.color.shape[0]):
        width = spheres.view.width // _SUPERSAMPLING
        radiance = vec(0.0)
        normal = vec(0.0)
        distance = 0.0
        hits = 0.0
        for sample in range(_SUPERSAMPLING**2):
            x = pixel % width * _SUPERSAMPLING + sample % _SUPERSAMPLING
            y = pixel // width * _SUPERSAMPLING + sample // _SUPERSAMPLING
            depth = spheres.depth[y * spheres.view.width + x]
            if depth > 0.0:
                origin, step = pixel_ray(spheres.view, x + 0.5, y + 0.5)
                hidden_from = hiding_distance(world, features, origin, step.normalized())
                if depth * step.norm() < hidden_from:
                    sphere = spheres.owner[y * spheres.view.width + x]
                    point = origin + depth * step
                    distance = depth * step.norm()
                    normal = (point - spheres.centres[sphere]).normalized(1e-20)
                    irradiance = _irradiance(world, features, light, point, normal)
                    radiance += spheres.reflectances[sphere] * irradiance / math.pi
                    hits += 1.0

        out.color[pixel] += (radiance - hits * out.color[pixel]) / _SUPERSAMPLING**2
        out.coverage[pixel] = hits / _SUPERSAMPLING**2
        out.normal[pixel] = normal
        out.distance[pixel] = distance


METHOD = Method(
    _draw, needs="particles", reads=("render.color_",), check_run=check_color_by, version=3
)
