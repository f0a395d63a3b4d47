"""Signed distances of a mesh on a grid, and which points a mesh encloses."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bvh import traverse
from volfluid.core.errors import log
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
from volfluid.core.statistics.bounds import enclosing
from volfluid.scene.memo import memoized_on_argument
from volfluid.solids.meshes.parts import Parts
from volfluid.solids.transforms import Array

if TYPE_CHECKING:
    import trimesh

BAND = 3.0  # spacings from the surface, beyond which the distance is only known to be larger
# A mesh is thickened by this many spacings. With the solver's own clearance, that keeps particles
# out of the cells which a thin wall crosses, where the grid cannot tell its two sides apart.
SKIN = 0.15
BACKING = 2.0  # spacings of wall around a container, which the splat's blur does not reach through
FLAT_GRADIENT = 1e-6  # is added to a gradient's length, so that the normal is zero where it is flat

_CELL = 1 / 3  # spacings between a grid's nodes, unless that would give more than `_MOST_NODES`
_MOST_NODES = 24_000_000  # 96 MB
_SKIN_PER_CELL = 1.2  # a coarser grid's skin grows by this times its cell's growth
_ON_SURFACE = 0.51  # cells: just over half, so that no two farther neighbours straddle a surface
_BULKY = 0.6  # spacings of mean thickness, above which a free solid does without its skin


@dataclass(frozen=True)
class DistanceGrid:
    """Distances in spacings, at the nodes `corner + cell * (i, j, k)` of the mesh's own frame."""

    values: Tensor  # (X, Y, Z) float32
    corner: tuple[float, float, float]
    cell: float
    skin: float  # by which the mesh was thickened
    growth: Tensor | None = None  # like `values`: how fast a surface that deforms moves outward
    speed: float = 0.0  # the highest of those speeds, in spacings a second

    @property
    def bounds(self) -> Array:
        """The (2, 3) bounds of what it was sampled around, to within a cell."""
        far_corner = self.corner + self.cell * (np.array(self.values.shape) - 1)
        return np.stack([np.add(self.corner, BAND), far_corner - BAND])


@func
def _distance_to_edge(start: Vec, end: Vec, point: Vec) -> float:
    edge = end - start
    along = qd.math.clamp((point - start).dot(edge) / (edge.norm_sqr() + 1e-30), 0, 1)
    return float((point - start - along * edge).norm())


@func
def _distance_to_triangle(
    corners: Floats, _: Floats, item: int, point: Vec, _way: Vec, _limit: float, _option: float
) -> float:
    """Return a point's distance to a triangle, as a leaf test of the BVH."""
    a, b, c = load_triangle(corners, item)
    normal = (b - a).cross(c - a)
    distance = qd.min(
        _distance_to_edge(a, b, point),
        _distance_to_edge(b, c, point),
        _distance_to_edge(c, a, point),
    )
    inside_edges = vec(
        (b - a).cross(point - a).dot(normal),
        (c - b).cross(point - b).dot(normal),
        (a - c).cross(point - c).dot(normal),
    )
    if inside_edges.min() > 0.0:  # the point lies over the face
        distance = qd.abs((point - a).dot(normal)) / normal.norm()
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
            _distance_to_triangle,
            False,
        )


@func
def _half_solid_angle(a: Vec, b: Vec, c: Vec) -> float:
    """Return half the signed solid angle of a triangle at the origin (Van Oosterom, Strackee)."""
    length_a = a.norm()
    length_b = b.norm()
    length_c = c.norm()
    product = length_a * length_b * length_c
    denominator = product + a.dot(b) * length_c + b.dot(c) * length_a + c.dot(a) * length_b
    return float(qd.atan2(a.dot(b.cross(c)), denominator))


@kernel
def _winding(corners: Floats, points: Vectors, out: Floats) -> None:
    """Find each point's generalised winding number: the triangles' total solid angle over 4π.

    It is 1 inside a closed mesh and 0 outside.
    """
    schedule(Cost.HEAVY)
    for i in range(out.shape[0]):
        total = 0.0
        for item in range(corners.shape[0] // TRIANGLE):
            a, b, c = load_triangle(corners, item)
            total += _half_solid_angle(a - points[i], b - points[i], c - points[i])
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
    labels, first_nodes = np.unique(regions, return_index=True)
    inside = torch.zeros(labels[-1] + 1, dtype=torch.bool)
    inside[labels] = encloses(mesh, spacing, points[torch.from_numpy(first_nodes)])
    inside[0] = False  # the label of the nodes that are near the surface
    return inside[torch.from_numpy(regions).view(-1).long()], distances


def filled(parts: Parts, spacing: float, points: Tensor, counts: list[int] | None) -> Tensor:
    """Tell which `points` lie in a closed part, or are enclosed by open parts but for their holes.

    The points are in spacings. If they are a lattice with one node in each spacing, giving its
    `counts` along the axes makes it quicker.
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


@memoized_on_argument
def distance_grid(parts: Parts, spacing: float, is_free: bool) -> DistanceGrid:
    """Sample the distance around a mesh.

    One that is free and bulky gets no skin, which would displace liquid and make it float high.
    """
    meshes = (mesh for mesh in (parts.closed, parts.shells) if mesh is not None)
    grid = sample_distances(parts, spacing, enclosing([mesh.bounds for mesh in meshes]))
    body = parts.body
    is_bulky = body is not None and 2 * body.volume > _BULKY * spacing * body.area
    if is_free and is_bulky and parts.shells is None:  # a shell needs its skin
        return replace(grid, values=grid.values + grid.skin, skin=0.0)
    return grid


def _nodes(counts: list[int], cell: float, corner: tuple[float, ...]) -> Tensor:
    """Return the (N, 3) positions of a grid's nodes."""
    return lattice(counts).float() * cell + floats(torch.tensor(corner, dtype=torch.float64))


@memoized_on_argument
def backed_grid(parts: Parts, spacing: float) -> DistanceGrid:
    """As `distance_grid`, with a container's walls made `BACKING` thick on their outside."""
    grid = distance_grid(parts, spacing, False)
    if parts.vessels is None:
        return grid

    counts = list(grid.values.shape)
    points = _nodes(counts, grid.cell, grid.corner)
    inside, distances = lattice_inside(parts.vessels, spacing, points, counts, grid.cell)
    is_outside = ~inside & (distances > _ON_SURFACE * grid.cell)
    to_layer = (distances - BACKING).maximum(-distances)  # negative up to `BACKING` outside
    backing = torch.where(is_outside, to_layer, distances)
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

    skin = SKIN + _SKIN_PER_CELL * (cell - _CELL)
    return DistanceGrid(values.view(counts) - skin, (low[0], low[1], low[2]), cell, skin)
