"""A shape of the scene in its own frame, and the pose that places it in the world."""

import enum
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from volfluid.core.errors import InputError
from volfluid.core.maths.bounds import enclosing
from volfluid.formats.files import cached_by_file
from volfluid.formats.meshes import read_mesh
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.settings import AnyShape, BoxShape, MeshShape, SolidSettings, SphereShape
from volfluid.solids.mesh_sequences import mesh_files
from volfluid.solids.parts import Parts, parts_of
from volfluid.solids.temporary import takes_tables

if TYPE_CHECKING:
    import trimesh

Array = NDArray[np.float64]

_FAR = 16  # times its own radius from its file's origin, beyond which a mesh gets an anchor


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
    """A shape in metres. Its poses place its pivot, and its mesh and bounds are about its anchor.

    The two differ only for a mesh that lies far from its file's origin, where float32 could not
    resolve it.
    """

    kind: Kind
    middle: Array  # (3,) of its bounds; zero except for a mesh
    half: Array  # (3,) half its extent
    pose: Array  # (4, 4) where the scene places it
    mesh: "trimesh.Trimesh | None" = None
    anchor: Array = field(default_factory=lambda: np.zeros(3))  # from the pivot, in its own axes
    is_container: bool = False

    @property
    def parts(self) -> Parts | None:
        return None if self.mesh is None else parts_of(self.mesh, self.is_container)

    @property
    def _body(self) -> "trimesh.Trimesh | None":
        """The mesh that gives its volume. That of an open one is only an estimate."""
        body = self.parts.body if self.parts else None
        return self.mesh if body is None else body

    @property
    def volume(self) -> float:
        if self._body is not None:
            return abs(float(self._body.volume))
        return float(np.prod(self.half) * (8 if self.kind == Kind.BOX else 4 / 3 * np.pi))

    @property
    def area(self) -> float:
        if self.parts:
            return float(self.parts.surface.area)
        return float(
            self.half @ np.roll(self.half, 1) * (8 if self.kind == Kind.BOX else 4 / 3 * np.pi)
        )

    @property
    def gyration(self) -> Array:
        """The (3, 3) moment of inertia about its centre, for a mass of 1."""
        if (body := self._body) is not None:
            return np.asarray(body.moment_inertia / body.volume)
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
        """The radius about the anchor that holds all of it."""
        corner = self.half[:1] if self.kind == Kind.SPHERE else np.abs(self.middle) + self.half
        return float(np.linalg.norm(corner))

    def anchor_pose(self, placed: Array | None = None) -> Array:
        """Return the (4, 4) matrix from its mesh to the world, in the pose `placed` or its own."""
        placed = self.pose if placed is None else placed
        return pose(placed[:3, 3] + placed[:3, :3] @ self.anchor, placed[:3, :3])

    def bounds(self, placed: Array | None = None) -> Array:
        """Return the (2, 3) world bounds: in its own pose, or over the (..., 4, 4) `placed`."""
        poses = (self.pose if placed is None else placed).reshape(-1, 4, 4)
        rotations = poses[:, :3, :3]
        middles = rotations @ (self.anchor + self.middle) + poses[:, :3, 3]
        half = self.half if self.kind == Kind.SPHERE else np.abs(rotations) @ self.half
        return np.stack([(middles - half).min(0), (middles + half).max(0)])


@cached_by_file(32)
def scaled_mesh(path: Path, scale: float) -> "trimesh.Trimesh":
    mesh = read_mesh(path, rewind=False, in_world=True)  # its winding tells what its parts are
    mesh.vertices = mesh.vertices * scale
    return mesh


@functools.lru_cache(maxsize=64)
def _about(mesh: "trimesh.Trimesh", point: tuple[float, ...]) -> "trimesh.Trimesh":
    """Return a mesh with its origin moved to a `point`."""
    if not any(point):
        return mesh
    moved: trimesh.Trimesh = mesh.copy()
    moved.vertices = mesh.vertices - point
    return moved


@functools.lru_cache(maxsize=32)
def _primitive_mesh(kind: Kind, half: tuple[float, ...]) -> "trimesh.Trimesh":
    import trimesh

    creation: Any = trimesh.creation
    made: trimesh.Trimesh = (
        creation.box(2 * np.array(half)) if kind == Kind.BOX else creation.icosphere(4, half[0])
    )
    return made


def triangles_of(shape: Geometry) -> "trimesh.Trimesh":
    """Return a shape as a mesh about its anchor."""
    return _primitive_mesh(shape.kind, tuple(shape.half)) if shape.mesh is None else shape.mesh


def _mesh_geometry(
    mesh: "trimesh.Trimesh", placed: Array, anchor: Array, is_container: bool
) -> Geometry:
    """Take a mesh that is given about the pivot."""
    mesh = _about(mesh, tuple(anchor))
    low, high = mesh.bounds
    if is_container:  # whose walls stand around its mesh
        low, high = enclosing([mesh.bounds, parts_of(mesh, True).surface.bounds])
    return Geometry(
        Kind.MESH, (low + high) / 2, (high - low) / 2, placed, mesh, anchor, is_container
    )


def _file_geometry(file: MeshShape, is_container: bool, is_free: bool) -> Geometry:
    mesh = scaled_mesh(mesh_files(file)[1][0], file.scale)
    middle = mesh.bounds.mean(0)
    is_far = np.linalg.norm(middle) > _FAR * np.linalg.norm(mesh.extents) / 2
    placed = pose(file.position, euler(file.rotation))
    geometry = _mesh_geometry(mesh, placed, middle if is_far else np.zeros(3), is_container)
    assert geometry.parts is not None
    if is_container and geometry.parts.vessels is None:
        raise InputError(
            f"{file.path}: has no closed part to be a container; remove container, since an open "
            "mesh holds liquid as it is"
        )
    if not is_free:
        return geometry
    if geometry.parts.body is None:
        raise InputError(
            f"{file.path}: is not closed, and a free solid needs a volume; fill its holes, or "
            "remove density"
        )
    centre = geometry.anchor + geometry.parts.body.center_mass
    placed[:3, 3] += placed[:3, :3] @ centre
    return _mesh_geometry(_about(mesh, tuple(centre)), placed, np.zeros(3), is_container)


@memoized_on_argument
def _primitive_geometry(shape: BoxShape | SphereShape) -> Geometry:
    rotation = euler(shape.rotation)
    if isinstance(shape, SphereShape):
        half = np.full(3, shape.radius)
        return Geometry(Kind.SPHERE, np.zeros(3), half, pose(shape.center, rotation))
    low = np.array(shape.min)
    high = np.array(shape.max)
    return Geometry(Kind.BOX, np.zeros(3), (high - low) / 2, pose((low + high) / 2, rotation))


@takes_tables
def geometry_of(thing: AnyShape | SolidSettings) -> Geometry:
    """Return the geometry of a shape or a solid. For a sequence of meshes, it is the first one's.

    A free mesh's pivot is its centre of mass. A container is always a mesh.
    """
    solid = thing if isinstance(thing, SolidSettings) else None
    shape = getattr(thing, "shape", thing)
    is_container = solid is not None and solid.container
    if isinstance(shape, MeshShape):
        return _file_geometry(shape, is_container, solid is not None and solid.is_free)
    primitive = _primitive_geometry(shape)
    if is_container:
        return _mesh_geometry(triangles_of(primitive), primitive.pose, np.zeros(3), True)
    return primitive
