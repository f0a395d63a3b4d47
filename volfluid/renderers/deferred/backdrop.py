"""The picture of all but the liquid, for the methods that lay the liquid over it."""

from typing import Any

import torch
from torch import Tensor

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
    span,
    tasks,
    vec,
)
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import RenderContext
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.integrators.adaptive import render_adaptive, supersample
from volfluid.renderers.integrators.whitted import gatherer, hit_label
from volfluid.renderers.irradiance.ambient import Ambient, gather_ambient, with_ambient
from volfluid.renderers.irradiance.layout import unshadowed
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import ANY_PIXEL, background, shade_diffuse
from volfluid.renderers.lights.sky import DIRECT, Sky
from volfluid.renderers.lights.sun import glint
from volfluid.renderers.media.medium import AIR
from volfluid.renderers.shapes.hit import FLOOR, MISS, Ray, hit_point
from volfluid.renderers.shapes.intersect import World, intersect_solids
from volfluid.renderers.textures.albedo import in_tiles
from volfluid.renderers.textures.checker import pixel_pattern

_last: tuple[object, Ambient] | None = None


def _dry_ambient(context: RenderContext) -> Ambient:
    """Gather the ambient light with no liquid. It serves a whole run in which no solid moves."""
    global _last
    prepared = context.prepared
    inputs = (
        (prepared.scene.environment, prepared.floor),
        (context.sky.irradiance, context.sky.lamps),  # which changes with the sky's file
        [(solid.solid, solid.geometry.mesh) for solid in prepared.solids],
        [(solid.position.tolist(), solid.rotation.tolist()) for solid in prepared.solids],
        (*prepared.origin, prepared.spacing, prepared.pixel, prepared.device),
        object() if prepared.geometry.debris_tree else None,  # debris always moves
    )
    if _last is None or _last[0] != inputs:
        tracer = gatherer(prepared, prepared.without_liquid)
        _last = inputs, gather_ambient(tracer, unshadowed(prepared))
    return _last[1]


@func
def _on_floor(tile: float, step: Vec, aside: Vec, length: float) -> Any:
    """Return how far a ray's hit moves in tiles, as its `step` moves `aside` by `length`."""
    return (aside - step * (aside.y / step.y)).xz * (length / tile)


@kernel(shapes=WITHOUT_LIQUID)
def _draw(
    world: World,
    shapes: Static,
    light: Lighting,
    sky: Sky,
    view: View,
    color: Vectors,
    label: Floats,
) -> None:
    """Shade the first hit through each pixel's centre. The outputs are as those of `Samples`."""
    schedule(Cost.ROW)
    for task in range(tasks(view.height, view.width)):
        y, first, end = span(task, view.width)
        for x in range(first, end):
            origin, step = pixel_ray(view, x + 0.5, y + 0.5)
            shrink = qd.rsqrt(step.norm_sqr())
            ray, shadowed = Ray(origin, step * shrink, AIR), 0
            hit = intersect_solids(world, shapes, origin, ray.direction)
            seen, kept = background(world, shapes, sky, ray, hit, DIRECT, ANY_PIXEL)
            if hit.primitive == MISS:
                seen += glint(light.sun, ray.direction, vec(1.0))
            else:
                footprint = hit.distance / view.focal
                lit, shadowed = shade_diffuse(world, shapes, light, ray, hit, footprint)
                if hit.primitive == FLOOR:
                    at = in_tiles(world.geometry, hit_point(ray, hit))
                    across = _on_floor(world.geometry.tile, step, view.right, footprint * shrink)
                    down = _on_floor(world.geometry.tile, step, view.up, footprint * shrink)
                    lit *= 1.0 + world.geometry.checker_amplitude * pixel_pattern(at, across, down)
                seen += kept * lit
            pixel = y * view.width + x
            color[pixel], label[pixel] = seen, float(hit_label(hit, shadowed))


def _edges(label: Tensor) -> Tensor:
    """Return the pixels whose label differs from a neighbour's."""
    edge = torch.zeros_like(label, dtype=torch.bool)
    for axis, count in enumerate(label.shape):
        differs = label.narrow(axis, 0, count - 1) != label.narrow(axis, 1, count - 1)
        edge.narrow(axis, 0, count - 1).logical_or_(differs)
        edge.narrow(axis, 1, count - 1).logical_or_(differs)
    return edge.view(-1).nonzero()[:, 0]


def with_dry_ambient(context: RenderContext, sunlit: Lighting) -> Lighting:
    return with_ambient(context.prepared, sunlit, _dry_ambient(context))


def backdrop(context: RenderContext, sunlit: Lighting) -> tuple[Tensor, Lighting]:
    """Return the (H, W, 3) picture, and `sunlit` with the ambient light added."""
    prepared, view = context.prepared, context.view
    light = with_dry_ambient(context, sunlit)
    if prepared.has_finishes:
        return render_adaptive(context, prepared.with_finishes, light).color, light
    color = torch.empty((view.height * view.width, 3), device=prepared.device)
    label = color.new_empty(len(color))
    _draw(*prepared.without_liquid, light, context.sky.sharp, view, color, label)
    edges = _edges(label.view(view.height, view.width))
    supersample(
        context, prepared.without_liquid, light, color, edges, context.scene.render.antialias
    )
    return color.view(view.height, view.width, 3), light
