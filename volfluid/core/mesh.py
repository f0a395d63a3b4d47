"""A triangle mesh as tensors, and its triangles in a BVH."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bvh import build_bvh
from volfluid.core.display import srgb_bytes
from volfluid.core.maths.inline import FAR, lesser, load_vec
from volfluid.core.maths.tensors import R2_STEPS, length, unit
from volfluid.core.runtime import Floats, Vec, func, qd
from volfluid.core.transfer import to_host

if TYPE_CHECKING:
    import trimesh

TRIANGLE = 9  # floats: three corners
_CREASE = math.radians(40)  # an edge between faces at a greater angle stays sharp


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
    """Return the (F, 3, 3) values at each face's corners."""
    return values.index_select(0, faces.reshape(-1)).view(-1, 3, 3)


def face_areas(corners: Tensor) -> Tensor:
    """Return twice the area of (F, 3, 3) triangles, as vectors along their normals."""
    a, b, c = corners.unbind(1)
    return torch.cross(b - a, c - a, 1)


def face_normals(corners: Tensor) -> Tensor:
    return unit(face_areas(corners))


def points_on(corners: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Spread points evenly over (F, 3, 3) float64 triangles. Return them and their faces."""
    running, index = length(face_areas(corners)).cumsum(0), torch.arange(count).double()
    faces = torch.searchsorted(running, (index + 0.5) / count * running[-1])
    (a, b, c), (u, v) = corners[faces].unbind(1), (index[:, None] * step % 1 for step in R2_STEPS)
    return a.lerp(b.lerp(c, v), u.sqrt()), faces


def corner_normals(mesh: "trimesh.Trimesh") -> Tensor:
    """Return (F, 3, 3) normals to shade with, which are smooth up to a crease and step across it.

    The corners at a vertex share a normal where gentle edges join their faces. It is weighted by
    area as well as angle, so that a narrow bevel does not bend the flat face beside it.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    faces, gentle = np.asarray(mesh.faces), mesh.face_adjacency_angles < _CREASE
    pairs, ends = mesh.face_adjacency[gentle, :, None], mesh.face_adjacency_edges[gentle]
    corners = 3 * pairs + (faces[pairs] == ends[:, None, :, None]).argmax(3)
    joined = corners[:, 0].ravel(), corners[:, 1].ravel()
    graph = coo_array((np.ones(len(joined[0])), joined), shape=(faces.size, faces.size))
    count, fan = connected_components(graph, directed=False)
    weights = mesh.face_angles * mesh.area_faces[:, None]
    parts = (weights[..., None] * mesh.face_normals[:, None]).reshape(-1, 3)
    sums = np.stack([np.bincount(fan, part, count) for part in parts.T], 1)
    normals = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-300)
    return torch.from_numpy(normals[fan]).float().view(-1, 3, 3)


def triangle_tree(corners: Tensor) -> Tensor:
    """Return the BVH over (F, 3, 3) float32 triangles."""
    a, b, c = corners.unbind(1)
    return build_bvh(a.minimum(b).minimum(c), a.maximum(b).maximum(c))


@func
def load_triangle(corners: Floats, item: int) -> tuple[Vec, Vec, Vec]:
    at = item * TRIANGLE
    return load_vec(corners, at), load_vec(corners, at + 3), load_vec(corners, at + 6)


@func
def ray_triangle(
    corners: Floats, _: Floats, item: int, origin: Vec, direction: Vec, limit: float, side: float
) -> float:
    """A test for `traverse`: hit fronts if `side` is positive, backs if negative, both if 0.

    It is Möller and Trumbore's test, with edges widened a little so that no ray slips between.
    """
    a, b, c = load_triangle(corners, item)
    across = direction.cross(c - a)
    determinant = (b - a).dot(across)
    distance = FAR
    if determinant * side >= 0.0 and qd.abs(determinant) > 1e-20:
        turned = (origin - a).cross(b - a)
        u, v = (origin - a).dot(across) / determinant, direction.dot(turned) / determinant
        t = (c - a).dot(turned) / determinant
        if lesser(lesser(u, v), 1.0 - u - v) >= -3e-4 and t > 0.0:
            distance = t
    return distance


@func
def interpolate(corners: Floats, item: int, values: Floats, entry: int, point: Vec) -> Vec:
    """Blend the three vectors of an `entry` in `values`, at a `point` on triangle `item`."""
    a, b, c = load_triangle(corners, item)
    na, nb, nc = load_triangle(values, entry)
    face = (b - a).cross(c - a)
    scale = 1.0 / qd.max(face.norm_sqr(), 1e-30)
    u = qd.math.clamp((point - a).cross(c - a).dot(face) * scale, 0.0, 1.0)
    v = qd.math.clamp((b - a).cross(point - a).dot(face) * scale, 0.0, 1.0 - u)
    return na + u * (nb - na) + v * (nc - na)


@func
def smooth_normal(corners: Floats, normals: Floats, item: int, point: Vec) -> Vec:
    return interpolate(corners, item, normals, item, point).normalized(1e-20)
