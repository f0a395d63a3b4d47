"""Keep free solids out of the tank's walls and of other solids. Lengths are in spacings.

A solid stands in as sample points, which are tested against the other's signed distance. All the
contacts that are found then get their impulses together, from one constrained least-squares solve.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from volfluid.core.maths.tensors import R2_STEPS, lattice
from volfluid.core.statistics.bounds import corners
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.shapes import ShapeKind
from volfluid.solids.transforms import Array
from volfluid.solvers.model import MeshSamples

if TYPE_CHECKING:
    import trimesh

_FRICTION = 0.4  # Coulomb's coefficient, for all pairs of materials
_MARGIN = 1.0  # the gap within which a contact counts; no solid moves that far in a step
_BAUMGARTE = 0.2  # the share of an overlap that one step undoes; all of it would make solids jump
_ITERATIONS = 60  # of the solve for the impulses
_MESH_SAMPLES = 200  # points over a free mesh's surface, besides its extreme vertices
_TANK = -1  # in place of a solid's index; as an index, it is the `_jacobian`'s spare column


class _BodyContact(NamedTuple):
    """A point at which a solid touches another solid or the tank, or nearly does."""

    solid: int
    other: int  # may be `_TANK`
    point: Array  # (3,)
    normal: Array  # (3,) out of the other
    gap: float  # negative where they overlap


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
    obstacles: Obstacles, meshes: Mapping[int, MeshSamples]
) -> Iterator[_BodyContact]:
    """Yield the contacts of the free solids with the tank's six walls."""
    for index, solid in enumerate(obstacles.solids):
        if not solid.is_free:
            continue
        points, radius = _sample_points(solid, meshes.get(index), against=None)
        for corner, inward in zip(obstacles.tank, (1, -1), strict=True):
            gaps = inward * (points - corner) - radius
            for row, axis in np.argwhere(gaps < _MARGIN):
                normal = inward * np.eye(3)[axis]
                point = points[row] - radius * normal
                yield _BodyContact(index, _TANK, point, normal, gaps[row, axis])


def _is_tested(solid: Obstacle, other: Obstacle) -> bool:
    """Tell whether the points of `solid` are tested against the distance field of `other`."""
    is_box_or_sphere = solid.grid is None
    if not (solid.is_free or (is_box_or_sphere and other.is_free)):
        return False
    if other.grid is not None:
        return True
    gap = np.linalg.norm(solid.position - other.position) - solid.reach - other.reach
    return not gap > _MARGIN


def _solid_contacts(
    obstacles: Obstacles, meshes: Mapping[int, MeshSamples]
) -> Iterator[_BodyContact]:
    """Yield the contacts between any two solids of which at least one is free."""
    pairs = itertools.permutations(enumerate(obstacles.solids), 2)
    for (index, solid), (other_index, other) in pairs:
        if not _is_tested(solid, other):
            continue
        points, radius = _sample_points(solid, meshes.get(index), against=other)
        distances, normals = other.distance(torch.from_numpy(points))
        gaps = distances.numpy() - radius
        for row in np.flatnonzero(gaps < _MARGIN):
            normal = normals.numpy()[row]
            point = points[row] - radius * normal
            yield _BodyContact(index, other_index, point, normal, gaps[row])


def _jacobian(obstacles: Obstacles, contacts: list[_BodyContact]) -> Array:
    """Return the (C, 3, S, 6) matrix from the solids' twists to the contacts' relative velocities.

    Those are taken along each contact's normal and two tangents.
    """
    solids, others, points, normals, _ = map(np.array, zip(*contacts, strict=True))
    tangents = np.cross(normals, np.eye(3)[np.abs(normals).argmin(1)])
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-30
    directions = np.stack([normals, tangents, np.cross(normals, tangents)], 1)

    centres = np.array([solid.position for solid in obstacles.solids])
    # The tank's entries land in a spare last column. It is dropped, so their levers don't matter.
    jacobian = np.zeros((len(contacts), 3, len(centres) + 1, 6))
    for indices, sign in ((solids, 1), (others, -1)):
        levers = np.cross((points - centres[indices])[:, None], directions)
        rows = np.concatenate([directions, levers], 2)
        jacobian[np.arange(len(contacts)), :, indices] = sign * rows
    return jacobian[:, :, :-1]


def _solve_impulses(jacobian: Array, response: Array, slack: Array) -> Array:
    """Return (C, 3) impulses, by projected gradient descent with Nesterov's momentum.

    Args:
        jacobian: (3 C, 6 S) from twists to the contacts' velocities.
        response: (3 C, 6 S) the change of the twists for each unit impulse.
        slack: (C, 3) the contacts' velocities with no impulse, beyond what they must be.
    """
    # Each step is one over a bound on its row's sum, which keeps the descent stable.
    step = 1 / (np.abs(jacobian) @ np.abs(response).sum(0) + 1e-30).reshape(-1, 3)
    impulses = np.zeros_like(slack)
    extrapolated = impulses
    for iteration in range(_ITERATIONS):
        velocities = slack + (jacobian @ (extrapolated.ravel() @ response)).reshape(-1, 3)
        improved = extrapolated - step * velocities

        # A contact can only push, and its friction is bounded by how hard it does.
        improved[:, 0] = improved[:, 0].clip(min=0)
        most_friction = _FRICTION * improved[:, :1]
        improved[:, 1:] = improved[:, 1:].clip(-most_friction, most_friction)

        extrapolated = improved + iteration / (iteration + 3) * (improved - impulses)
        impulses = improved
    return impulses


def resolve_contacts(
    obstacles: Obstacles,
    meshes: Mapping[int, MeshSamples],
    inverse_masses: Array,
    twists: Array,
    dt: float,
) -> Array:
    """Return the (S, 6) `twists` after inelastic contacts with friction, for a step of `dt`."""
    contacts = [*_tank_contacts(obstacles, meshes), *_solid_contacts(obstacles, meshes)]
    if not contacts:
        return twists

    jacobian = _jacobian(obstacles, contacts)
    response = np.einsum("sij,ctsj->ctsi", inverse_masses, jacobian).reshape(3 * len(contacts), -1)
    jacobian = jacobian.reshape(response.shape)

    # A contact may close by its gap within the step, and must open by a part of its overlap.
    gaps = np.array([contact.gap for contact in contacts])
    slack = (jacobian @ twists.ravel()).reshape(-1, 3)
    slack[:, 0] += np.where(gaps > 0, gaps, _BAUMGARTE * gaps) / dt

    impulses = _solve_impulses(jacobian, response, slack)
    return np.asarray(twists + (impulses.ravel() @ response).reshape(twists.shape))
