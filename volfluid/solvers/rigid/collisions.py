"""Keep free solids out of the tank's walls and of other solids. Lengths are in spacings."""

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch

from volfluid.core.maths.tensors import R2_STEPS, lattice
from volfluid.core.statistics.bounds import corners
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.shapes import ShapeKind
from volfluid.solids.transforms import Array

if TYPE_CHECKING:
    import trimesh

_FRICTION = 0.4
_MARGIN = 1.0  # farther than any solid moves in a step
_RECOVERY = 0.2  # the share of an overlap that one step undoes
_ITERATIONS, _TANK = 60, -1
_SAMPLES = 200  # of a free mesh's surface


@functools.cache
def _unit_surface(kind: ShapeKind) -> Array:
    cube = lattice((7, 7, 7)).numpy() / 3.0 - 1.0
    shell = cube[np.abs(cube).max(1) == 1]
    return np.asarray(
        shell if kind == ShapeKind.BOX else shell / np.linalg.norm(shell, axis=1)[:, None]
    )


@functools.lru_cache(maxsize=32)
def _outline(mesh: "trimesh.Trimesh", in_tank: bool) -> Array:
    """Return a mesh's farthest vertices in many directions, and for solids more all over it."""
    vertices = np.asarray(mesh.vertices)
    points = vertices[np.unique((vertices @ _unit_surface(ShapeKind.SPHERE).T).argmax(0))]
    if in_tank:
        return np.asarray(points)
    among = np.linspace(0, mesh.area, _SAMPLES, endpoint=False) + mesh.area / (2 * _SAMPLES)
    u, v = (np.arange(_SAMPLES)[:, None] * R2_STEPS % 1).T
    weights = np.stack([1 - np.sqrt(u), np.sqrt(u) * (1 - v), np.sqrt(u) * v], 1)
    faces = mesh.triangles[np.searchsorted(np.cumsum(mesh.area_faces), among)]
    return np.vstack([points, np.einsum("pc,pcx->px", weights, faces)])


def _probes(solid: Obstacle, against: ShapeKind | None) -> tuple[Array, float]:
    """Return points and a radius that stand for a solid; `against` None is the tank."""
    kind = solid.geometry.kind
    if kind == ShapeKind.SPHERE and against != ShapeKind.MESH:
        return solid.position[None], float(solid.half[0])
    in_tank = against is None
    if (mesh := solid.geometry.mesh) is not None:
        own = _outline(mesh, in_tank) * (solid.half.max() / solid.geometry.half.max())
    elif in_tank:
        own = corners(np.stack([-solid.half, solid.half]))
    else:
        own = _unit_surface(kind) * solid.half
    return own @ solid.rotation.T + solid.position, 0.0


def _contacts(obstacles: Obstacles) -> Iterator[tuple[int, int, Array, Array, float]]:
    """Yield the solid, the other solid or the tank, the point, the normal and the gap of each."""
    solids = obstacles.solids
    for a, solid in enumerate(solids):
        if solid.solid.density is not None:
            points, radius = _probes(solid, None)
            for corner, way in zip(obstacles.tank, (1, -1), strict=True):
                gaps = way * (points - corner) - radius
                for point, axis in np.argwhere(gaps < _MARGIN):
                    normal = way * np.eye(3)[axis]
                    yield a, _TANK, points[point] - radius * normal, normal, gaps[point, axis]
    for (a, solid), (b, other) in itertools.permutations(enumerate(solids), 2):
        if (solid.solid.density or (other.solid.density if solid.grid is None else None)) is None:
            continue
        apart = np.linalg.norm(solid.position - other.position) - solid.reach
        if other.grid is None and apart - other.reach > _MARGIN:
            continue
        points, radius = _probes(solid, other.geometry.kind)
        distances, normals = (part.numpy() for part in other.distance(torch.from_numpy(points)))
        for point in np.flatnonzero(distances - radius < _MARGIN):
            normal = normals[point]
            yield a, b, points[point] - radius * normal, normal, distances[point] - radius


def collide(obstacles: Obstacles, mobility: Array, velocity: Array, dt: float) -> Array:
    """Return the (S, 6) velocities after inelastic contacts with friction.

    `mobility` is each solid's (6, 6) inverse mass, which is zero unless it is free.
    """
    contacts = list(_contacts(obstacles))
    if not contacts:
        return velocity
    first, second, points, normals, gaps = map(np.array, zip(*contacts, strict=True))
    rows = np.zeros((len(gaps), 3, len(velocity) + 1, 6))  # along the normal and two tangents
    side = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
    side /= np.linalg.norm(side, axis=1, keepdims=True) + 1e-30
    ways = np.stack([normals, side, np.cross(normals, side)], 1)
    centres = np.array([solid.position for solid in obstacles.solids])
    for index, sign in ((first, 1), (second, -1)):
        turns = np.cross((points - centres[index])[:, None], ways)
        rows[np.arange(len(gaps)), :, index] = sign * np.concatenate([ways, turns], 2)
    rows = rows[:, :, :_TANK]
    response = np.einsum("sij,ctsj->ctsi", mobility, rows).reshape(3 * len(contacts), -1)
    rows = rows.reshape(response.shape)
    slack = (rows @ velocity.ravel()).reshape(-1, 3)
    slack[:, 0] += np.where(gaps > 0, gaps, _RECOVERY * gaps) / dt
    # Accelerated projected descent on the impulses. The step is one over a bound on the row sums.
    step = 1 / (np.abs(rows) @ np.abs(response).sum(0) + 1e-30).reshape(-1, 3)
    impulse = ahead = np.zeros_like(slack)
    for turn in range(_ITERATIONS):
        new = ahead - step * (slack + (rows @ (ahead.ravel() @ response)).reshape(-1, 3))
        new[:, 0] = new[:, 0].clip(min=0)
        new[:, 1:] = new[:, 1:].clip(-_FRICTION * new[:, :1], _FRICTION * new[:, :1])
        impulse, ahead = new, new + turn / (turn + 3) * (new - impulse)
    return np.asarray(velocity + (impulse.ravel() @ response).reshape(velocity.shape))
