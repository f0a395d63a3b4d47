"""The geometry of a box, a sphere or a mesh in its own frame, and its pose in the world."""

import enum
import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.statistics.bounds import enclosing
from volfluid.formats.files import cached_by_file, file_identity
from volfluid.formats.meshes import read_mesh
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.settings import AnyShape, BoxShape, MeshShape, SolidSettings, SphereShape
from volfluid.solids.meshes.parts import Parts, parts_of
from volfluid.solids.meshes.sequences import mesh_files
from volfluid.solids.transforms import Array, euler_matrix, pose

if TYPE_CHECKING:
    import trimesh

_FAR = 16  # times its own radius from its file's origin, beyond which a mesh gets an anchor
_SPHERE_SUBDIVISIONS = 4  # of an icosahedron, which gives 5,120 triangles


class ShapeKind(enum.IntEnum):
    """The kinds of shape, as kernels number them."""

    BOX = 0
    SPHERE = 1
    MESH = 2


@dataclass(frozen=True, eq=False)
class Geometry:
    """A shape in metres. It is shared, so its arrays must not be changed.

    A pose places the shape's pivot, while its mesh and its bounds are given about its anchor. The
    two differ only for a mesh that lies far from its file's origin, where float32 could not
    resolve it.
    """

    kind: ShapeKind
    middle: Array  # (3,) the centre of its bounds; zero except for a mesh
    half: Array  # (3,) half the sides of its bounds
    pose: Array  # (4, 4) from its own frame to the world, as the scene places it
    mesh: "trimesh.Trimesh | None" = None
    anchor: Array = field(default_factory=lambda: np.zeros(3))  # from the pivot, in its own axes
    is_container: bool = False

    @property
    def parts(self) -> Parts | None:
        """A mesh's closed and open parts."""
        return None if self.mesh is None else parts_of(self.mesh, self.is_container)

    @property
    def _body(self) -> "trimesh.Trimesh | None":
        """The mesh that gives its volume. That of an open one is only an estimate."""
        body = self.parts.body if self.parts else None
        return self.mesh if body is None else body

    @functools.cached_property
    def volume(self) -> float:
        if self._body is not None:
            return abs(float(self._body.volume))
        if self.kind == ShapeKind.BOX:
            return float(np.prod(self.half) * 8)
        return float(np.prod(self.half) * (4 / 3 * np.pi))

    @property
    def centroid(self) -> Array:
        """The (3,) centre of its volume, from its anchor and in its own axes."""
        return np.zeros(3) if self._body is None else np.asarray(self._body.center_mass)

    @property
    def area(self) -> float:
        if self.parts:
            return float(self.parts.surface.area)
        products = self.half @ np.roll(self.half, 1)  # xy + yz + zx, or 3 r² for a sphere
        if self.kind == ShapeKind.BOX:
            return float(products * 8)
        return float(products * (4 / 3 * np.pi))

    @functools.cached_property
    def gyration(self) -> Array:
        """The (3, 3) inertia tensor about its centre of mass, for a mass of 1."""
        body = self._body
        if body is not None:
            return np.asarray(body.moment_inertia / body.volume)
        squares = self.half**2
        divisor = 3 if self.kind == ShapeKind.BOX else 5  # m (b² + c²) / 3, or 2 m r² / 5
        return np.diag((squares.sum() - squares) / divisor)

    @property
    def width(self) -> float:
        """Its least extent along a principal axis of inertia."""
        if self.mesh is None:
            return float(2 * self.half.min())
        _, principal_axes = np.linalg.eigh(self.gyration)
        return float(np.ptp(self.mesh.vertices @ principal_axes, axis=0).min())

    @functools.cached_property
    def reach(self) -> float:
        """The radius about the anchor that holds all of it."""
        if self.kind == ShapeKind.SPHERE:
            return float(self.half[0])
        return float(np.linalg.norm(np.abs(self.middle) + self.half))

    def anchor_position(self, placed: Array) -> Array:
        """Return the (3,) world position of its anchor, in the (4, 4) pose `placed`."""
        return np.asarray(placed[:3, 3] + placed[:3, :3] @ self.anchor)

    def anchor_pose(self, placed: Array | None = None) -> Array:
        """Return the (4, 4) matrix from its mesh to the world, in the pose `placed` or its own."""
        if placed is None:
            placed = self.pose
        return pose(self.anchor_position(placed), placed[:3, :3])

    def bounds(self, placed: Array | None = None) -> Array:
        """Return the (2, 3) world bounds: in its own pose, or over the (..., 4, 4) `placed`."""
        if placed is None:
            placed = self.pose
        poses = placed.reshape(-1, 4, 4)
        rotations = poses[:, :3, :3]
        middles = rotations @ (self.anchor + self.middle) + poses[:, :3, 3]
        half = self.half if self.kind == ShapeKind.SPHERE else np.abs(rotations) @ self.half
        return np.array([(middles - half).min(0), (middles + half).max(0)])


@cached_by_file(32)
def scaled_mesh(path: Path, scale: float) -> "trimesh.Trimesh":
    """Read a mesh file. It is kept while the file stays the same, since each frame needs it.

    Its parts and its distance grids are kept on the mesh, and go when it does.
    """
    # Its winding is kept, since that tells what its parts are.
    mesh: trimesh.Trimesh = read_mesh(path, rewind=False, in_world=True)
    mesh.vertices = mesh.vertices * scale
    return mesh


@memoized_on_argument
def _recentred(mesh: "trimesh.Trimesh", point: tuple[float, ...]) -> "trimesh.Trimesh":
    """Return a mesh with its origin moved to a `point`."""
    if not any(point):
        return mesh
    moved: trimesh.Trimesh = mesh.copy()
    moved.vertices = mesh.vertices - point
    return moved


@functools.lru_cache(maxsize=32)
def primitive_mesh(kind: ShapeKind, half: tuple[float, ...]) -> "trimesh.Trimesh":
    """Return a box or a sphere as a mesh. Those of one size are shared, as a file's mesh is."""
    import trimesh

    creation: Any = trimesh.creation
    if kind == ShapeKind.BOX:
        return cast(trimesh.Trimesh, creation.box(2 * np.array(half)))
    return cast(trimesh.Trimesh, creation.icosphere(_SPHERE_SUBDIVISIONS, half[0]))


def triangles_of(geometry: Geometry) -> "trimesh.Trimesh":
    """Return any shape as a mesh about its anchor."""
    if geometry.mesh is None:
        return primitive_mesh(geometry.kind, tuple(geometry.half))
    return geometry.mesh


def _mesh_geometry(
    mesh: "trimesh.Trimesh", placed: Array, anchor: Array, is_container: bool
) -> Geometry:
    """Return the geometry of a mesh that is given about its pivot."""
    mesh = _recentred(mesh, tuple(anchor))
    low, high = mesh.bounds
    if is_container:  # whose walls stand around its mesh
        low, high = enclosing([mesh.bounds, parts_of(mesh, True).surface.bounds])
    middle = (low + high) / 2
    half = (high - low) / 2
    return Geometry(ShapeKind.MESH, middle, half, placed, mesh, anchor, is_container)


@memoized_on_argument
def _file_geometry(
    shape: MeshShape, path: Path, _identity: object, is_container: bool, is_free: bool
) -> Geometry:
    """Return the geometry of the file at `path`. It is read anew if its `_identity` changes."""
    mesh = scaled_mesh(path, shape.scale)
    middle = mesh.bounds.mean(0)
    is_far = np.linalg.norm(middle) > _FAR * np.linalg.norm(mesh.extents) / 2
    anchor = middle if is_far else np.zeros(3)
    placed = pose(shape.position, euler_matrix(shape.rotation))
    geometry = _mesh_geometry(mesh, placed, anchor, is_container)

    parts = parts_of(triangles_of(geometry), is_container)
    if is_container and parts.vessels is None:
        raise InputError(
            f"{shape.path}: has no closed part to be a container; remove container, since an open "
            "mesh holds liquid as it is"
        )
    if not is_free:
        return geometry
    if parts.body is None:
        raise InputError(
            f"{shape.path}: is not closed, and a free solid needs a volume; fill its holes, or "
            "remove density"
        )

    centre_of_mass = anchor + parts.body.center_mass
    placed[:3, 3] += placed[:3, :3] @ centre_of_mass
    centred = _recentred(mesh, tuple(centre_of_mass))
    return _mesh_geometry(centred, placed, np.zeros(3), is_container)


@memoized_on_argument
def _primitive_geometry(shape: BoxShape | SphereShape, is_container: bool) -> Geometry:
    """Return the geometry of a box or a sphere. A container's is a mesh, which gets walls."""
    if isinstance(shape, SphereShape):
        kind = ShapeKind.SPHERE
        centre = np.array(shape.center)
        half = np.full(3, shape.radius)
    else:
        kind = ShapeKind.BOX
        centre = np.add(shape.min, shape.max) / 2
        half = np.subtract(shape.max, shape.min) / 2

    placed = pose(centre, euler_matrix(shape.rotation))
    if is_container:
        return _mesh_geometry(primitive_mesh(kind, tuple(half)), placed, np.zeros(3), True)
    return Geometry(kind, np.zeros(3), half, placed)


def geometry_of(thing: AnyShape | SolidSettings) -> Geometry:
    """Return the geometry of a shape or a solid. For a sequence of meshes, it is the first one's.

    A free mesh's pivot is its centre of mass. A container is always a mesh.
    """
    if isinstance(thing, SolidSettings):
        return _geometry(thing.shape, thing.container, thing.is_free)
    return _geometry(thing, is_container=False, is_free=False)


def _geometry(shape: AnyShape, is_container: bool, is_free: bool) -> Geometry:
    if not isinstance(shape, MeshShape):
        return _primitive_geometry(shape, is_container)
    _, paths = mesh_files(shape)
    return _file_geometry(shape, paths[0], file_identity(paths[0]), is_container, is_free)
