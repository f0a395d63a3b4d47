"""`particles`: shaded spheres, coloured by their speed, their density or an attribute."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.crowding import require_uncrowded
from volfluid.core.maths.tensors import length
from volfluid.core.neighbours.kernels import CompiledNeighbours
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.particles import Particles, require_attributes
from volfluid.core.ramp import ramp
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Static,
    Vectors,
    floats,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.camera import View, pixel_ray
from volfluid.renderers.context import Method, RenderContext
from volfluid.renderers.image import ColorBar, RawImage
from volfluid.renderers.lighting.caustics import direct_lighting, sources_of
from volfluid.renderers.lighting.irradiance import Lighting, liquid_shadow, rough_skylight
from volfluid.renderers.lighting.lights import FEW_LAMPS, lights_of
from volfluid.renderers.lighting.photons import Photons, opaque_photons
from volfluid.renderers.lighting.sun import DirectionalLight
from volfluid.renderers.transport.backdrop import backdrop
from volfluid.renderers.transport.gbuffer import surface_counts
from volfluid.renderers.transport.splats import balls, draw_splats
from volfluid.renderers.world.features import WITHOUT_LIQUID
from volfluid.renderers.world.intersect import World, intersect_solids, is_unblocked
from volfluid.renderers.world.materials import RAY_OFFSET
from volfluid.scene.physics import gravity_scale
from volfluid.scene.schema import Scene

_COMPUTED = "speed", "density"  # what it can colour by, besides attributes
_RADIUS = 0.55
_DARKEST = 0.2  # of the ramp: shading would not show on darker colours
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
                opaque = intersect_solids(world, shapes, origin, step.normalized()).distance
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


def _check(scene: Scene, sample: Callable[[], Particles | None]) -> None:
    if (name := scene.render.color_by) not in _COMPUTED:
        require_attributes(sample(), [name], "render.color_by", _COMPUTED)


def _magnitudes(rows: Tensor) -> Tensor:
    values = floats(rows).view(len(rows), -1)
    return (values[:, 0] if values.shape[1] == 1 else values.norm(dim=1)).nan_to_num(0, 0, 0)


def attribute_range(particles: Particles | None, name: str) -> tuple[float, float] | None:
    """Return the range of an attribute that `render.color_by` names, if it is not a fixed one."""
    rows = ({"id": particles.ids} | particles.attributes).get(name) if particles else None
    if rows is None or name == "speed":
        return None
    return float(_magnitudes(rows).min()), float(_magnitudes(rows).max())


def _scale(context: RenderContext, points: Tensor) -> tuple[Tensor, float, float, str]:
    """Return each particle's value, the ends of the colour bar and its title."""
    liquid, name = context.prepared.frame.particles, context.scene.render.color_by
    attributes = {"id": liquid.ids} | liquid.attributes
    if name == "speed":  # up to that of a fall through the height that is in view
        gravity = gravity_scale(context.scene.fluid)
        top = math.sqrt(
            gravity * context.prepared.pixel * context.view.height * context.prepared.spacing
        )
        v = torch.zeros_like(points) if liquid.velocities is None else floats(liquid.velocities)
        return length(v), 0.0, float(f"{top:.2g}"), "speed, m/s"
    if name in attributes:
        values = _magnitudes(attributes[name])
        return values, float(values.min()), float(values.max()), name
    _check(context.scene, lambda: liquid)
    require_uncrowded(points, 1.0)
    neighbours, rest = CompiledNeighbours(), context.scene.fluid.density
    order, _ = neighbours.find(points)
    values = torch.empty_like(points[:, 0]).index_copy_(
        0, order.long(), neighbours.density(Smoothing.CUBIC)
    )
    return rest * values, 0.3 * rest, 1.1 * rest, "density, kg/m³"


def _draw(context: RenderContext) -> RawImage:
    prepared, view = context.prepared, context.view
    points, sizes = (
        prepared.local_points(prepared.frame.particles.positions),
        prepared.particle_sizes,
    )
    lights = lights_of(prepared, FEW_LAMPS)

    def shoot(_: DirectionalLight, view: View) -> Photons:
        drawn = draw_splats(view, balls(points, _RADIUS, sizes))
        return opaque_photons(drawn.coverage, drawn.depth)

    sunlit = direct_lighting(prepared, lights, sources_of(prepared, lights), shoot)
    behind, light = backdrop(context, sunlit)
    if len(points) == 0:
        nothing = torch.zeros_like(behind)
        return context.image(behind, nothing[..., 0], nothing, nothing[..., 1])
    values, low, high, title = _scale(context, points)
    low, high = context.scene.render.color_range or (low, high)
    colors = (
        ramp(_DARKEST + (1 - _DARKEST) * ((values - low) / (high - low or 1.0)).clamp(0, 1)) ** 2.2
    )

    k = _SUPERSAMPLING
    fine = replace(view, focal=k * view.focal, width=k * view.width, height=k * view.height)
    drawn, color = (
        draw_splats(fine, balls(points, _RADIUS, sizes), sizes, owners=True),
        behind.view(-1, 3),
    )
    spheres = _Spheres(fine, drawn.depth.view(-1), drawn.owner.view(-1), points, colors)
    out = torch.empty((2, *color.shape), device=prepared.device)
    _shade(*prepared.without_liquid, light, spheres, color, out.view(-1, 3))
    counts = surface_counts(drawn.thickness[::k, ::k], out[1, :, 0])
    image = context.image(color, out[1, :, 0].contiguous(), out[0], out[1, :, 1], *counts)
    return replace(image, color_bar=ColorBar(title, low, high, _DARKEST))


METHOD = Method(_draw, "particles", reads=("render.color_",), check_scene=_check)
