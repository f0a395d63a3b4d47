"""The light within a density grid, for the single-scattering integrator.

The march toward each light is made once for each node of a coarse grid, and camera rays interpolate
the result. A liquid has the sky's light from five such marches. Smoke, which would look dull that
way, takes the sky's light and all further scattering from `ordinates`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Ints, Static, Vec, Vectors, func, kernel, qd, schedule, vec
from volfluid.renderers.context import RenderContext
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.integrators.ordinates import SmokeOptics, multiple_scattering
from volfluid.renderers.intersect import is_unblocked
from volfluid.renderers.irradiance.frame_lights import lights_of
from volfluid.renderers.irradiance.layout import empty_lighting
from volfluid.renderers.irradiance.maps import floor_radiance
from volfluid.renderers.lights.directional import (
    DirectionalLight,
    LightTable,
    light_at,
    light_table,
)
from volfluid.renderers.lights.key_and_fill import FEW_LAMPS
from volfluid.renderers.media.dense_grid import (
    DenseGrid,
    grid_over,
    grid_value,
    grid_vec,
    node_position,
)
from volfluid.renderers.media.density import column_density, density_transmittance, nodes_in_use
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.media.phase import henyey_greenstein
from volfluid.renderers.prepared_media import shading_density
from volfluid.renderers.shapes.hit import LIQUID
from volfluid.renderers.world.materials import medium_of
from volfluid.renderers.world.traceable import World

_MOST_NODES = 500_000  # each takes several marches

# The layers of `LightGrid.grid`.
_SUN_LAYER = 0  # the column density toward the sun, whether no solid hides it, and the density
_FILL_LAYER = 1  # what all other light scatters toward the eye

_SKY_DIRECTIONS = 5  # four to the sides, and one up
_SKY_STEP = 3.0  # times the step toward a light
# The sky's light takes many ways around thick parts, and so is dimmed less than the sun's.
_SKY_DIMMING = 0.35
# The mean radiance around a point in the open, over the sky's. The floor below is darker.
_OPEN_SKY_SHARE = 0.75


@dataclass
class LightGrid:
    """The lights, and what arrives of them at each point of the medium."""

    sun: DirectionalLight
    fill: LightTable
    skylight: Vec  # on an open floor; 0 for smoke
    eye: Vec
    grid: DenseGrid


@func
def in_scattered(light: LightGrid, extinction: Vec, sun_phase: float, point: Vec) -> Vec:
    """Return the radiance that a white medium would scatter toward the eye at a point."""
    sun_column, sun_visibility, _density = grid_vec(light.grid, _SUN_LAYER, point)
    sun = light.sun.irradiance * sun_phase * sun_visibility * transmittance(extinction, sun_column)
    return sun + grid_vec(light.grid, _FILL_LAYER, point)


@func
def _sky_visibility(density: DenseGrid, extinction: float, point: Vec, step: float) -> float:
    """Estimate the share of the sky's light that reaches a point through the medium."""
    visibility = 0.0
    for side in range(_SKY_DIRECTIONS):
        azimuth = side * math.pi / 2
        sideways = vec(qd.cos(azimuth), 0.5, qd.sin(azimuth)).normalized()
        direction = qd.select(side == _SKY_DIRECTIONS - 1, vec(0, 1, 0), sideways)
        column = column_density(density, point, direction, FAR, _SKY_STEP * step)
        visibility += qd.exp(-_SKY_DIMMING * extinction * column) / _SKY_DIRECTIONS
    return visibility


@kernel(features=combinations_to_check(Features.SOLIDS))
def _light_nodes(
    world: World,
    features: Static,
    density: DenseGrid,
    light: LightGrid,
    step: float,
    in_use: Ints,
    layers: Vectors,
    direct_fluence: Vectors,
) -> None:
    """Compute both `layers` of `light.grid`, and the lights' fluence, at the nodes `in_use`."""
    schedule(Cost.HEAVY)
    for node in range(direct_fluence.shape[0]):
        if not in_use[node]:
            continue
        point = node_position(light.grid, node)
        above_floor = vec(point.x, qd.max(point.y, world.geometry.floor_height), point.z)
        medium = medium_of(world.materials, LIQUID)

        sun_visibility = is_unblocked(world, features, above_floor, light.sun.direction)
        sun_column = column_density(density, point, light.sun.direction, FAR, step)
        fluence = light.sun.irradiance * sun_visibility
        fluence *= transmittance(medium.extinction, sun_column)

        scattered = vec(0.0)
        if light.skylight.sum() > 0.0:
            sky_visibility = _sky_visibility(density, medium.extinction.y, point, step)
            scattered = sky_visibility * light.skylight * (_OPEN_SKY_SHARE / math.pi)

        from_eye = (point - light.eye).normalized(1e-9)
        for index in range(light.fill.count):
            toward, irradiance, _radius = light_at(light.fill, index)
            irradiance *= density_transmittance(density, medium, point, toward, FAR, step)
            irradiance *= is_unblocked(world, features, above_floor, toward)
            scattered += irradiance * henyey_greenstein(medium.anisotropy, from_eye.dot(toward))
            fluence += irradiance

        layers[node] = vec(sun_column, sun_visibility, grid_value(density, point))
        layers[direct_fluence.shape[0] + node] = scattered
        direct_fluence[node] = fluence


def _smoke_optics(context: RenderContext) -> SmokeOptics:
    """Return the smoke's coefficients, with the mean radiance of the open sky and floor."""
    prepared = context.prepared
    material = context.settings.material
    scattering = np.array(material.scattering) * (1 - material.anisotropy)  # as if isotropic
    extinction = np.maximum(scattering + material.absorption, 1e-12)

    sky = np.divide(context.sky.irradiance, math.pi)
    open_light = replace(empty_lighting(prepared), skylight=context.sky.irradiance)
    floor = floor_radiance(prepared.floor, open_light)
    return SmokeOptics(
        extinction=tuple((extinction * prepared.spacing).tolist()),
        albedo=tuple((scattering / extinction).tolist()),
        sky_radiance=tuple(sky.tolist()),
        floor_radiance=tuple((sky if floor is None else floor).tolist()),
    )


def make_light_grid(context: RenderContext, density: DenseGrid) -> LightGrid:
    """Return the light throughout a `density`, as it is scattered toward this view's eye."""
    prepared = context.prepared
    cell = context.settings.render.sun_step
    is_smoke = not context.settings.material.has_surface

    sides = (np.array([density.nx, density.ny, density.nz]) - 1) / density.scale
    bounds = np.array([density.corner, density.corner + sides])
    grid = grid_over(bounds, cell, _MOST_NODES, prepared.device)
    key, fill, _total = lights_of(prepared, FEW_LAMPS)
    skylight = (0.0, 0.0, 0.0) if is_smoke else context.sky.irradiance
    light = LightGrid(
        key, light_table(fill, prepared.device), skylight, context.view.position, grid
    )

    layers = torch.zeros((2, grid.nx * grid.ny * grid.nz, 3), device=prepared.device)
    direct_fluence = torch.zeros_like(layers[0])
    _light_nodes(
        *prepared.without_liquid.masked(Features.SOLIDS),
        shading_density(prepared, density),
        light,
        cell / 2,
        nodes_in_use(density, grid),
        layers.view(-1, 3),
        direct_fluence,
    )
    if is_smoke:
        densities = layers[_SUN_LAYER, :, 2].contiguous()
        optics = _smoke_optics(context)
        layers[_FILL_LAYER] += multiple_scattering(grid, optics, densities, direct_fluence)
    return replace(light, grid=replace(grid, values=layers.view(-1)))
