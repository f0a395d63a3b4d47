"""What is done to a mesh on its way out: cropping, dropping droplets and decimation."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.tensors import dot, unit
from volfluid.core.mesh import Mesh, face_areas, per_corner
from volfluid.scene.transfer import MeshExport

_CHUNK = 1 << 20


def cone_volumes(mesh: Mesh) -> Tensor:
    """Return each face's signed volume toward one point. Their sum is what the mesh encloses."""
    centred = mesh.vertices - mesh.vertices[len(mesh.vertices) // 2 :][:1]
    corners = (per_corner(centred, faces).unbind(1) for faces in mesh.faces.split(_CHUNK))
    return torch.cat([dot(a, torch.linalg.cross(b, c)) / 6 for a, b, c in corners])


def connected_pieces(mesh: Mesh) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Return the connected piece of each vertex, and the signed volume of each piece."""
    from scipy import sparse

    faces, count = mesh.faces.numpy(), len(mesh.vertices)
    ends = faces[:, :2].ravel(), faces[:, 1:].ravel()
    edges = sparse.coo_array((np.ones(len(ends[0]), bool), ends), (count, count))
    pieces, piece = sparse.csgraph.connected_components(edges, directed=False)
    return piece, np.bincount(piece[faces[:, 0]], cone_volumes(mesh).numpy(), pieces)


def _without_droplets(mesh: Mesh, diameter: float) -> Mesh:
    piece, volumes = connected_pieces(mesh)
    kept = torch.from_numpy(np.abs(volumes)[piece] >= math.pi / 6 * diameter**3)
    index = kept.cumsum(0).int() - 1
    return Mesh(mesh.vertices[kept], index[mesh.faces[kept[mesh.faces[:, 0]]]], mesh.normals[kept])


def _remade(mesh: Mesh, settings: MeshExport, spacing: float) -> Mesh:
    import manifold3d

    middle = mesh.vertices.median(0).values.numpy()
    arrays: Any = mesh.vertices.numpy() - middle, mesh.faces.numpy().astype(np.uint64)
    solid = manifold3d.Manifold(manifold3d.Mesh64(*arrays))
    if box := settings.crop:
        size, corner = np.subtract(box.max, box.min).tolist(), (box.min - middle).tolist()
        solid ^= manifold3d.Manifold.cube(size).translate(corner)
    made = (
        solid.simplify(settings.decimate * spacing).to_mesh64()
        if settings.decimate
        else solid.to_mesh64()
    )
    vertices = torch.from_numpy(np.array(made.vert_properties)[:, :3].reshape(-1, 3) + middle)
    faces = torch.from_numpy(np.array(made.tri_verts, np.int32).reshape(-1, 3))
    areas = (face_areas(per_corner(vertices, faces)) / spacing**2).repeat_interleave(3, 0)
    normals = unit(torch.zeros_like(vertices).index_add_(0, faces.view(-1), areas))
    return Mesh(vertices, faces, normals.float())


def finish_mesh(mesh: Mesh, settings: MeshExport, spacing: float) -> Mesh:
    if settings.min_droplet and len(mesh.faces):
        mesh = _without_droplets(mesh.to(torch.device("cpu")), settings.min_droplet)
    if (settings.crop or settings.decimate) and len(mesh.faces):
        mesh = _remade(mesh.to(torch.device("cpu")), settings, spacing)
    return mesh


# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.meshing.finishing

    pieces_of = volfluid.meshing.finishing.connected_pieces
else:

    def __getattr__(name):
        import importlib

        moved = {"pieces_of": ("volfluid.meshing.finishing", "connected_pieces")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
