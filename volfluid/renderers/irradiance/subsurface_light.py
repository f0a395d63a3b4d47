"""Light that has scattered in the liquid, as rays read it. `renderers/subsurface` computes it.

For a haze it is the fluence on a grid. For a dense liquid it is the light that comes back to the
surface, on a grid with six sides to a node, so that the two faces of a sheet stay apart. The direct
light that comes back close to where it entered is added at the hit itself, by the hit's own normal,
and so every ripple is shaded.

That light has two parts, which differ in how they depend on the angle. One is what a deep, flat and
evenly lit body would return. The other is what the true body adds to that or lacks, such as the
light through a sheet. It has come up from deep within.
"""

import math
from dataclasses import dataclass

import torch

from volfluid.core.maths.inline import load_vec
from volfluid.core.runtime import Vec, func, qd, vec
from volfluid.renderers.bsdfs.fresnel import fresnel_dielectric
from volfluid.renderers.lights.directional import DirectionalLight, LightTable, key_or_fill_light
from volfluid.renderers.media.dense_grid import DenseGrid, no_grid
from volfluid.renderers.media.turbidity import Turbidity
from volfluid.renderers.shapes.hit import Ray

SIDES = 6  # of a node: down and up along x, then y, then z
# Each side has nine weighted sums: the RGB irradiance that a deep body would return, less its local
# part; that from deep within; and the direct light's brightness with shadows, that without them,
# and the weight itself.
SUMS_PER_SIDE = 9
_TRUSTED_WEIGHT = 0.02  # below this the grid gives way to a guess


@dataclass
class SubsurfaceLight:
    """The scattered light in a liquid."""

    grid: DenseGrid  # a haze's (nx, ny, nz, 3) fluence, or (nx, ny, nz, SIDES, SUMS_PER_SIDE) sums
    is_dense: int = 0
    transport: Vec = (0.0, 0.0, 0.0)  # the extinction that hides what is behind the liquid
    # The irradiance that comes back to a point from within, for each unit that enters:
    local_return: Vec = (0.0, 0.0, 0.0)  # at that very point
    total_return: Vec = (0.0, 0.0, 0.0)  # everywhere around it
    slope: Vec = (0.0, 0.0, 0.0)  # these three as in `Turbidity`
    deep_slope: Vec = (0.0, 0.0, 0.0)
    cosine: float = 0.0


def deep_subsurface_light(turbidity: Turbidity | None, device: torch.device) -> SubsurfaceLight:
    """Return the light with no grid. The liquid then looks deep and unshadowed everywhere."""
    if turbidity is None:
        return SubsurfaceLight(no_grid(device))
    total_return = tuple((turbidity.albedo / (1 - turbidity.trapped)).tolist())
    return SubsurfaceLight(
        no_grid(device),
        is_dense=int(turbidity.is_dense),
        transport=tuple(turbidity.transport.tolist()),
        local_return=total_return,
        total_return=total_return,
        slope=tuple(turbidity.slope.tolist()),
        deep_slope=tuple(turbidity.deep_slope.tolist()),
        cosine=turbidity.cosine,
    )


@func
def angular_factor(subsurface: SubsurfaceLight, slope: Vec, cosine: float) -> Vec:
    """Return the radiance at this `cosine` within the liquid over its mean, for either slope."""
    return qd.max(1.0 + slope * (subsurface.cosine - cosine), 0.0)


@func
def refracted_share(to_light: Vec, normal: Vec, ior: float) -> tuple[float, float]:
    """Return how much of a light's irradiance enters a unit of the surface, and at what cosine."""
    reflectance, _reflected, refracted = fresnel_dielectric(-to_light, normal, 1.0 / ior)
    return qd.max(to_light.dot(normal), 0.0) * (1.0 - reflectance), -refracted.dot(normal)


@func
def entering_fraction(subsurface: SubsurfaceLight, to_light: Vec, normal: Vec, ior: float) -> Vec:
    """Return how much of a light's irradiance passes inward through a unit of the surface.

    By reciprocity it is weighted by the `angular_factor` of the way that it takes within.
    """
    transmitted, cosine = refracted_share(to_light, normal, ior)
    return transmitted * angular_factor(subsurface, subsurface.slope, cosine)


@func
def unshadowed_entering(
    subsurface: SubsurfaceLight, sun: DirectionalLight, fill: LightTable, normal: Vec, ior: float
) -> Vec:
    """Return the direct irradiance that enters a surface which nothing shadows."""
    total = vec(0.0)
    index = 0
    while index <= fill.count:  # LLVM would turn a counted loop into slow gathers
        to_light, irradiance, _radius = key_or_fill_light(sun, fill, index)
        total += irradiance * entering_fraction(subsurface, to_light, normal, ior)
        index += 1
    return total


@func
def _locate(grid: DenseGrid, point: Vec) -> tuple[int, Vec]:
    """Return the first of the 3 x 3 x 3 nodes around a point, and its offset from their middle."""
    last = vec(grid.nx, grid.ny, grid.nz) - 1.501
    in_nodes = qd.math.clamp((point - grid.corner) * grid.scale, 0.501, last)
    first = qd.floor(in_nodes - 0.5, qd.i32)
    return (first.x * grid.ny + first.y) * grid.nz + first.z, in_nodes - first - 1.0


@func
def _spline_weight(offset: float, node: int) -> float:
    """Return the quadratic B-spline's weight for one of three nodes."""
    outer = 0.5 * (0.5 + (node - 1) * offset) ** 2
    return float(qd.select(node == 1, 0.75 - offset * offset, outer))


@func
def _interpolate_sums(grid: DenseGrid, point: Vec, normal: Vec) -> tuple[Vec, Vec, Vec]:
    """Return the sums at a point, three at a time, from the three sides that it faces."""
    returned = vec(0.0)
    from_deep = vec(0.0)
    direct = vec(0.0)
    first, offset = _locate(grid, point)
    line = 0
    while line < 9:  # LLVM would turn a counted loop into slow gathers
        i = line // 3
        j = line % 3
        line_start = first + (i * grid.ny + j) * grid.nz
        line_weight = _spline_weight(offset.x, i) * _spline_weight(offset.y, j)
        for k, axis in qd.static(qd.ndrange(3, 3)):
            side = 2 * axis + int(normal[axis] > 0.0)
            at = ((line_start + k) * SIDES + side) * SUMS_PER_SIDE
            weight = line_weight * _spline_weight(offset.z, k) * normal[axis] ** 2
            returned += weight * load_vec(grid.values, at)
            from_deep += weight * load_vec(grid.values, at + 3)
            direct += weight * load_vec(grid.values, at + 6)
        line += 1
    return returned, from_deep, direct


@func
def dense_radiance(
    subsurface: SubsurfaceLight, ray: Ray, normal: Vec, unshadowed: Vec, ambient: Vec
) -> Vec:
    """Return the radiance that comes back along a `ray` which has just entered a dense liquid.

    `unshadowed` is the direct light that would enter. `ambient` is a guess at the rest, for a drop
    so small that the grid has missed it.
    """
    returned = vec(0.0)
    from_deep = vec(0.0)
    direct = vec(0.0)
    if subsurface.grid.nx > 2:  # it is not `no_grid`
        returned, from_deep, direct = _interpolate_sums(subsurface.grid, ray.origin, normal)
    with_shadows, without_shadows, weight = direct

    visibility = qd.min((with_shadows + 1e-12) / (without_shadows + 1e-12), 1.0)
    returned += weight * visibility * subsurface.local_return * unshadowed
    guess_weight = qd.max(_TRUSTED_WEIGHT - weight, 0.0)
    returned += guess_weight * subsurface.total_return * (unshadowed + ambient)

    cosine = -ray.direction.dot(normal)
    total = returned * angular_factor(subsurface, subsurface.slope, cosine)
    total += from_deep * angular_factor(subsurface, subsurface.deep_slope, cosine)
    return qd.max(total, 0.0) / (math.pi * (weight + guess_weight))
