"""Find where free solids touch the tank's walls and other solids. Lengths are in spacings.

A solid stands in as sample points, which are tested against the other's signed distance.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from volfluid.core.maths.tensors import R2_STEPS, lattice
from volfluid.core.statistics.bounds import corners
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.shapes import ShapeKind
from volfluid.solids.transforms import Array
from volfluid.solvers.model import MeshSamples

if TYPE_CHECKING:
    import trimesh

# A contact counts within the gap that a step could close, but at least within the first of these.
# Beyond the second, one solid may well pass another whose tangent plane it crosses.
_LEAST_MARGIN = 1.0
_MOST_MARGIN = 4.0
_MESH_SAMPLES = 200  # points over a free mesh's surface, besides its extreme vertices
TANK = -1  # in place of a solid's index


class ContactPatch(NamedTuple):
    """The C points at which a solid touches another solid or the tank, or nearly does."""

    solid: int
    other: int  # may be `TANK`
    points: Array  # (C, 3)
    normals: Array  # (C, 3) out of the other
    gaps: Array  # (C,) negative where they overlap

    def where(self, is_kept: NDArray[np.bool_]) -> "ContactPatch":
        """Return the points that a (C,) mask keeps."""
        return self._replace(
            points=self.points[is_kept], normals=self.normals[is_kept], gaps=self.gaps[is_kept]
        )


@functools.cache
def _unit_surface(kind: ShapeKind) -> Array:
    """Return points all over a cube of half-width 1, or over the unit sphere."""
    cube = lattice((7, 7, 7)).numpy() / 3.0 - 1.0
    shell = cube[np.abs(cube).max(1) == 1]
    if kind == ShapeKind.BOX:
        return np.asarray(shell)
    return np.asarray(shell / np.linalg.norm(shell, axis=1)[:, None])


def _extreme_vertices(mesh: "trimesh.Trimesh") -> Array:
    """Return a mesh's farthest vertices in many directions, which is all that a plane can touch."""
    vertices = np.asarray(mesh.vertices)
    farthest = (vertices @ _unit_surface(ShapeKind.SPHERE).T).argmax(0)
    return np.asarray(vertices[np.unique(farthest)])


def _surface_samples(mesh: "trimesh.Trimesh") -> Array:
    """Return points that are spread evenly over a mesh's area."""
    areas_before = np.linspace(0, mesh.area, _MESH_SAMPLES, endpoint=False)
    areas_before += mesh.area / (2 * _MESH_SAMPLES)
    triangles = mesh.triangles[np.searchsorted(np.cumsum(mesh.area_faces), areas_before)]

    u, v = (np.arange(_MESH_SAMPLES)[:, None] * R2_STEPS % 1).T
    barycentric = np.stack([1 - np.sqrt(u), np.sqrt(u) * (1 - v), np.sqrt(u) * v], 1)
    return np.asarray(np.einsum("pc,pcx->px", barycentric, triangles))


def sample_meshes(obstacles: Obstacles) -> dict[int, MeshSamples]:
    """Return the samples of each free mesh, by the solid's index."""
    samples = {}
    for index, obstacle in enumerate(obstacles.solids):
        mesh = obstacle.geometry.mesh
        if mesh is not None and obstacle.is_free:
            extremes = _extreme_vertices(mesh)
            samples[index] = MeshSamples(extremes, np.vstack([extremes, _surface_samples(mesh)]))
    return samples


def _sample_points(
    solid: Obstacle, samples: MeshSamples | None, against: Obstacle | None
) -> tuple[Array, float]:
    """Return (P, 3) points and a radius that stand for a solid, `against` another or the tank."""
    kind = solid.geometry.kind
    is_against_mesh = against is not None and against.geometry.kind == ShapeKind.MESH
    if kind == ShapeKind.SPHERE and not is_against_mesh:
        return solid.position[None], float(solid.half[0])

    if samples is not None:
        own = samples.against_tank if against is None else samples.against_solids
        own = own * (solid.half.max() / solid.geometry.half.max())
    elif against is None:
        own = corners(np.stack([-solid.half, solid.half]))
    else:
        own = _unit_surface(kind) * solid.half
    return own @ solid.rotation.T + solid.position, 0.0


def _tank_contacts(
    obstacles: Obstacles, meshes: Mapping[int, MeshSamples], reaches: Array, margins: Array
) -> Iterator[ContactPatch]:
    """Yield the contacts of each free solid with the tank's six walls, within (S,) `margins`."""
    inward = np.vstack([np.eye(3), -np.eye(3)])
    low, high = obstacles.tank
    positions = np.array([solid.position for solid in obstacles.solids])
    least_gaps = np.minimum(positions - low, high - positions).min(1) - reaches
    for index in np.flatnonzero(least_gaps < margins).tolist():
        solid = obstacles.solids[index]
        if not solid.is_free:
            continue
        points, radius = _sample_points(solid, meshes.get(index), against=None)
        gaps = np.hstack([points - low, high - points]) - radius
        rows, walls = np.nonzero(gaps < margins[index])
        normals = inward[walls]
        yield ContactPatch(index, TANK, points[rows] - radius * normals, normals, gaps[rows, walls])


def _tested_pairs(obstacles: Obstacles, reaches: Array, margins: Array) -> list[list[int]]:
    """Return each solid whose points are tested against another's distances, with that other."""
    solids = obstacles.solids
    is_free = np.array([solid.is_free for solid in solids])
    is_mesh = np.array([solid.grid is not None for solid in solids])
    positions = np.array([solid.position for solid in solids])

    may_touch = is_free[:, None] | (~is_mesh[:, None] & is_free)
    np.fill_diagonal(may_touch, False)
    gaps = np.linalg.norm(positions[:, None] - positions, axis=2) - reaches[:, None] - reaches
    pairs: list[list[int]] = np.argwhere(may_touch & (is_mesh | (gaps <= margins))).tolist()
    return pairs


def _distances(solid: Obstacle, points: Array) -> tuple[Array, Array]:
    """Return `solid.distance` of (P, 3) points. A ball's is found here, in a tenth of the time."""
    if solid.geometry.kind != ShapeKind.SPHERE:
        distances, normals = solid.distance(torch.from_numpy(points))
        return distances.numpy(), normals.numpy()
    offsets = points - solid.position
    radii = np.sqrt((offsets * offsets).sum(1)).clip(min=1e-15)
    return radii - solid.half[0], offsets / radii[:, None]


def _solid_contacts(
    obstacles: Obstacles, meshes: Mapping[int, MeshSamples], reaches: Array, margins: Array
) -> Iterator[ContactPatch]:
    """Yield the contacts between solids of which at least one is free, within (S, S) `margins`."""
    for index, other_index in _tested_pairs(obstacles, reaches, margins):
        other = obstacles.solids[other_index]
        points, radius = _sample_points(obstacles.solids[index], meshes.get(index), against=other)
        distances, normals = _distances(other, points)
        gaps = distances - radius
        patch = ContactPatch(index, other_index, points - radius * normals, normals, gaps)
        # Deep in a mesh, far from one, or at a sphere's very centre, the distance shows no way out.
        has_normal = (normals * normals).sum(1) > 0.25
        yield patch.where((gaps < margins[index, other_index]) & has_normal)


def find_contacts(
    obstacles: Obstacles, meshes: Mapping[int, MeshSamples], moves: Array
) -> list[ContactPatch]:
    """Return all contacts of the free solids.

    The `meshes` are as `sample_meshes` gives them. The (S, 6) `moves` are twists times the step.
    """
    if not any(solid.is_free for solid in obstacles.solids):
        return []
    reaches = np.array([solid.reach for solid in obstacles.solids])
    shifts = moves[:, :3]
    by_turning = np.linalg.norm(moves[:, 3:], axis=1) * reaches

    to_tank = (np.linalg.norm(shifts, axis=1) + by_turning).clip(min=_LEAST_MARGIN)
    closing = np.linalg.norm(shifts[:, None] - shifts, axis=2) + by_turning[:, None] + by_turning
    patches = [
        *_tank_contacts(obstacles, meshes, reaches, to_tank),
        *_solid_contacts(obstacles, meshes, reaches, closing.clip(_LEAST_MARGIN, _MOST_MARGIN)),
    ]
    return [patch for patch in patches if len(patch.gaps)]
