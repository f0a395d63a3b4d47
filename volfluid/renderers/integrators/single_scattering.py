"""Single scattering in a density grid, by ray marching, with no refraction.

The march toward the sun is made once for each node of a coarse grid, and camera rays interpolate
it. The sky's light comes from five such marches. Smoke, which would look dull that way, takes the
sky's light and all further scattering from `ordinates`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import length
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Static,
    Vec,
    Vectors,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.bsdfs.materials import medium_of
from volfluid.renderers.camera import View, pixel_ray
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.features import WITHOUT_LIQUID
from volfluid.renderers.integrators.ordinates import Surroundings, diffuse_light
from volfluid.renderers.irradiance.layout import unshadowed
from volfluid.renderers.irradiance.maps import floor_radiance
from volfluid.renderers.lights.lights import FEW_LAMPS, LightTable, light_at, light_table, lights_of
from volfluid.renderers.lights.sun import DirectionalLight
from volfluid.renderers.media.dense_grid import (
    DenseGrid,
    grid_over,
    grid_span,
    grid_value,
    grid_vec,
    node_position,
)
from volfluid.renderers.media.density import column_density, nodes_in_use, shading_density
from volfluid.renderers.media.medium import LIQUID, henyey_greenstein, transmittance
from volfluid.renderers.media.mixture import is_mixed, local_medium
from volfluid.renderers.shapes.intersect import World, intersect_solids, is_unblocked

_MOST_NODES = 500_000
# The sky's light takes many ways around thick parts, and so is dimmed less than the sun's.
_SKY_DIMMING = 0.35
_SMOKE_FRONT = 0.7  # the optical depth at which smoke counts as hit


@dataclass
class _Light:
    """The light that reaches each point of the medium."""

    sun: DirectionalLight
    fill: LightTable
    skylight: Vec
    eye: Vec
    # At each node: the column density toward the sun, whether no solid hides it, and the density.
    # Then what the sky and the fill lights scatter toward the eye.
    grid: DenseGrid


@dataclass
class _Marched:
    """What each pixel's ray found."""

    color: Vectors  # the radiance that the medium adds
    transmitted: Vectors  # the share of the background that shows
    normal: Vectors
    thickness: Floats  # the column density
    distance: Floats  # to the front; 0 if the medium is too thin to have one
    steps: Floats


@kernel(shapes=WITHOUT_LIQUID)
def _light_nodes(
    world: World,
    shapes: Static,
    density: DenseGrid,
    light: _Light,
    step: float,
    in_use: Ints,
    out: Vectors,
    direct: Vectors,
) -> None:
    """Compute the values of `light.grid`, by marching toward the sun and the sky from each node.

    `direct` gets the lights' fluence. Nodes that are not `in_use` are left as they are.
    """
    schedule(Cost.HEAVY)
    for node in range(out.shape[0] >> 1):
        if not in_use[node]:
            continue
        point, sky, sun = node_position(light.grid, node), 0.0, light.sun.direction
        lifted = vec(point.x, qd.max(point.y, world.geometry.floor_height), point.z)
        extinction = medium_of(world.materials, LIQUID).extinction.y
        for side in range(5 * int(light.skylight.sum() > 0.0)):
            way = vec(qd.cos(side * math.pi / 2), 0.5, qd.sin(side * math.pi / 2)).normalized()
            way = qd.select(side == 4, vec(0, 1, 0), way)
            depth = column_density(density, point, way, FAR, 3.0 * step)
            sky += qd.exp(-_SKY_DIMMING * extinction * depth) / 5.0
        sunlit = is_unblocked(world, shapes, lifted, sun)
        column = column_density(density, point, sun, FAR, step)
        out[node] = vec(column, sunlit, grid_value(density, point))
        medium, seen = medium_of(world.materials, LIQUID), (point - light.eye).normalized(1e-9)
        scattered = sky * light.skylight * (0.75 / math.pi)
        fluence = light.sun.irradiance * sunlit * transmittance(medium.extinction, column)
        for index in range(light.fill.count):
            toward, irradiance, _radius = light_at(light.fill, index)
            left = transmittance(
                medium.extinction, column_density(density, point, toward, FAR, step)
            )
            irradiance *= left * is_unblocked(world, shapes, lifted, toward)
            scattered += irradiance * henyey_greenstein(medium.anisotropy, seen.dot(toward))
            fluence += irradiance
        out[(out.shape[0] >> 1) + node], direct[node] = scattered, fluence


@kernel(shapes=WITHOUT_LIQUID)
def _march(
    world: World,
    shapes: Static,
    density: DenseGrid,
    light: _Light,
    view: View,
    step: float,
    front: float,
    out: _Marched,
) -> None:
    """Integrate transmittance x in-scattering along each pixel's ray, by the midpoint rule.

    The medium's front is where the column density passes `front`.
    """
    schedule(Cost.HEAVY)
    for pixel in range(view.width * view.height):
        o, d = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
        d, medium = d.normalized(), medium_of(world.materials, LIQUID)
        enter, leave = grid_span(density, o, d)
        span = qd.max(qd.min(leave, intersect_solids(world, shapes, o, d).distance) - enter, 0.0)
        steps = int(qd.ceil(span / step))
        color, left, normal, hit, thickness = vec(0.0), vec(1.0), vec(0.0), 0.0, 0.0
        phase = henyey_greenstein(medium.anisotropy, d.dot(light.sun.direction))
        for index in range(steps):
            t = enter + (index + 0.5) * span / steps
            amount = grid_value(density, o + t * d) * span / steps
            if amount > 1e-5:
                lit = grid_vec(light.grid, 0, o + t * d)
                here = medium
                if is_mixed(world.materials.mixture):
                    here = local_medium(world.materials.mixture, medium, o + t * d)
                through = transmittance(here.extinction, amount)
                albedo = here.scattering / qd.max(here.extinction, 1e-12)
                sun = light.sun.irradiance * phase * lit.y * transmittance(medium.extinction, lit.x)
                color += (
                    left * (1.0 - through) * albedo * (sun + grid_vec(light.grid, 1, o + t * d))
                )
                left *= through
                thickness += amount
                if hit == 0.0 and thickness > front:
                    hit = t + (0.5 - (thickness - front) / amount) * span / steps
        if hit > 0.0:
            for axis in qd.static(range(3)):
                at, aside = o + hit * d, qd.Vector.unit(3, axis) / density.scale
                normal[axis] = grid_value(density, at - aside) - grid_value(density, at + aside)
            normal = qd.select(normal.norm_sqr() > 1e-12, normal.normalized(1e-20), -d)
        out.color[pixel] = color
        out.transmitted[pixel], out.normal[pixel] = left, normal
        out.thickness[pixel], out.distance[pixel], out.steps[pixel] = thickness, hit, float(steps)


def _surroundings(context: RenderContext) -> Surroundings:
    material, prepared = context.scene.material, context.prepared
    scattering = np.array(material.scattering) * (1 - material.anisotropy)  # as if isotropic
    extinction = np.maximum(scattering + material.absorption, 1e-12)
    above = np.divide(context.sky.irradiance, math.pi)
    light = replace(unshadowed(prepared), skylight=context.sky.irradiance)
    below = floor_radiance(prepared.floor, light)
    parts = (
        extinction * prepared.spacing,
        scattering / extinction,
        above,
        above if below is None else below,
    )
    return Surroundings(*(tuple(part.tolist()) for part in parts))


def march_volume(context: RenderContext, density: DenseGrid) -> tuple[RawImage, Tensor]:
    """Return the picture of the medium alone, premultiplied, and its (H, W, 3) transmittance."""
    prepared, view = context.prepared, context.view
    settings, material, solids = (
        context.scene.render,
        context.scene.material,
        prepared.without_liquid,
    )
    sides = (np.array([density.nx, density.ny, density.nz]) - 1) / density.scale
    bounds = np.array([density.corner, density.corner + sides])
    nodes = grid_over(bounds, settings.sun_step, _MOST_NODES, prepared.device)
    key, fill, _ = lights_of(prepared, FEW_LAMPS)
    skylight = context.sky.irradiance if material.has_surface else (0.0, 0.0, 0.0)
    light = _Light(key, light_table(fill, prepared.device), skylight, view.position, nodes)
    lit = torch.zeros((2 * nodes.nx * nodes.ny * nodes.nz, 3), device=prepared.device)
    direct, in_use = torch.zeros_like(lit[: len(lit) // 2]), nodes_in_use(density, nodes)
    _light_nodes(
        *solids,
        shading_density(prepared, density),
        light,
        settings.sun_step / 2,
        in_use,
        lit,
        direct,
    )
    if not material.has_surface:
        amounts = lit[: len(direct), 2].contiguous()
        lit[len(direct) :] += diffuse_light(nodes, _surroundings(context), amounts, direct)
    light.grid = replace(nodes, values=lit.view(-1))

    count = view.height * view.width
    out = _Marched(*lit.new_empty((3, count, 3)), *lit.new_empty((3, count)))
    extinction = (np.array(material.absorption) + np.array(material.scattering)).max()
    front = 0.3 if material.has_surface else _SMOKE_FRONT / max(extinction * prepared.spacing, 1e-9)
    _march(*solids, density, light, view, settings.step / density.scale, front, out)
    if material.has_surface:
        mask = (out.thickness / (2 * front)).clamp(0, 1)
    else:
        mask = 1 - out.transmitted.mean(1)
    counts = out.thickness, (length(out.color) > 1e-9).float(), out.steps
    image = context.image(out.color, mask, out.normal, out.distance, *counts)
    return image, out.transmitted.view(view.height, view.width, 3)
