"""The scattered light as rays read it: the fluence in a haze, or a dense liquid's own radiance.

A dense liquid's is kept on a grid with six sides to a node, so that the two faces of a sheet stay
apart. The direct light that comes back close to where it entered is added at the hit itself, by
the hit's own normal, and so every ripple is shaded.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.maths.inline import load_vec
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.bsdfs.materials import fresnel_dielectric
from volfluid.renderers.lights.directional import DirectionalLight, LightTable, sun_or_light
from volfluid.renderers.media.dense_grid import DenseGrid, no_grid
from volfluid.renderers.media.turbidity import Turbidity
from volfluid.renderers.subsurface.body import SIDES, Links

_ROW, _ONE = 6, 65536.0  # RGB; the direct light with shadows and without; and the weight
_TRUST = 0.02  # the weight below which the grid gives way to a guess


@dataclass
class SubsurfaceLight:
    """The light in a liquid that scatters."""

    grid: DenseGrid  # a haze's (nx, ny, nz, 3) fluence, or else (nx, ny, nz, SIDES, _ROW) sums
    is_dense: int = 0
    transport: Vec = (0.0, 0.0, 0.0)  # the extinction that hides what is behind the liquid
    local: Vec = (0.0, 0.0, 0.0)  # irradiance from within, for a unit that enters at that point
    whole: Vec = (0.0, 0.0, 0.0)  # and for a unit that enters all around
    slope: Vec = (0.0, 0.0, 0.0)  # as in `Turbidity`
    cosine: float = 0.0


def deep_subsurface_light(turbidity: Turbidity | None, device: torch.device) -> SubsurfaceLight:
    """Return a glow with no grid. The liquid then looks deep and unshadowed everywhere."""
    if turbidity is None:
        return SubsurfaceLight(no_grid(device))
    whole = tuple((turbidity.albedo / (1 - turbidity.trapped)).tolist())
    transport, slope = tuple(turbidity.transport.tolist()), tuple(turbidity.slope.tolist())
    return SubsurfaceLight(
        no_grid(device), int(turbidity.is_dense), transport, whole, whole, slope, turbidity.cosine
    )


@func
def angular_factor(glow: SubsurfaceLight, cosine: float) -> Vec:
    """Return the light that comes back along a ray at this `cosine` within, over the mean."""
    return qd.max(1.0 + glow.slope * (glow.cosine - cosine), 0.0)


@func
def entering(glow: SubsurfaceLight, direction: Vec, normal: Vec, ior: float) -> Vec:
    """Return the share of a light from `direction` that passes a unit of surface inward."""
    reflectance, _mirrored, bent = fresnel_dielectric(-direction, normal, 1.0 / ior)
    passing = qd.max(direction.dot(normal), 0.0) * (1.0 - reflectance)
    return passing * angular_factor(glow, -bent.dot(normal))


@func
def unshadowed_entering(
    glow: SubsurfaceLight, sun: DirectionalLight, fill: LightTable, normal: Vec, ior: float
) -> Vec:
    """Return the irradiance that enters a surface which nothing shadows."""
    total, index = vec(0.0), 0
    while index <= fill.count:
        way, irradiance, _radius = sun_or_light(sun, fill, index)
        total, index = total + irradiance * entering(glow, way, normal, ior), index + 1
    return total


@func
def _spline(grid: DenseGrid, point: Vec) -> tuple[int, Vec]:
    """Return the first of the 3 x 3 x 3 nodes around a point, and its place from their middle."""
    at = qd.math.clamp(
        (point - grid.corner) * grid.scale, 0.501, vec(grid.nx, grid.ny, grid.nz) - 1.501
    )
    first = qd.floor(at - 0.5, qd.i32)
    return (first.x * grid.ny + first.y) * grid.nz + first.z, at - first - 1.0


@func
def _weight(t: float, node: int) -> float:
    """Return the quadratic B-spline's weight for one of three nodes."""
    return float(qd.select(node == 1, 0.75 - t * t, 0.5 * (0.5 + (node - 1) * t) ** 2))


@kernel
def _splat(grid: DenseGrid, links: Links, smooth: Vectors, direct: Vectors, sums: Ints) -> None:
    """Add each link's values, which are from 0 to 1, to the nearest nodes on its own side."""
    schedule(Cost.MEDIUM, loops_atomics=True)
    for link in range(links.slots.shape[0]):
        last = vec(grid.nx, grid.ny, grid.nz) - 1.001
        at = qd.math.clamp((links.points[link] - grid.corner) * grid.scale, 0.0, last)
        first, side = int(at), int(links.slots[link]) % SIDES
        for corner in range(8):
            step = ivec(corner >> 2, corner >> 1 & 1, corner & 1)
            node, share = first + step, 1.0 - qd.abs(at - first - step)
            weight = _ONE * share.x * share.y * share.z * links.areas[link]
            row = (
                (((node.x * grid.ny + node.y) * grid.nz + node.z) * SIDES + side) * _ROW
            ) & LOW_BITS
            for k in qd.static(range(3)):
                sums[row + k] += qd.floor(weight * smooth[link][k] + 0.5, qd.i32)
                sums[row + 3 + k] += int(weight * direct[link][k] + 0.5)


def with_surface_light(
    glow: SubsurfaceLight, links: Links, smooth: Tensor, direct: Tensor
) -> SubsurfaceLight:
    """Return a dense liquid's `glow`, with its grid filled in from the links.

    `smooth` is the (L, 3) irradiance from within, less the `local` part of the direct light.
    `direct` is that light's brightness with shadows and without, and then 1.
    """
    grid = glow.grid
    scales = torch.stack([smooth.abs().max(), direct[:, 1].max()]) + 1e-20
    scales = torch.cat([scales[:1].expand(3), scales[1:].expand(2), torch.ones_like(scales[:1])])
    sums = smooth.new_zeros(grid.nx * grid.ny * grid.nz * SIDES * _ROW, dtype=torch.int32)
    _splat(grid, links, smooth / scales[:3], direct / scales[3:], sums)
    values: Floats = (sums.view(-1, _ROW) * (scales / _ONE)).view(-1)
    return replace(glow, grid=replace(grid, values=values))


@func
def dense_radiance(
    glow: SubsurfaceLight, point: Vec, normal: Vec, unshadowed: Vec, ambient: Vec
) -> Vec:
    """Return the radiance that arrives at a dense liquid's surface from within.

    `unshadowed` is the direct light that would enter. `ambient` is a guess at the rest, for a drop
    so small that the grid has missed it.
    """
    smooth, direct = vec(0.0), vec(0.0)
    if glow.grid.nx > 2:
        first, t = _spline(glow.grid, point)
        line = 0
        while line < 9:
            i, j = line // 3, line % 3
            start, across = (
                first + (i * glow.grid.ny + j) * glow.grid.nz,
                _weight(t.x, i) * _weight(t.y, j),
            )
            for k, axis in qd.static(qd.ndrange(3, 3)):
                row = ((start + k) * SIDES + 2 * axis + int(normal[axis] > 0.0)) * _ROW
                weight = across * _weight(t.z, k) * normal[axis] ** 2
                smooth += weight * load_vec(glow.grid.values, row)
                direct += weight * load_vec(glow.grid.values, row + 3)
            line += 1
    lit = qd.min((direct.x + 1e-12) / (direct.y + 1e-12), 1.0)
    known = smooth + direct.z * lit * glow.local * unshadowed
    trust = qd.max(_TRUST - direct.z, 0.0)
    guess = trust * glow.whole * (unshadowed + ambient)
    return qd.max(known + guess, 0.0) / (math.pi * (direct.z + trust))
