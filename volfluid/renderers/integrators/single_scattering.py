"""The single-scattering integrator: ray marching through a density grid, with no refraction.

The light at each point is interpolated from a coarse `light_grid`.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from volfluid.core.maths.tensors import length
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
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import RawImage, RenderContext
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.integrators.light_grid import LightGrid, in_scattered, make_light_grid
from volfluid.renderers.intersect import intersect_opaque
from volfluid.renderers.media.dense_grid import DenseGrid, grid_span, grid_value
from volfluid.renderers.media.medium import transmittance
from volfluid.renderers.media.mixture import is_mixed, local_medium
from volfluid.renderers.media.phase import henyey_greenstein
from volfluid.renderers.shapes.hit import LIQUID
from volfluid.renderers.world.materials import medium_of
from volfluid.renderers.world.traceable import World

# Where a ray counts as having hit the medium, for the depth and the normals.
_LIQUID_FRONT = 0.3  # a column density, in spacings
_SMOKE_FRONT = 0.7  # an optical depth, at which half of the light is gone


@dataclass
class _MarchedPixels:
    """What each pixel's ray found."""

    color: Vectors  # the radiance that the medium adds
    transmittance: Vectors  # the share of the background that shows
    normal: Vectors  # at the front
    column_density: Floats
    distance: Floats  # to the front; 0 if the medium is too thin to have one
    steps: Floats


@func
def _outward_normal(density: DenseGrid, point: Vec, direction: Vec) -> Vec:
    """Return the way in which the density falls, or that back along the ray where it is flat."""
    fall = vec(0.0)
    for axis in qd.static(range(3)):
        voxel = qd.Vector.unit(3, axis) / density.scale
        fall[axis] = grid_value(density, point - voxel) - grid_value(density, point + voxel)
    return qd.select(fall.norm_sqr() > 1e-12, fall.normalized(1e-20), -direction)


@kernel(features=combinations_to_check(Features.SOLIDS))
def _march(
    world: World,
    features: Static,
    density: DenseGrid,
    light: LightGrid,
    view: View,
    longest_step: float,
    front: float,
    out: _MarchedPixels,
) -> None:
    """Integrate transmittance x in-scattering along each pixel's ray, by the midpoint rule.

    The medium's front is where the column density passes `front`.
    """
    schedule(Cost.HEAVY)
    for pixel in range(view.width * view.height):
        origin, direction = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
        direction = direction.normalized()
        enter, leave = grid_span(density, origin, direction)
        solid = intersect_opaque(world, features, origin, direction)
        span = qd.max(qd.min(leave, solid.distance) - enter, 0.0)
        steps = int(qd.ceil(span / longest_step))
        step = span / qd.max(steps, 1)
        mean = medium_of(world.materials, LIQUID)
        sun_phase = henyey_greenstein(mean.anisotropy, direction.dot(light.sun.direction))

        radiance = vec(0.0)
        throughput = vec(1.0)
        column = 0.0
        front_distance = 0.0
        for index in range(steps):
            t = enter + (index + 0.5) * step
            point = origin + t * direction
            amount = grid_value(density, point) * step
            if amount > 1e-5:
                medium = mean
                if is_mixed(world.materials.mixture):
                    medium = local_medium(world.materials.mixture, mean, point)
                passing = transmittance(medium.extinction, amount)
                albedo = medium.scattering / qd.max(medium.extinction, 1e-12)
                arriving = in_scattered(light, mean.extinction, sun_phase, point)
                radiance += throughput * (1.0 - passing) * albedo * arriving
                throughput *= passing

                column += amount
                if front_distance == 0.0 and column > front:
                    front_distance = t + (0.5 - (column - front) / amount) * step

        normal = vec(0.0)
        if front_distance > 0.0:
            normal = _outward_normal(density, origin + front_distance * direction, direction)
        out.color[pixel] = radiance
        out.transmittance[pixel] = throughput
        out.normal[pixel] = normal
        out.column_density[pixel] = column
        out.distance[pixel] = front_distance
        out.steps[pixel] = float(steps)


def _front_column_density(context: RenderContext) -> float:
    material = context.settings.material
    if material.has_surface:
        return _LIQUID_FRONT
    extinction = np.add(material.absorption, material.scattering).max() * context.prepared.spacing
    return _SMOKE_FRONT / max(float(extinction), 1e-9)


def march_volume(context: RenderContext, density: DenseGrid) -> tuple[RawImage, Tensor]:
    """Return the picture of the medium alone, premultiplied, and its (H, W, 3) transmittance."""
    view = context.view
    solids = context.prepared.without_liquid.masked(Features.SOLIDS)
    light = make_light_grid(context, density)
    step = context.settings.render.step / density.scale
    front = _front_column_density(context)

    pixels = view.height * view.width
    vectors = density.values.new_empty((3, pixels, 3))
    scalars = density.values.new_empty((3, pixels))
    out = _MarchedPixels(*vectors, *scalars)
    _march(*solids, density, light, view, step, front, out)

    if context.settings.material.has_surface:
        mask = (out.column_density / (2 * front)).clamp(0, 1)
    else:
        mask = 1 - out.transmittance.mean(1)
    bounces = (length(out.color) > 1e-9).float()
    counts = out.column_density, bounces, out.steps
    image = context.image(out.color, mask, out.normal, out.distance, *counts)
    return image, out.transmittance.view(view.height, view.width, 3)
