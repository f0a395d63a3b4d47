"""A mesh's own health, and its distance from another."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import dot, fixed_mean, fixed_sum, unit
from volfluid.core.mesh import Mesh, face_normals, per_corner, points_on
from volfluid.core.particles import Particles, liquid_volume, require_particles
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.core.runtime import floats
from volfluid.formats.meshes import read_mesh
from volfluid.meshing.finishing import cone_volumes, connected_pieces
from volfluid.solids.meshes.distance import surface_distances

if TYPE_CHECKING:
    import trimesh

MeshLike: TypeAlias = "trimesh.Trimesh | Mesh | str | Path"

_SAMPLES = 100_000  # points on each surface, from which the distance to the other is measured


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
    mesh = source if isinstance(source, Mesh) else Mesh.from_trimesh(source)
    return mesh.to(torch.device("cpu"))


def _is_watertight(mesh: Mesh) -> bool:
    """Tell whether each directed edge occurs once, and its reverse too."""
    tail = mesh.faces.numpy().astype(np.int64)
    head = np.roll(tail, -1, 1)
    edges = np.sort(((tail << 32) | head).ravel())
    reversed_edges = np.sort(((head << 32) | tail).ravel())
    return bool(np.array_equal(edges, reversed_edges) and np.diff(edges).all())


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
    piece_of_vertex, volumes = connected_pieces(mesh)
    piece_of_face = torch.from_numpy(piece_of_vertex[mesh.faces[:, 0].numpy()])
    corners = per_corner(mesh.vertices, mesh.faces)
    for piece in np.flatnonzero(volumes < -1e-12 * np.abs(volumes).max()).tolist():
        point_on_it = corners[piece_of_face == piece][0].mean(0)
        if _winding_number(corners[piece_of_face != piece], point_on_it) < 0.5:
            return True
    return False


def _scaled_corners(mesh: Mesh, reference: Mesh) -> tuple[list[Tensor], float]:
    """Return the (F, 3, 3) corners of both meshes, and the size of the reference.

    The corners are relative to the reference's middle and in units of that size, for float32.
    """
    middle = reference.vertices.mean(0)
    size = float(reference.vertices.std(0).max())
    return [per_corner((m.vertices - middle) / size, m.faces) for m in (mesh, reference)], size


def _one_way(corners: Tensor, other: Tensor) -> tuple[float, float, float]:
    """Return the mean and the largest distance to `other`, and the mean angle, by area."""
    points, faces = points_on(corners, _SAMPLES)
    with_corners = torch.cat([points, corners.view(-1, 3)])  # which may be the farthest
    distance, nearest = surface_distances(floats(other), with_corners, FAR)
    ours = face_normals(corners[faces])
    theirs = face_normals(other[nearest[:_SAMPLES]])
    angles = dot(ours, theirs).clamp(-1, 1).acos().rad2deg()
    return float(distance[:_SAMPLES].mean()), float(distance.max()), float(angles.mean())


def _normals_at(mesh: Mesh, corners: Tensor, faces: Tensor, points: Tensor) -> Tensor:
    """Return the shading normals at points that lie on, or beside, some `faces` of a mesh."""
    offsets = corners[faces] - points[:, None]
    # A corner's barycentric weight is the area of the triangle that the point makes opposite it.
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
    distances = 0.0
    angles = 0.0
    for own, other in ((0, 1), (1, 0)):
        points, faces = points_on(corners[own], _SAMPLES // 10)
        distance, nearest = surface_distances(floats(corners[other]), points, FAR)
        a = _normals_at(pair[own], corners[own], faces, points)
        b = _normals_at(pair[other], corners[other], nearest.long(), points)
        distances += fixed_mean(distance)
        angles += fixed_mean(dot(a, b).clamp(-1, 1).acos().rad2deg())
    return size * distances / 2, angles / 2


def _enclosed_volume(mesh: Mesh) -> float:
    return float(fixed_sum(cone_volumes(mesh)))


def _distance_scores(mesh: Mesh, reference: Mesh) -> dict[str, float]:
    """Return the scores of `MeshMetrics` that measure from each surface to the other."""
    if len(mesh.faces) == 0 or len(reference.faces) == 0:
        raise InputError("an empty mesh has no distance from another; leave the reference out")
    (ours, theirs), size = _scaled_corners(mesh, reference)
    means, largest, angles = zip(_one_way(ours, theirs), _one_way(theirs, ours), strict=True)
    return {
        "chamfer": size * sum(means) / 2,
        "hausdorff": size * max(largest),
        "normal_error": sum(angles) / 2,
    }


@own_torch_modes()
def mesh_metrics(
    mesh: MeshLike, reference: "MeshLike | None" = None, *, particles: Particles | None = None
) -> MeshMetrics:
    """Measure `mesh`, alone or against a `reference`. Each is a trimesh.Trimesh or a file."""
    if particles is not None:
        require_particles("particles", particles)
    ours = _as_mesh(mesh)
    volume = _enclosed_volume(ours)

    scores = {}
    if reference is not None:
        theirs = _as_mesh(reference)
        scores = _distance_scores(ours, theirs)
        their_volume = _enclosed_volume(theirs)
        if their_volume:
            scores["volume_ratio"] = volume / their_volume
    if particles is not None and len(particles):
        particle_volume = liquid_volume(particles) or math.inf
        scores["volume_ratio"] = volume / particle_volume
    return MeshMetrics(len(ours.faces), _is_watertight(ours), volume, **scores)
