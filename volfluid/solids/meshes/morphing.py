"""A solid with a mesh for each frame, as a simulation needs it: at any time between them.

Its motion is split into the rigid one that fits best (Kabsch, 1976), and a deformation, which
blends the distance grids of two meshes. Where the files share their triangles, further meshes are
put between them until no vertex moves more than a fraction of a spacing from one to the next.
"""

import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.statistics.bounds import enclosing
from volfluid.scene.settings import MeshShape
from volfluid.solids.meshes.distance import BAND, DistanceGrid, sample_distances
from volfluid.solids.meshes.parts import parts_of
from volfluid.solids.meshes.sequences import mesh_files
from volfluid.solids.shapes import scaled_mesh
from volfluid.solids.transforms import Array, inverse_pose, pose, rotation_matrix, spin_between

if TYPE_CHECKING:
    import trimesh

_RIGID_TOLERANCE = 0.02  # spacings that a vertex may stray in a solid that counts as rigid
_LONGEST_BLEND = 0.5  # spacings that a vertex may move between two grids that are blended
_LARGEST_CHANGE = BAND - 1  # spacings; a blend needs distances within the band on both sides


class _KeyMesh(NamedTuple):
    """One file's mesh, with its rigid motion taken out."""

    pose: Array  # (4, 4) from the solid's own frame to the file's
    mesh: "trimesh.Trimesh"  # in the own frame


def _share_vertices(a: "trimesh.Trimesh", b: "trimesh.Trimesh") -> bool:
    """Tell whether two meshes have the same faces, so that each vertex can be followed.

    A polygon that bends may have been split into triangles in another way.
    """
    if len(a.vertices) != len(b.vertices) or len(a.faces) != len(b.faces):
        return False
    differs = (a.faces != b.faces).any(1)
    has_same_corners = np.array_equal(np.unique(a.faces[differs]), np.unique(b.faces[differs]))
    return has_same_corners and bool(differs.mean() < 0.5)


def _with_vertices(mesh: "trimesh.Trimesh", vertices: Array) -> "trimesh.Trimesh":
    return type(mesh)(vertices, mesh.faces, process=False)


def _rigid_fit(first: "trimesh.Trimesh", mesh: "trimesh.Trimesh") -> Array:
    """Return the (4, 4) pose that takes the centred `first` mesh nearest to `mesh`.

    Where the vertices cannot be followed, it is only a shift to the centroid.
    """
    from scipy.spatial.transform import Rotation

    if not _share_vertices(first, mesh):
        return pose(mesh.centroid, np.eye(3))
    centre = mesh.vertices.mean(0)
    own = first.vertices - first.vertices.mean(0)
    rotation = Rotation.align_vectors(mesh.vertices - centre, own)[0]
    return pose(centre, rotation.as_matrix())


class Morph:
    """The meshes of one solid, in metres. Its own frame lies at the centre of the first.

    Attributes:
        mesh: the first one, in the own frame.
        spacing: the unit of its distances, in metres.
    """

    def __init__(self, shape: MeshShape, spacing: float, fps: float, is_container: bool) -> None:
        numbers, paths = mesh_files(shape)
        if numbers != list(range(numbers[0], numbers[0] + len(numbers))):
            raise InputError(
                f"{shape.path}: its numbers have gaps, and a simulation needs a mesh for each "
                "frame; export every frame, or number them in turn with mesh.frames"
            )
        self._paths = paths
        self._first_frame = numbers[0]
        self._scale = shape.scale
        self.spacing = spacing
        self._fps = fps
        self._is_container = is_container

        # A step needs only the meshes and the grids on both sides of its time.
        self._key_mesh = functools.lru_cache(4)(self._read_key_mesh)
        self._grid_between = functools.lru_cache(4)(self._sample_between)
        self.mesh = self._key_mesh(0).mesh
        self._rigid_grid = self._distances(self.mesh, self.mesh.bounds)

    def _file_mesh(self, index: int) -> "trimesh.Trimesh":
        return scaled_mesh(self._paths[index], self._scale)

    def _distances(self, mesh: "trimesh.Trimesh", bounds: Array) -> DistanceGrid:
        return sample_distances(parts_of(mesh, self._is_container), self.spacing, bounds)

    def _read_key_mesh(self, index: int) -> _KeyMesh:
        mesh = self._file_mesh(index)
        placed = _rigid_fit(self._file_mesh(0), mesh)
        to_own = inverse_pose(placed)
        vertices = mesh.vertices @ to_own[:3, :3].T + to_own[:3, 3]
        return _KeyMesh(placed, _with_vertices(mesh, vertices))

    def _largest_move(self, a: "trimesh.Trimesh", b: "trimesh.Trimesh") -> float:
        """Return how many spacings a vertex moves at most, or infinity if none can be followed."""
        if not _share_vertices(a, b):
            return math.inf
        return float(np.linalg.norm(a.vertices - b.vertices, axis=1).max()) / self.spacing

    def _sample_between(self, index: int, share: float) -> DistanceGrid:
        """Return the grid of the mesh at a `share` of the way from one file to the next."""
        before = self._key_mesh(index).mesh
        after = self._key_mesh(index + 1).mesh
        if share == 0:
            mesh = before
        elif share == 1:
            mesh = after
        else:
            moves = after.vertices - before.vertices
            mesh = _with_vertices(before, before.vertices + share * moves)
        return self._distances(mesh, enclosing([before.bounds, after.bounds]))

    def _interval(self, time: float) -> tuple[int, float]:
        """Return the index of the file before a time, and the share of the way to the next."""
        last = len(self._paths) - 1
        position = min(max(time * self._fps - self._first_frame, 0.0), float(last))
        index = min(int(position), last - 1)
        return index, position - index

    def _is_playing(self, time: float) -> bool:
        """Tell whether a time lies between the first file and the last."""
        return 0 <= time * self._fps - self._first_frame < len(self._paths) - 1

    def pose(self, time: float) -> Array:
        """Return the (4, 4) matrix from the own frame to the files'."""
        index, share = self._interval(time)
        before = self._key_mesh(index).pose
        after = self._key_mesh(index + 1).pose
        spin = spin_between(before[:3, :3], after[:3, :3])
        rotation = rotation_matrix(share * spin) @ before[:3, :3]
        position = before[:3, 3] + share * (after[:3, 3] - before[:3, 3])
        return pose(position, rotation)

    def grid(self, time: float) -> DistanceGrid:
        """Return the distances in the own frame, and how fast they change."""
        index, share = self._interval(time)
        before = self._key_mesh(index).mesh
        after = self._key_mesh(index + 1).mesh
        deformation = max(self._largest_move(self.mesh, mesh) for mesh in (before, after))
        if deformation < _RIGID_TOLERANCE:
            return self._rigid_grid

        move = self._largest_move(before, after)
        follows_vertices = move < math.inf
        blends = max(math.ceil(move / _LONGEST_BLEND), 1) if follows_vertices else 1
        blend = min(int(share * blends), blends - 1)
        start = self._grid_between(index, blend / blends)
        end = self._grid_between(index, (blend + 1) / blends)
        change = end.values - start.values

        if follows_vertices:
            move_in_blend = move / blends
        else:
            is_swept = start.values * end.values <= 0
            move_in_blend = float(change.where(is_swept, 0.0).abs().max())
            if move_in_blend > _LARGEST_CHANGE:
                raise InputError(
                    f"{self._paths[index + 1]}: its triangles are not those of the file before, "
                    f"and its shape differs by over {_LARGEST_CHANGE:g} spacings; export the "
                    "meshes with the same triangles or at a higher time.fps, or raise fluid.spacing"
                )

        blends_per_second = blends * self._fps if self._is_playing(time) else 0.0
        return replace(
            start,
            values=start.values.add(change, alpha=share * blends - blend),
            growth=change * -blends_per_second,
            speed=blends_per_second * move_in_blend,
        )

    def top_speed(self) -> float:
        """Return about the highest speed of any point, in spacings a second."""
        largest = 0.0
        before = self._file_mesh(0)
        for index in range(1, len(self._paths)):
            after = self._file_mesh(index)
            move = self._largest_move(before, after)
            if move == math.inf:
                move = float(np.abs(after.bounds - before.bounds).max()) / self.spacing
            largest = max(largest, move)
            before = after
        return largest * self._fps
