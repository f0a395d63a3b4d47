"""A triangle mesh as tensors, and its triangles in a BVH."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bvh import build_bvh
from volfluid.core.color.tone_mapping import srgb_bytes
from volfluid.core.maths.inline import FAR, lesser, load_vec
from volfluid.core.maths.tensors import R2_STEPS, length, unit
from volfluid.core.pytorch.transfer import to_host
from volfluid.core.runtime import Floats, Vec, Vec2, func, qd, vec2

if TYPE_CHECKING:
    import trimesh

TRIANGLE = 9  # floats: three corners
_CREASE = math.radians(40)  # an edge between faces at a greater angle stays sharp
_EDGE_MARGIN = 3e-4  # in barycentric coordinates, so that no ray slips between two triangles


@dataclass(frozen=True)
class Mesh:
    """An indexed triangle mesh with vertex normals, as tensors."""

    vertices: Tensor  # (V, 3) float64, metres
    faces: Tensor  # (F, 3) int32, anticlockwise from outside
    normals: Tensor  # (V, 3) float32, unit, outward
    colors: Tensor | None = None  # (V, 3) linear RGB on the CPU, of a liquid that mixes

    @classmethod
    def from_trimesh(cls, mesh: "trimesh.Trimesh") -> "Mesh":
        return cls(
            torch.tensor(np.asarray(mesh.vertices), dtype=torch.float64).reshape(-1, 3),
            torch.tensor(np.asarray(mesh.faces), dtype=torch.int32).reshape(-1, 3),
            torch.tensor(np.asarray(mesh.vertex_normals), dtype=torch.float32).reshape(-1, 3),
        )

    def to_trimesh(self) -> "trimesh.Trimesh":
        """Return a copy on the host, with its vertices unmerged and its colours as sRGB bytes."""
        import trimesh

        if len(self.faces) == 0:
            return trimesh.Trimesh(np.zeros((0, 3)), np.zeros((0, 3), int), process=False)

        vertices, faces, normals = to_host(self.vertices, self.faces, self.normals)
        colors = None if self.colors is None else srgb_bytes(self.colors)
        return trimesh.Trimesh(
            vertices, faces, vertex_normals=normals, vertex_colors=colors, process=False
        )

    def to(self, device: torch.device) -> "Mesh":
        return Mesh(self.vertices.to(device), self.faces.to(device), self.normals.to(device))


def per_corner(values: Tensor, faces: Tensor) -> Tensor:
    """Return the (V, 3) `values` of the vertices at each face's corners, as (F, 3, 3)."""
    return values.index_select(0, faces.reshape(-1)).view(-1, 3, 3)


def face_areas(corners: Tensor) -> Tensor:
    """Return twice the area of (F, 3, 3) triangles, as (F, 3) vectors along their normals."""
    a, b, c = corners.unbind(1)
    return torch.cross(b - a, c - a, 1)


def face_normals(corners: Tensor) -> Tensor:
    """Return the (F, 3) unit normals of (F, 3, 3) triangles."""
    return unit(face_areas(corners))


def points_on(corners: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Spread points evenly over (F, 3, 3) float64 triangles. Return them and their faces."""
    index = torch.arange(count).double()
    running_area = length(face_areas(corners)).cumsum(0)
    faces = torch.searchsorted(running_area, (index + 0.5) / count * running_area[-1])

    a, b, c = corners[faces].unbind(1)
    u = index[:, None] * R2_STEPS[0] % 1
    v = index[:, None] * R2_STEPS[1] % 1
    return a.lerp(b.lerp(c, v), u.sqrt()), faces


def corner_normals(mesh: "trimesh.Trimesh") -> Tensor:
    """Return (F, 3, 3) shading normals, which are smooth up to a crease and step across it.

    The corners at a vertex form a fan where gentle edges join their faces, and share its normal.
    That is weighted by area as well as angle, so that a narrow bevel does not bend the flat face
    beside it.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    faces = np.asarray(mesh.faces)
    is_gentle = mesh.face_adjacency_angles < _CREASE
    face_pairs = mesh.face_adjacency[is_gentle, :, None]
    edge_ends = mesh.face_adjacency_edges[is_gentle]

    # (edges, 2 faces, 2 ends): the corner that each face of an edge has at each end of it.
    corners = 3 * face_pairs + (faces[face_pairs] == edge_ends[:, None, :, None]).argmax(3)
    one_side = corners[:, 0].ravel()
    other_side = corners[:, 1].ravel()
    joins = coo_array((np.ones(len(one_side)), (one_side, other_side)), (faces.size, faces.size))
    fan_count, fan_of_corner = connected_components(joins, directed=False)

    weights = mesh.face_angles * mesh.area_faces[:, None]
    weighted = (weights[..., None] * mesh.face_normals[:, None]).reshape(-1, 3)
    sums = np.stack([np.bincount(fan_of_corner, axis, fan_count) for axis in weighted.T], 1)
    normals = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-300)
    return torch.from_numpy(normals[fan_of_corner]).float().view(-1, 3, 3)


def triangle_tree(corners: Tensor) -> Tensor:
    """Return the BVH over (F, 3, 3) float32 triangles."""
    a, b, c = corners.unbind(1)
    return build_bvh(a.minimum(b).minimum(c), a.maximum(b).maximum(c))


@func
def load_triangle(corners: Floats, triangle: int) -> tuple[Vec, Vec, Vec]:
    """Read a triangle's three corners, or any other three vectors that are stored as those are."""
    first = triangle * TRIANGLE
    return load_vec(corners, first), load_vec(corners, first + 3), load_vec(corners, first + 6)


@func
def ray_triangle(
    corners: Floats,
    _: Floats,
    triangle: int,
    origin: Vec,
    direction: Vec,
    limit: float,
    side: float,
) -> float:
    """Return the distance along a ray to a triangle, or FAR, by Möller and Trumbore's method.

    It is a test for `traverse`. The ray hits fronts if `side` is positive, backs if it is negative,
    and both if it is 0.
    """
    a, b, c = load_triangle(corners, triangle)
    p = direction.cross(c - a)
    determinant = (b - a).dot(p)

    distance = FAR
    if determinant * side >= 0.0 and qd.abs(determinant) > 1e-20:
        q = (origin - a).cross(b - a)
        u = (origin - a).dot(p) / determinant
        v = direction.dot(q) / determinant
        t = (c - a).dot(q) / determinant
        if lesser(lesser(u, v), 1.0 - u - v) >= -_EDGE_MARGIN and t > 0.0:
            distance = t
    return distance


@func
def triangle_normal(corners: Floats, triangle: int) -> Vec:
    """Return the unit normal of a triangle's plane, on its front."""
    a, b, c = load_triangle(corners, triangle)
    return (b - a).cross(c - a).normalized(1e-30)


@func
def barycentric(corners: Floats, triangle: int, point: Vec) -> Vec2:
    """Return the weights of the second and the third corner at a `point` on a triangle."""
    a, b, c = load_triangle(corners, triangle)
    area = (b - a).cross(c - a)
    scale = 1.0 / qd.max(area.norm_sqr(), 1e-30)
    u = qd.math.clamp((point - a).cross(c - a).dot(area) * scale, 0.0, 1.0)
    v = qd.math.clamp((b - a).cross(point - a).dot(area) * scale, 0.0, 1.0 - u)
    return vec2(u, v)


@func
def blend_corners(values: Floats, triangle: int, weights: Vec2) -> Vec:
    """Interpolate the `values` at a triangle's corners, by `barycentric` weights."""
    a, b, c = load_triangle(values, triangle)
    return a + weights.x * (b - a) + weights.y * (c - a)


@func
def smooth_normal(corners: Floats, normals: Floats, triangle: int, point: Vec) -> Vec:
    """Return the unit shading normal at a `point` on a triangle."""
    weights = barycentric(corners, triangle, point)
    return blend_corners(normals, triangle, weights).normalized(1e-20)
