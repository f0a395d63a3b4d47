"""What is done to a mesh before it is exported: dropping droplets, cropping and decimation."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.tensors import dot, unit
from volfluid.core.mesh import Mesh, face_areas, per_corner
from volfluid.scene.tables.files import MeshExportTable

_FACES_AT_ONCE = 1 << 20  # bounds the memory for their corners
_CPU = torch.device("cpu")


def cone_volumes(mesh: Mesh) -> Tensor:
    """Return the signed volume of each face's cone to one apex. They sum to what the mesh encloses.

    The apex is one of the vertices, so that a mesh far from the origin loses no precision.
    """
    middle = len(mesh.vertices) // 2
    from_apex = mesh.vertices - mesh.vertices[middle : middle + 1]
    volumes = []
    for faces in mesh.faces.split(_FACES_AT_ONCE):
        a, b, c = per_corner(from_apex, faces).unbind(1)
        volumes.append(dot(a, torch.linalg.cross(b, c)) / 6)
    return torch.cat(volumes)


def connected_pieces(mesh: Mesh) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Return the connected piece that each vertex belongs to, and each piece's signed volume."""
    from scipy import sparse

    faces = mesh.faces.numpy()
    vertex_count = len(mesh.vertices)
    # Two sides of each triangle are enough to connect its three vertices.
    starts = faces[:, :2].ravel()
    ends = faces[:, 1:].ravel()
    graph = sparse.coo_array(
        (np.ones(len(starts), bool), (starts, ends)), (vertex_count, vertex_count)
    )
    piece_count, pieces = sparse.csgraph.connected_components(graph, directed=False)
    return pieces, np.bincount(pieces[faces[:, 0]], cone_volumes(mesh).numpy(), piece_count)


def _without_droplets(mesh: Mesh, diameter: float) -> Mesh:
    """Drop each piece, be it a droplet or a bubble, that is smaller than a ball of `diameter`."""
    pieces, volumes = connected_pieces(mesh)
    is_kept = torch.from_numpy(np.abs(volumes)[pieces] >= math.pi / 6 * diameter**3)
    new_index = is_kept.cumsum(0).int() - 1
    faces = mesh.faces[is_kept[mesh.faces[:, 0]]]
    return Mesh(mesh.vertices[is_kept], new_index[faces], mesh.normals[is_kept])


def _cropped_and_decimated(mesh: Mesh, settings: MeshExportTable, spacing: float) -> Mesh:
    """Crop and decimate with Manifold, which keeps the mesh closed. The normals are made anew."""
    import manifold3d

    middle = mesh.vertices.median(0).values.numpy()
    arrays: Any = mesh.vertices.numpy() - middle, mesh.faces.numpy().astype(np.uint64)
    solid = manifold3d.Manifold(manifold3d.Mesh64(*arrays))
    if settings.crop:
        size = np.subtract(settings.crop.max, settings.crop.min).tolist()
        corner = (settings.crop.min - middle).tolist()
        solid ^= manifold3d.Manifold.cube(size).translate(corner)  # their intersection
    if settings.decimate:
        solid = solid.simplify(settings.decimate * spacing)

    result = solid.to_mesh64()
    vertices = torch.from_numpy(np.array(result.vert_properties)[:, :3].reshape(-1, 3) + middle)
    faces = torch.from_numpy(np.array(result.tri_verts, np.int32).reshape(-1, 3))
    area_vectors = face_areas(per_corner(vertices, faces)) / spacing**2
    normals = torch.zeros_like(vertices)
    normals.index_add_(0, faces.view(-1), area_vectors.repeat_interleave(3, 0))
    return Mesh(vertices, faces, unit(normals).float())


def finish_mesh(mesh: Mesh, settings: MeshExportTable, spacing: float) -> Mesh:
    """Apply `[mesh]`'s `min_droplet`, `crop` and `decimate`. All lengths are in the files' unit."""
    if settings.min_droplet and len(mesh.faces):
        mesh = _without_droplets(mesh.to(_CPU), settings.min_droplet)
    if (settings.crop or settings.decimate) and len(mesh.faces):
        mesh = _cropped_and_decimated(mesh.to(_CPU), settings, spacing)
    return mesh
