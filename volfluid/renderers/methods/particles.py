"""`particles`: shaded spheres, coloured by their speed, their density or an attribute."""

import math
from dataclasses import dataclass, replace

import torch

from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Static,
    Vectors,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.bsdfs.materials import RAY_OFFSET
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.deferred.backdrop import backdrop
from volfluid.renderers.deferred.gbuffer import surface_counts
from volfluid.renderers.deferred.splats import balls, draw_splats
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.irradiance.caustics import few_lights
from volfluid.renderers.irradiance.maps import Lighting, liquid_shadow, rough_skylight
from volfluid.renderers.irradiance.photons import Photons, opaque_photons
from volfluid.renderers.lights.sun import DirectionalLight
from volfluid.renderers.method import Method
from volfluid.renderers.methods.coloring import (
    check_color_by,
    colored_values,
    colors_of,
    material_colors,
)
from volfluid.renderers.shapes.intersect import World, hiding_distance, is_unblocked

_RADIUS = 0.55
_SUPERSAMPLING = 2
_SHADOW_BIAS = 2.0  # spacings toward the sun, so that a sphere does not shadow itself


@dataclass
class _Spheres:
    """The rasterised spheres."""

    view: View  # the camera's, with more pixels
    depth: Floats  # for each of those; 0 where there is no sphere
    owner: Ints  # likewise, the nearest sphere
    centres: Vectors
    colors: Vectors


@kernel(shapes=WITHOUT_LIQUID)
def _shade(
    world: World, shapes: Static, light: Lighting, spheres: _Spheres, color: Vectors, out: Vectors
) -> None:
    """Blend diffusely shaded spheres into each pixel's `color`.

    `out` gets every pixel's normal, and then its coverage and distance.
    """
    schedule(Cost.MEDIUM)
    for pixel in range(color.shape[0]):
        width = spheres.view.width // _SUPERSAMPLING
        total, normal, distance, hits = vec(0.0), vec(0.0), 0.0, 0.0
        for sample in range(_SUPERSAMPLING**2):
            x = pixel % width * _SUPERSAMPLING + sample % _SUPERSAMPLING
            y = pixel // width * _SUPERSAMPLING + sample // _SUPERSAMPLING
            at = y * spheres.view.width + x
            z, sphere = spheres.depth[at], spheres.owner[at]
            if z > 0.0:
                origin, step = pixel_ray(spheres.view, x + 0.5, y + 0.5)
                opaque = hiding_distance(world, shapes, origin, step.normalized())
                if z * step.norm() < opaque:
                    point, distance = origin + z * step, z * step.norm()
                    normal = (point - spheres.centres[sphere]).normalized(1e-20)
                    toward, lifted = light.sun.direction, point + RAY_OFFSET * normal
                    sun = qd.max(normal.dot(toward), 0.0)
                    sun *= float(is_unblocked(world, shapes, lifted, toward))
                    sun *= 1.0 - liquid_shadow(light, point + _SHADOW_BIAS * toward)
                    irradiance = sun * light.sun.irradiance + rough_skylight(light, normal)
                    total += spheres.colors[sphere] * irradiance / math.pi
                    hits += 1.0
        color[pixel] += (total - hits * color[pixel]) / _SUPERSAMPLING**2
        out[pixel] = normal
        out[color.shape[0] + pixel] = vec(hits / _SUPERSAMPLING**2, distance, 0.0)


def _draw(context: RenderContext) -> RawImage:
    prepared, view = context.prepared, context.view
    points, sizes = (
        prepared.local_points(prepared.frame.particles.positions),
        prepared.particle_sizes,
    )

    def shoot(_: DirectionalLight, view: View) -> Photons:
        drawn = draw_splats(view, balls(points, _RADIUS, sizes))
        return opaque_photons(drawn.coverage, drawn.depth)

    behind, light = backdrop(context, few_lights(prepared, shoot))
    scale = None
    if len(points) == 0:
        nothing = torch.zeros_like(behind)
        return context.image(behind, nothing[..., 0], nothing, nothing[..., 1], light=light)
    if (colors := material_colors(context)) is None:
        values, scale = colored_values(context)
        colors = colors_of(values, scale)

    k = _SUPERSAMPLING
    fine = replace(view, focal=k * view.focal, width=k * view.width, height=k * view.height)
    drawn, color = (
        draw_splats(fine, balls(points, _RADIUS, sizes), sizes, owners=True),
        behind.view(-1, 3),
    )
    spheres = _Spheres(fine, drawn.depth.view(-1), drawn.owner.view(-1), points, colors**2.2)
    out = torch.empty((2, *color.shape), device=prepared.device)
    _shade(*prepared.without_liquid, light, spheres, color, out.view(-1, 3))
    counts = surface_counts(drawn.thickness[::k, ::k], out[1, :, 0])
    image = context.image(
        color, out[1, :, 0].contiguous(), out[0], out[1, :, 1], *counts, light=light
    )
    return replace(image, color_bar=scale)


METHOD = Method(_draw, "particles", reads=("render.color_",), check_scene=check_color_by)
