"""A mesh's own health, and its distance from another."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.host import own_torch_modes
from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import dot, fixed_mean, fixed_sum, unit
from volfluid.core.mesh import Mesh, face_normals, per_corner, points_on
from volfluid.core.particles import Particles, liquid_volume, require_particles
from volfluid.core.runtime import floats
from volfluid.formats.meshes import read_mesh
from volfluid.meshing.finishing import cone_volumes, connected_pieces
from volfluid.solids.mesh_distance import surface_distances

if TYPE_CHECKING:
    import trimesh

MeshLike: TypeAlias = "trimesh.Trimesh | Mesh | str | Path"

_SAMPLES = 100_000


@dataclass(frozen=True)
class MeshMetrics:
    """Lengths are in the meshes' own unit. What needs a missing argument is None."""

    triangles: int
    watertight: bool  # each edge has two faces, which run along it in opposite ways
    volume: float
    volume_ratio: float | None = None  # over the particles' count x spacing³, or the reference's
    chamfer: float | None = None  # the mean distance to the other surface, averaged over both ways
    hausdorff: float | None = None  # the largest such distance
    normal_error: float | None = None  # the mean angle to the nearest face there, in degrees


def _as_mesh(source: MeshLike, *, rewind: bool = True) -> Mesh:
    if isinstance(source, str | Path):
        source = read_mesh(Path(source), allow_empty=True, rewind=rewind)
    if not hasattr(source, "faces"):
        raise InputError(f"expected a trimesh.Trimesh or a mesh file, got {type(source).__name__}")
    return (source if isinstance(source, Mesh) else Mesh.from_trimesh(source)).to(
        torch.device("cpu")
    )


def _is_watertight(mesh: Mesh) -> bool:
    tail = mesh.faces.numpy().astype(np.int64)
    head = np.roll(tail, -1, 1)
    forward, backward = np.sort((tail << 32 | head).ravel()), np.sort((head << 32 | tail).ravel())
    return bool(np.array_equal(forward, backward) and np.diff(forward).all())


def _winding_number(corners: Tensor, point: Tensor) -> float:
    """Return how often closed triangles wind around a point (Van Oosterom and Strackee, 1983)."""
    a, b, c = (unit(corner - point) for corner in corners.unbind(1))
    angles = torch.atan2(dot(a, torch.linalg.cross(b, c)), 1 + dot(a, b) + dot(b, c) + dot(c, a))
    return float(angles.sum()) / (2 * math.pi)


@own_torch_modes()
def is_inside_out(source: MeshLike) -> bool:
    """Tell whether a piece of a closed mesh faces inward, and is no bubble within the others."""
    mesh = _as_mesh(source, rewind=False)
    if len(mesh.faces) == 0 or not _is_watertight(mesh):
        return False
    (piece, volumes), corners = connected_pieces(mesh), per_corner(mesh.vertices, mesh.faces)
    of_face = torch.from_numpy(piece[mesh.faces[:, 0].numpy()])
    inward = np.flatnonzero(volumes < -1e-12 * np.abs(volumes).max())
    return any(
        _winding_number(corners[of_face != k], corners[of_face == k][0].mean(0)) < 0.5
        for k in inward.tolist()
    )


def _scaled_corners(mesh: Mesh, reference: Mesh) -> tuple[list[Tensor], float]:
    """Return the triangles of both about the reference's middle, in units of its size, and that."""
    middle, size = reference.vertices.mean(0), float(reference.vertices.std(0).max())
    return [per_corner((m.vertices - middle) / size, m.faces) for m in (mesh, reference)], size


def _one_way(corners: Tensor, other: Tensor) -> tuple[float, float, float]:
    """Return the mean and the largest distance to `other`, and the mean angle, by area."""
    points, faces = points_on(corners, _SAMPLES)
    distance, nearest = surface_distances(
        floats(other), torch.cat([points, corners.view(-1, 3)]), FAR
    )
    ours, theirs = face_normals(corners[faces]), face_normals(other[nearest[:_SAMPLES]])
    angles = dot(ours, theirs).clamp(-1, 1).acos().rad2deg()
    return float(distance[:_SAMPLES].mean()), float(distance.max()), float(angles.mean())


def _normals_at(mesh: Mesh, corners: Tensor, faces: Tensor, points: Tensor) -> Tensor:
    """Return the shading normals at points that lie on, or beside, some `faces` of a mesh."""
    offsets = corners[faces] - points[:, None]
    opposite = torch.linalg.cross(offsets.roll(-1, 1), offsets.roll(-2, 1))
    weights = (opposite * face_normals(corners[faces])[:, None]).sum(2).clamp_min(1e-30)
    weights /= weights.sum(1, keepdim=True)
    return unit((weights[..., None] * per_corner(mesh.normals, mesh.faces[faces])).sum(1))


def surface_errors(mesh: Mesh, reference: Mesh) -> tuple[float, float]:
    """Return the mean distance, and the mean angle in degrees between the normals that are drawn.

    Both are averaged over the two ways. It takes fewer samples than `mesh_metrics`, and no facets
    count as error.
    """
    pair = _as_mesh(mesh), _as_mesh(reference)
    corners, size = _scaled_corners(*pair)
    distances = angles = 0.0
    for own, other in ((0, 1), (1, 0)):
        points, faces = points_on(corners[own], _SAMPLES // 10)
        distance, nearest = surface_distances(floats(corners[other]), points, FAR)
        a = _normals_at(pair[own], corners[own], faces, points)
        b = _normals_at(pair[other], corners[other], nearest.long(), points)
        distances += fixed_mean(distance)
        angles += fixed_mean(dot(a, b).clamp(-1, 1).acos().rad2deg())
    return size * distances / 2, angles / 2


@own_torch_modes()
def mesh_metrics(
    mesh: MeshLike, reference: "MeshLike | None" = None, *, particles: Particles | None = None
) -> MeshMetrics:
    """Measure `mesh`, alone or against a `reference`. Each is a trimesh.Trimesh or a file."""
    if particles is not None:
        require_particles("particles", particles)
    ours, more = _as_mesh(mesh), {}
    volume = float(fixed_sum(cone_volumes(ours)))
    if reference is not None:
        theirs = _as_mesh(reference)
        if len(ours.faces) == 0 or len(theirs.faces) == 0:
            raise InputError("an empty mesh has no distance from another; leave the reference out")
        (a, b), size = _scaled_corners(ours, theirs)
        mean, most, angle = zip(_one_way(a, b), _one_way(b, a), strict=True)
        more = {"chamfer": size * sum(mean) / 2, "hausdorff": size * max(most)}
        more["normal_error"] = sum(angle) / 2
        if enclosed := float(fixed_sum(cone_volumes(theirs))):
            more["volume_ratio"] = volume / enclosed
    if particles is not None and len(particles):
        more["volume_ratio"] = volume / (liquid_volume(particles) or math.inf)
    return MeshMetrics(len(ours.faces), _is_watertight(ours), volume, **more)
