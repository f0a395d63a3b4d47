"""A shape of the scene in its own frame, and the pose that places it in the world."""

import enum
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from volfluid.core.errors import InputError
from volfluid.formats.files import cached_by_file
from volfluid.formats.meshes import read_mesh
from volfluid.scene.physics import Shape, Solid
from volfluid.solids.mesh_sequences import mesh_files

if TYPE_CHECKING:
    import trimesh

Array = NDArray[np.float64]


class Kind(enum.IntEnum):
    """The kinds of shape."""

    BOX = 0
    SPHERE = 1
    MESH = 2


def turn(vector: Array) -> Array:
    """Return the matrix of a rotation about `vector`, by its length in radians."""
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_rotvec(vector).as_matrix())


def spin_between(before: Array, after: Array) -> Array:
    """Return the vector whose `turn` takes one (3, 3) rotation to another."""
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_matrix(after @ before.T).as_rotvec())


def euler(degrees: ArrayLike) -> Array:
    """Return the matrix of rotations about the world's x, then y, then z."""
    if not np.any(degrees):  # most scenes turn nothing, and need not wait for SciPy to load
        return np.eye(3)
    from scipy.spatial.transform import Rotation

    return np.asarray(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix())


def across(axis: Array) -> Array:
    """Return two unit rows at right angles to a unit `axis` and to each other."""
    side = np.cross(axis, np.eye(3)[np.abs(axis).argmin()])
    side /= np.linalg.norm(side)
    return np.stack([side, np.cross(axis, side)])


def basis(forward: Array) -> Array:
    """Return the rows right, up and forward of a level view along `forward`."""
    forward = forward / np.linalg.norm(forward)
    right = np.cross(forward, [0.0, 1.0, 0.0])
    right = right / np.linalg.norm(right) if np.linalg.norm(right) > 1e-6 else np.array([1.0, 0, 0])
    return np.stack([right, np.cross(right, forward), forward])


def pose(position: ArrayLike, rotation: Array) -> Array:
    """Return the (4, 4) matrix from a shape's frame to the world, or one for each position."""
    matrix = np.zeros((*np.shape(position)[:-1], 4, 4))
    matrix[..., :3, :3] = rotation
    matrix[..., :3, 3] = position
    matrix[..., 3, 3] = 1
    return matrix


def inverse(placed: Array) -> Array:
    """Return the inverse of a (4, 4) pose."""
    return pose(-placed[:3, 3] @ placed[:3, :3], placed[:3, :3].T)


@dataclass(frozen=True, eq=False)
class Geometry:
    """A shape about its pivot, in metres."""

    kind: Kind
    middle: Array  # (3,) of its bounds; zero except for a mesh
    half: Array  # (3,) half its extent
    pose: Array  # (4, 4) where the scene places it
    mesh: "trimesh.Trimesh | None" = None

    @property
    def volume(self) -> float:
        if self.mesh is not None:
            return abs(float(self.mesh.volume))
        return float(np.prod(self.half) * (8 if self.kind == Kind.BOX else 4 / 3 * np.pi))

    @property
    def area(self) -> float:
        if self.mesh is not None:
            return float(self.mesh.area)
        return float(
            self.half @ np.roll(self.half, 1) * (8 if self.kind == Kind.BOX else 4 / 3 * np.pi)
        )

    @property
    def gyration(self) -> Array:
        """The (3, 3) moment of inertia about its centre, for a mass of 1."""
        if self.mesh is not None:
            return np.asarray(self.mesh.moment_inertia / self.mesh.volume)
        squares = self.half**2
        return np.diag((squares.sum() - squares) / (3 if self.kind == Kind.BOX else 5))

    @property
    def width(self) -> float:
        """Its least extent along a principal axis."""
        if self.mesh is None:
            return float(2 * self.half.min())
        return float(np.ptp(self.mesh.vertices @ np.linalg.eigh(self.gyration)[1], axis=0).min())

    @property
    def reach(self) -> float:
        """The radius about the pivot that holds all of it."""
        corner = self.half[:1] if self.kind == Kind.SPHERE else np.abs(self.middle) + self.half
        return float(np.linalg.norm(corner))

    def bounds(self, placed: Array | None = None) -> Array:
        """Return the (2, 3) world bounds: in its own pose, or over the (..., 4, 4) `placed`."""
        poses = (self.pose if placed is None else placed).reshape(-1, 4, 4)
        rotations = poses[:, :3, :3]
        middles = rotations @ self.middle + poses[:, :3, 3]
        half = self.half if self.kind == Kind.SPHERE else np.abs(rotations) @ self.half
        return np.stack([(middles - half).min(0), (middles + half).max(0)])


@cached_by_file(32)
def scaled_mesh(path: Path, scale: float) -> "trimesh.Trimesh":
    mesh = read_mesh(path)
    mesh.vertices = mesh.vertices * scale
    return mesh


@functools.lru_cache(maxsize=32)
def _balanced(mesh: "trimesh.Trimesh") -> "trimesh.Trimesh":
    moved: trimesh.Trimesh = mesh.copy()
    moved.vertices = mesh.vertices - mesh.center_mass
    return moved


def geometry_of(shape: Shape) -> Geometry:
    """Return a shape's geometry. For a sequence of meshes, it is the first one's.

    A free mesh's pivot is its centre of mass.
    """
    rotation, zero = euler(shape.rotation), np.zeros(3)
    if shape.mesh is not None:
        mesh = scaled_mesh(mesh_files(shape.mesh)[1][0], shape.mesh.scale)
        placed = pose(shape.mesh.position, rotation)
        if isinstance(shape, Solid) and shape.density:
            if not (mesh.is_watertight and mesh.is_winding_consistent and mesh.volume):
                raise InputError(
                    f"{shape.mesh.path}: is not closed, and a free solid needs a volume; fill its "
                    "holes and let all its faces point outward, or remove density"
                )
            placed[:3, 3] += rotation @ mesh.center_mass
            mesh = _balanced(mesh)
        low, high = mesh.bounds
        return Geometry(Kind.MESH, (low + high) / 2, (high - low) / 2, placed, mesh)
    if shape.sphere is not None:
        half = np.full(3, shape.sphere.radius)
        return Geometry(Kind.SPHERE, zero, half, pose(shape.sphere.center, rotation))
    assert shape.box is not None
    low, high = np.array(shape.box.min), np.array(shape.box.max)
    return Geometry(Kind.BOX, zero, (high - low) / 2, pose((low + high) / 2, rotation))
