"""Signed distances of a mesh on a grid, and which points a mesh encloses."""

import functools
import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bvh import traverse
from volfluid.core.errors import log
from volfluid.core.maths.bounds import enclosing
from volfluid.core.maths.tensors import lattice
from volfluid.core.mesh import TRIANGLE, load_triangle, triangle_tree
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Vec,
    Vectors,
    floats,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.solids.parts import Parts
from volfluid.solids.shapes import Array

if TYPE_CHECKING:
    import trimesh

BAND = 3.0  # spacings from the surface, beyond which the distance is only known to be larger
# A mesh is thickened by this many spacings. With the solver's own clearance, that keeps particles
# out of the cells which a thin wall crosses, where the grid cannot tell its two sides apart.
SKIN = 0.15
_CELL, _ON_SURFACE = 1 / 3, 0.51
_BULKY = 0.6  # spacings of mean thickness
_MOST_NODES = 24_000_000
BACKING = 2.0  # spacings of wall around a container, which the splat's blur does not reach through


@dataclass(frozen=True)
class DistanceGrid:
    """Distances in spacings, at the nodes `corner + cell * (i, j, k)` of the mesh's own frame."""

    values: Tensor  # (X, Y, Z) float32
    corner: tuple[float, float, float]
    cell: float
    skin: float  # by which the mesh was thickened
    growth: Tensor | None = None  # like `values`: how fast a surface that deforms moves outward
    speed: float = 0.0  # the most of that


@func
def _to_edge(start: Vec, end: Vec, point: Vec) -> float:
    along = qd.math.clamp(
        (point - start).dot(end - start) / ((end - start).norm_sqr() + 1e-30), 0, 1
    )
    return float((point - start - along * (end - start)).norm())


@func
def _to_triangle(
    corners: Floats, _: Floats, item: int, point: Vec, _way: Vec, _limit: float, _option: float
) -> float:
    a, b, c = load_triangle(corners, item)
    face = (b - a).cross(c - a)
    distance = qd.min(_to_edge(a, b, point), _to_edge(b, c, point), _to_edge(c, a, point))
    sides = vec(
        (b - a).cross(point - a).dot(face),
        (c - b).cross(point - b).dot(face),
        (a - c).cross(point - c).dot(face),
    )
    if sides.min() > 0.0:
        distance = qd.abs((point - a).dot(face)) / face.norm()
    return float(distance)


@kernel
def _distances(
    nodes: Floats, corners: Floats, points: Vectors, limit: float, out: Floats, nearest: Ints
) -> None:
    """Find the distance of (N, 3) points from a mesh, up to `limit`, and the `nearest` triangle."""
    schedule(Cost.HEAVY)
    for i in range(out.shape[0]):
        out[i], nearest[i], _ = traverse(
            nodes,
            nodes.shape[0],
            corners,
            corners,
            points[i],
            vec(1.0),
            limit,
            0.0,
            _to_triangle,
            False,
        )


@kernel
def _winding(corners: Floats, points: Vectors, out: Floats) -> None:
    """Find each point's generalised winding number: the triangles' total solid angle over 4π.

    It is 1 inside a closed mesh and 0 outside.
    """
    schedule(Cost.HEAVY)
    for i in range(out.shape[0]):
        total = 0.0
        for item in range(corners.shape[0] // TRIANGLE):  # Van Oosterom and Strackee's solid angle
            a, b, c = load_triangle(corners, item)
            a, b, c = a - points[i], b - points[i], c - points[i]
            la, lb, lc = a.norm(), b.norm(), c.norm()
            below = la * lb * lc + a.dot(b) * lc + b.dot(c) * la + c.dot(a) * lb
            total += qd.atan2(a.dot(b.cross(c)), below)
        out[i] = total / (2 * math.pi)


def _corners(mesh: "trimesh.Trimesh", spacing: float) -> Tensor:
    return floats(torch.tensor(np.asarray(mesh.triangles) / spacing))


def encloses(mesh: "trimesh.Trimesh", spacing: float, points: Tensor) -> Tensor:
    """Tell which `points`, in spacings, the mesh winds around. It may have holes."""
    winding = torch.empty(len(points))
    if len(points):
        _winding(_corners(mesh, spacing).view(-1), floats(points), winding)
    return winding.abs() > 0.5


def lattice_inside(
    mesh: "trimesh.Trimesh", spacing: float, points: Tensor, counts: list[int], cell: float
) -> tuple[Tensor, Tensor]:
    """Tell which nodes of a lattice a closed mesh encloses, and return their distances from it.

    No two neighbouring nodes over half a cell from the surface lie on opposite sides of it, so one
    node tells the side of its whole region. Nodes that are nearer count as outside.
    """
    from scipy import ndimage

    distances = mesh_distances(mesh, spacing, points)
    regions, _ = ndimage.label((distances > _ON_SURFACE * cell).view(counts).numpy())
    labels, samples = np.unique(regions, return_index=True)
    inside = torch.zeros(labels[-1] + 1, dtype=torch.bool)
    inside[labels] = encloses(mesh, spacing, points[torch.from_numpy(samples)])
    inside[0] = False
    return inside[torch.from_numpy(regions).view(-1).long()], distances


def filled(parts: Parts, spacing: float, points: Tensor, counts: list[int] | None) -> Tensor:
    """Tell which `points` lie in a closed part, or are enclosed by open parts but for their holes.

    It is quicker for a lattice with a node in every spacing, whose `counts` are given.
    """
    inside = torch.zeros(len(points), dtype=torch.bool)
    if parts.closed is not None:
        unsure = torch.ones_like(inside)
        if counts and len(points):
            inside, distances = lattice_inside(parts.closed, spacing, points, counts, 1.0)
            unsure = distances <= _ON_SURFACE
        inside[unsure] = encloses(parts.closed, spacing, points[unsure])
    if parts.shells is not None:
        inside |= encloses(parts.shells, spacing, points)
    return inside


def mesh_distances(mesh: "trimesh.Trimesh", spacing: float, points: Tensor) -> Tensor:
    """Return the distance of `points` from a mesh's surface, in spacings and up to `BAND`."""
    return surface_distances(_corners(mesh, spacing), points, BAND)[0]


def surface_distances(corners: Tensor, points: Tensor, limit: float) -> tuple[Tensor, Tensor]:
    """Return each point's distance to (F, 3, 3) triangles, up to `limit`, and the nearest one."""
    distances = corners.new_empty(len(points))
    nearest = torch.empty_like(distances, dtype=torch.int32)
    _distances(triangle_tree(corners), corners.view(-1), floats(points), limit, distances, nearest)
    return distances, nearest


@functools.lru_cache(maxsize=16)
def distance_grid(parts: Parts, spacing: float, is_free: bool = False) -> DistanceGrid:
    """Sample the distance around a mesh. If it is free and bulky, it displaces only its volume."""
    meshes = (mesh for mesh in (parts.closed, parts.shells) if mesh is not None)
    grid = sample_distances(parts, spacing, enclosing([mesh.bounds for mesh in meshes]))
    body = parts.body
    is_bulky = body is not None and 2 * body.volume > _BULKY * spacing * body.area
    if is_free and is_bulky and parts.shells is None:  # a shell needs its skin
        return replace(grid, values=grid.values + grid.skin, skin=0.0)
    return grid


def _nodes(counts: list[int], cell: float, corner: tuple[float, ...]) -> Tensor:
    return lattice(counts).float() * cell + floats(torch.tensor(corner, dtype=torch.float64))


@functools.lru_cache(maxsize=4)
def backed_grid(parts: Parts, spacing: float) -> DistanceGrid:
    """As `distance_grid`, with a container's walls made `BACKING` thick on their outside."""
    assert parts.vessels is not None
    grid = distance_grid(parts, spacing, False)
    counts = list(grid.values.shape)
    points = _nodes(counts, grid.cell, grid.corner)
    inside, distances = lattice_inside(parts.vessels, spacing, points, counts, grid.cell)
    is_outside = ~inside & (distances > _ON_SURFACE * grid.cell)
    backing = torch.where(is_outside, (distances - BACKING).maximum(-distances), distances)
    return replace(grid, values=grid.values.minimum(backing.view(counts) - grid.skin))


def sample_distances(parts: Parts, spacing: float, bounds: Array) -> DistanceGrid:
    """Sample the distance in and around `bounds`. It is negative only within closed parts."""
    low, high = bounds / spacing + [[-BAND], [BAND]]
    cell = max(_CELL, float(np.cbrt(np.prod(high - low) / _MOST_NODES)))
    if cell > _CELL:
        log.warning(
            f"a mesh solid spans {max(high - low):.0f} spacings, so it is sampled every {cell:.2f} "
            "spacings and thickened to match; split it into smaller meshes for a closer fit"
        )
    counts = [int(count) for count in np.ceil((high - low) / cell) + 1]
    points = _nodes(counts, cell, tuple(low))
    values = torch.full((len(points),), BAND)
    if parts.closed is not None:
        inside, distances = lattice_inside(parts.closed, spacing, points, counts, cell)
        values = torch.where(inside, -distances, distances)
    if parts.shells is not None:
        values = values.minimum(mesh_distances(parts.shells, spacing, points))
    skin = SKIN + 1.2 * (cell - _CELL)
    return DistanceGrid(values.view(counts) - skin, (low[0], low[1], low[2]), cell, skin)
