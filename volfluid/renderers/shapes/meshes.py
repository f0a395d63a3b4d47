"""Triangle meshes with their BVHs, which any number of solids can be instances of."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.bvh import NODE, renumbered
from volfluid.core.mesh import corner_normals, face_normals, points_on, triangle_tree
from volfluid.core.pytorch.transfer import placeholder_tensor, to_device, upload
from volfluid.solids.meshes.parts import Parts
from volfluid.solids.transforms import Array

_SPARE_MESHES = 16  # that a cache keeps beside those of the last frame, as for an open shutter


class SurfacePoints(NamedTuple):
    """Points that are spread evenly over a shape, in its own frame."""

    positions: Array  # (N, 3)
    normals: Array  # (N, 3)
    gap: float  # between neighbours


class TriangleMesh:
    """A solid's mesh in its own frame, in spacings.

    Attributes:
        corners: (F, 3, 3) of its triangles.
        normals: (F, 3, 3) shading normals at those.
        nodes: its BVH.
    """

    def __init__(self, parts: Parts, spacing: float, device: torch.device) -> None:
        self.corners = upload(np.asarray(parts.surface.triangles) / spacing, device)
        self.normals = to_device(corner_normals(parts.surface), device)
        self.nodes = triangle_tree(self.corners)
        self._parts = parts
        self._spacing = spacing
        self._points: dict[int, SurfacePoints] = {}

    def surface_points(self, count: int) -> SurfacePoints:
        """Return `count` points on it. One on an open shell comes twice, with opposite normals."""
        if count not in self._points:
            self._points[count] = self._spread_points(count)
        return self._points[count]

    def _spread_points(self, count: int) -> SurfacePoints:
        """Compute `surface_points`."""
        surface = self._parts.surface
        corners = torch.tensor(np.asarray(surface.triangles))
        points, faces = points_on(corners, count)
        normals = face_normals(corners[faces])

        is_on_shell = faces >= self._parts.first_shell
        points = torch.cat([points, points[is_on_shell]])
        normals = torch.cat([normals, -normals[is_on_shell]])
        gap = float(np.sqrt(surface.area / count))
        return SurfacePoints(points.numpy() / self._spacing, normals.numpy(), gap / self._spacing)


class MeshCache:
    """Keeps the meshes of the frames that were drawn last, so that each BVH is built once."""

    def __init__(self) -> None:
        self._shapes: dict[tuple[Parts, float, torch.device], TriangleMesh] = {}  # the oldest first

    def shapes_of(
        self, meshes: Sequence[Parts], spacing: float, device: torch.device
    ) -> list[TriangleMesh]:
        """Return the shape of each of one frame's `meshes`. Equal meshes share theirs."""
        shapes = []
        for parts in meshes:
            key = parts, spacing, device
            shape = self._shapes.pop(key, None) or TriangleMesh(parts, spacing, device)
            self._shapes[key] = shape
            shapes.append(shape)

        capacity = len(set(shapes)) + _SPARE_MESHES
        for key in list(self._shapes)[:-capacity]:
            del self._shapes[key]
        return shapes


class ShapeBuffers:
    """Joins BVHs and triangles into the three flat tensors that kernels read."""

    def __init__(self, device: torch.device) -> None:
        self.triangle_count = 0
        self._device = device
        self._node_count = 0
        self._nodes: list[Tensor] = []
        self._corners: list[Tensor] = []
        self._normals: list[Tensor] = []

    def add_tree(self, nodes: Tensor, first_item: int = 0) -> int:
        """Add a BVH. Return the number of nodes up to its root, by which kernels find it."""
        self._nodes.append(renumbered(nodes, self._node_count, first_item))
        self._node_count += len(nodes) // NODE
        return self._node_count

    def add_mesh(self, nodes: Tensor, corners: Tensor, normals: Tensor) -> int:
        """Add (F, 3, 3) corners and normals, and their BVH. Return what `add_tree` does."""
        tree = self.add_tree(nodes, self.triangle_count)
        self._corners.append(corners.reshape(-1))
        self._normals.append(normals.reshape(-1))
        self.triangle_count += len(corners)
        return tree

    def joined(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the nodes, the corners and the normals."""
        return self._join(self._nodes), self._join(self._corners), self._join(self._normals)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        padding = placeholder_tensor((1,), self._device)  # a kernel cannot take an empty tensor
        return torch.cat([*pieces, padding]) if pieces else padding
