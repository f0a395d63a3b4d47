"""The light that falls on the liquid from all around: from the sky, the floor and the solids.

It is found in two parts. The light *in the open*, with only the sky and an even floor, is smooth.
What the liquid and the solids change about it takes rays, and so only that part has noise.
"""

import math

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import wrapping_multiply_add
from volfluid.core.maths.tensors import GOLDEN_STEP
from volfluid.core.runtime import Cost, Vec, Vectors, func, kernel, qd, schedule, vec
from volfluid.renderers.irradiance.final_gathering import Gatherer
from volfluid.renderers.irradiance.maps import Lighting, floor_radiance
from volfluid.renderers.lights.sky import DIRECT, Sky, sky_radiance
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.samplers.directions import sample_cosine_hemisphere
from volfluid.renderers.samplers.independent import to_unit
from volfluid.renderers.shapes.hit import AIR
from volfluid.renderers.subsurface.direct import RAY_LIFT

_OPEN_DIRECTIONS = 128  # over the sphere. The sky that they read is blurred already
_NO_FLOOR = (-1.0, -1.0, -1.0)
# 2³² / ρ and 2³² / ρ², for the plastic number ρ. Their multiples cover a square evenly.
_R2_STEPS = 3242174889, 2447445414


@func
def _open_radiance(sky: Sky, floor: Vec, direction: Vec) -> Vec:
    """Return the radiance in the open, over a floor of the radiance `floor`."""
    sees_floor = direction.y < 0.0 and floor.x >= 0.0
    return qd.select(sees_floor, floor, sky_radiance(sky, direction, DIRECT))


@kernel
def _look_up(sky: Sky, floor: Vec, directions: Vectors, out: Vectors) -> None:
    """Find the radiance in the open, in each of the `directions`."""
    schedule(Cost.LIGHT)
    for i in range(directions.shape[0]):
        out[i] = _open_radiance(sky, floor, directions[i])


@kernel
def _integrate(directions: Vectors, radiances: Vectors, normals: Vectors, out: Vectors) -> None:
    """Find the irradiance for each of the `normals`, from radiances in even `directions`."""
    schedule(Cost.MEDIUM)
    for i in range(normals.shape[0]):
        total = vec(0.0)
        weights = 0.0
        j = 0
        while j < directions.shape[0]:  # LLVM would turn a counted loop into slow gathers
            cosine = qd.max(directions[j].dot(normals[i]), 0.0)
            total += cosine * radiances[j]
            weights += cosine
            j += 1
        out[i] = total * (math.pi / weights)


@kernel
def _make_rays(
    sky: Sky, floor: Vec, normals: Vectors, directions: Vectors, in_the_open: Vectors
) -> None:
    """Make equally many rays for each of the `normals`, and find what they would see in the open.

    Each normal's rays are a spiral by the cosine, which is shifted differently for each.
    """
    schedule(Cost.LIGHT)
    for ray in range(directions.shape[0]):
        count = directions.shape[0] // normals.shape[0]
        point = ray // count
        index = ray % count
        shift_u = to_unit(wrapping_multiply_add(qd.u32(point), qd.u32(_R2_STEPS[0]), qd.u32(0)))
        shift_v = to_unit(wrapping_multiply_add(qd.u32(point), qd.u32(_R2_STEPS[1]), qd.u32(0)))
        u = (index + shift_u) / count
        v = GOLDEN_STEP * index + shift_v
        direction = sample_cosine_hemisphere(normals[point], u, v)
        directions[ray] = direction
        in_the_open[ray] = _open_radiance(sky, floor, direction)


def _open_floor(prepared: PreparedFrame, light: Lighting) -> Vec:
    radiance = floor_radiance(prepared.floor, light)
    return _NO_FLOOR if radiance is None else tuple(radiance.tolist())


def open_ambient(prepared: PreparedFrame, light: Lighting, normals: Tensor) -> Tensor:
    """Return the irradiance in the open, on surfaces with (N, 3) `normals`."""
    index = np.arange(_OPEN_DIRECTIONS)  # along a Fibonacci spiral
    height = 1 - (2 * index + 1) / _OPEN_DIRECTIONS
    angle = 2 * math.pi * GOLDEN_STEP * index
    ring = np.sqrt(1 - height * height)
    directions = prepared.tensor(np.stack([ring * np.cos(angle), height, ring * np.sin(angle)], 1))

    radiances = torch.empty_like(directions)
    _look_up(prepared.sky.coarse_ambient, _open_floor(prepared, light), directions, radiances)
    irradiance = torch.empty_like(normals)
    _integrate(directions, radiances, normals, irradiance)
    return irradiance


def ambient_change(
    gatherer: Gatherer, light: Lighting, points: Tensor, normals: Tensor, rays: int
) -> Tensor:
    """Return what the liquid, the solids and their shadows add to `open_ambient` at N points."""
    prepared = gatherer.prepared
    sky = prepared.sky.coarse_ambient
    directions, in_the_open = points.new_empty((2, len(points) * rays, 3))
    _make_rays(sky, _open_floor(prepared, light), normals, directions, in_the_open)

    origins = points.add(normals, alpha=RAY_LIFT)
    origins[:, 1].clamp_min_(prepared.geometry.floor_height)
    media = points.new_full((len(points),), AIR, dtype=torch.int32)
    radiances = gatherer.radiance(gatherer.traceable, light, sky, origins, media, directions)
    return radiances.sub_(in_the_open).view(-1, rays, 3).mean(1).mul_(math.pi)
