"""The points on the solids at which final gathering finds the ambient light."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.maths.tensors import GOLDEN_STEP, lattice
from volfluid.renderers.irradiance.detail import FULL_DETAIL, detail_levels
from volfluid.renderers.shapes.instances import BOX, MESH, NOT_GLASS, SPHERE, Instances
from volfluid.renderers.shapes.meshes import SurfacePoints
from volfluid.solids.transforms import Array

# At the full detail. A box has a square of FULL_DETAIL² points on each face.
_SPHERE_POINTS = 400
_MESH_POINTS = 1200


class GatherPoints(NamedTuple):
    """N points on the solids, in spacings."""

    positions: Array  # (N, 3)
    normals: Array  # (N, 3)
    solids: NDArray[np.int64]  # (N,) the index of the one that each lies on
    gaps: Array  # (N,) to its neighbours


def golden_turns(count: int) -> torch.Tensor:
    """Return `count` numbers from 0 to 1, of which any consecutive ones are evenly spread."""
    return torch.arange(count) * GOLDEN_STEP % 1


def _count_at(detail: int, full_count: int) -> int:
    return full_count * detail**2 // FULL_DETAIL**2


def _on_unit_sphere(detail: int) -> SurfacePoints:
    """Return a Fibonacci spiral."""
    count = _count_at(detail, _SPHERE_POINTS)
    downward = (torch.arange(count) + 0.5) / count
    longitude = 2 * math.pi * golden_turns(count)
    ring = 2 * (downward * (1 - downward)).sqrt()
    normals = torch.stack([ring * longitude.cos(), 1 - 2 * downward, ring * longitude.sin()], 1)
    return SurfacePoints(normals.numpy(), normals.numpy(), math.sqrt(4 * math.pi / count))


def _on_unit_box(detail: int) -> SurfacePoints:
    """Return a square grid on each face of the box whose corners are at ±1."""
    gap = 2 / detail
    face = (lattice((1, detail, detail)) + 0.5) * gap - 1
    face[:, 0] = 1
    points = torch.cat([sign * face.roll(axis, 1) for axis in range(3) for sign in (1, -1)])
    return SurfacePoints(points.numpy(), points.trunc().numpy(), gap)


def _placed(
    solids: Instances, indices: NDArray[np.int64], own: SurfacePoints, scales: Array
) -> GatherPoints:
    """Put the same points on each of K solids, stretched by their (K, 3) `scales`."""
    to_world = solids.rotation[indices].transpose(0, 2, 1)
    positions = (own.positions * scales[:, None]) @ to_world + solids.position[indices, None]
    normals = own.normals @ to_world

    count = len(own.positions)
    gaps = own.gap * scales.max(1)
    return GatherPoints(
        positions.reshape(-1, 3), normals.reshape(-1, 3), indices.repeat(count), gaps.repeat(count)
    )


def _groups(solids: Instances) -> Iterator[GatherPoints]:
    """Yield the points of all spheres or boxes of one detail at a time, and then of each mesh."""
    opaque = np.flatnonzero(solids.glass == NOT_GLASS)
    kinds = solids.kind[opaque]
    details = detail_levels(solids.radius[opaque])

    for kind, on_unit_shape in ((SPHERE, _on_unit_sphere), (BOX, _on_unit_box)):
        for detail in np.unique(details[kinds == kind]).tolist():
            indices = opaque[(kinds == kind) & (details == detail)]
            yield _placed(solids, indices, on_unit_shape(detail), solids.half[indices])

    for index, detail in zip(opaque[kinds == MESH], details[kinds == MESH], strict=True):
        own = solids.meshes[index].surface_points(_count_at(int(detail), _MESH_POINTS))
        yield _placed(solids, np.array([index]), own, np.ones((1, 3)))


def gather_points(solids: Instances) -> GatherPoints:
    """Spread points evenly over each opaque solid in turn. There must be such a solid."""
    fields = zip(*_groups(solids), strict=True)
    points = GatherPoints._make(np.concatenate(field) for field in fields)
    order = np.argsort(points.solids, kind="stable")
    return GatherPoints._make(field[order] for field in points)
