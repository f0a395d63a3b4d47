"""The picture of all but the liquid, for the methods that lay the liquid over it."""

from collections.abc import Hashable
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Vec,
    Vec2,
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
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.integrators.whitted.adaptive import render_adaptive, supersample
from volfluid.renderers.integrators.whitted.integrator import gatherer
from volfluid.renderers.integrators.whitted.rays import hit_label
from volfluid.renderers.intersect import intersect_opaque
from volfluid.renderers.irradiance.final_gathering import Ambient, gather_ambient, with_ambient
from volfluid.renderers.irradiance.layout import empty_lighting
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import ANY_PIXEL, background, shade_diffuse
from volfluid.renderers.lights.sky import DIRECT, Sky
from volfluid.renderers.lights.sun import glint
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.hit import AIR, FLOOR, MISS, Ray
from volfluid.renderers.textures.checker import pixel_pattern
from volfluid.renderers.world.traceable import World

_FEATURES = Features.SOLIDS | Features.PLATE


def backdrop(context: RenderContext, sunlit: Lighting) -> tuple[Tensor, Lighting]:
    """Return the (H, W, 3) picture, and `sunlit` with the ambient light added."""
    prepared = context.prepared
    light = with_dry_ambient(context, sunlit)
    if prepared.has_specular_solids:
        return render_adaptive(context, prepared.with_specular_solids, light).color, light

    # All is diffuse, so one ray and one shadow ray do for most pixels.
    view = context.view
    color = torch.empty((view.height * view.width, 3), device=prepared.device)
    label = color.new_empty(len(color))
    world, features = prepared.without_liquid.masked(_FEATURES)
    _shade_first_hits(world, features, light, context.sky.sharp, view, color, label)

    edges = _edge_pixels(label.view(view.height, view.width))
    rays = context.settings.render.antialias
    supersample(context, prepared.without_liquid, light, color, edges, rays)
    return color.view(view.height, view.width, 3), light


def with_dry_ambient(context: RenderContext, sunlit: Lighting) -> Lighting:
    """Add the ambient light that there would be with no liquid."""
    prepared = context.prepared

    def gather() -> Ambient:
        return gather_ambient(gatherer(prepared, prepared.without_liquid), empty_lighting(prepared))

    ambient = context.assets.dry_ambient.get(_dry_world_key(prepared), gather)
    return with_ambient(prepared, sunlit, ambient)


def _dry_world_key(prepared: PreparedFrame) -> Hashable:
    """Return all that the dry ambient light depends on. It holds for a run if no solid moves."""
    if prepared.geometry.cube_tree:
        return object()  # which equals no other key, since cubes always move
    # Each sky has lamps of its own, which stand for it. The key must not keep its picture alive.
    environment = replace(prepared.settings.environment, picture=None)
    lights = environment, prepared.sky.irradiance, prepared.sky.lamps
    solids = tuple(
        (solid.solid, solid.geometry.mesh, solid.position.tobytes(), solid.rotation.tobytes())
        for solid in prepared.solids
    )
    scale = tuple(prepared.origin), prepared.spacing, prepared.pixel_width
    return lights, prepared.floor, solids, scale, prepared.device


def _edge_pixels(label: Tensor) -> Tensor:
    """Return the flat indices of the pixels whose (H, W) `label` differs from a neighbour's."""
    is_edge = torch.zeros_like(label, dtype=torch.bool)
    differs_down = label[:-1] != label[1:]
    is_edge[:-1] |= differs_down
    is_edge[1:] |= differs_down
    differs_across = label[:, :-1] != label[:, 1:]
    is_edge[:, :-1] |= differs_across
    is_edge[:, 1:] |= differs_across
    return is_edge.view(-1).nonzero()[:, 0]


@func
def _floor_differential(step: Vec, aside: Vec, tiles: float) -> Vec2:
    """Return how far a ray's hit moves over the floor, as its `step` turns `aside` by a pixel.

    `tiles` is the pixel's width at the depth of the hit.
    """
    return (aside - step * (aside.y / step.y)).xz * tiles


@kernel(features=combinations_to_check(_FEATURES))
def _shade_first_hits(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    view: View,
    color: Vectors,
    label: Floats,
) -> None:
    """Shade the first hit through each pixel's centre, and write its `hit_label`."""
    schedule(Cost.ROW)
    for task in range(tasks(view.height, view.width)):
        y, first, end = span(task, view.width)
        for x in range(first, end):
            origin, step = pixel_ray(view, x + 0.5, y + 0.5)
            cos_to_axis = qd.rsqrt(step.norm_sqr())
            ray = Ray(origin, step * cos_to_axis, AIR)
            hit = intersect_opaque(world, features, origin, ray.direction)
            radiance, hit_factor = background(world, features, sky, ray, hit, DIRECT, ANY_PIXEL)

            is_shadowed = 0
            if hit.primitive == MISS:
                radiance += glint(light.key, ray.direction, vec(1.0))
            else:
                footprint = hit.distance / view.focal
                reflected, is_shadowed = shade_diffuse(world, features, light, ray, hit, footprint)
                if hit.primitive == FLOOR:
                    tiles = footprint * cos_to_axis / world.geometry.tile
                    across = _floor_differential(step, view.right, tiles)
                    down = _floor_differential(step, view.up, tiles)
                    pattern = pixel_pattern(hit.uv, across, down)
                    reflected *= 1.0 + world.geometry.checker_amplitude * pattern
                radiance += hit_factor * reflected

            pixel = y * view.width + x
            color[pixel] = radiance
            label[pixel] = float(hit_label(hit, is_shadowed))
