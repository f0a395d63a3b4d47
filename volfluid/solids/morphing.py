"""A solid with a mesh for each frame, as a simulation needs it: at any time between them.

Its motion is split into the rigid one that fits best (Kabsch, 1976), and what is left. That rest
blends the distances of two meshes. Where the files share their triangles, meshes are put between
them until no vertex moves more than a fraction of a spacing.
"""

import functools
import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.maths.bounds import enclosing
from volfluid.scene.settings import MeshShape
from volfluid.solids.mesh_distance import BAND, DistanceGrid, sample_distances
from volfluid.solids.mesh_sequences import mesh_files
from volfluid.solids.parts import parts_of
from volfluid.solids.shapes import Array, inverse, pose, scaled_mesh, spin_between, turn
from volfluid.solids.temporary import takes_tables

if TYPE_CHECKING:
    import trimesh

_RIGID, _STRIDE = 0.02, 0.5  # spacings that a vertex may move: as none, and in one blend


class _Key(NamedTuple):
    """One file."""

    pose: Array  # (4, 4) from the solid's own frame to the file's
    mesh: "trimesh.Trimesh"  # in the own frame


def _match(a: "trimesh.Trimesh", b: "trimesh.Trimesh") -> bool:
    """Tell whether two meshes have the same faces. A polygon that bends may be split anew."""
    if len(a.vertices) != len(b.vertices) or len(a.faces) != len(b.faces):
        return False
    differs = (a.faces != b.faces).any(1)
    has_same_corners = np.array_equal(np.unique(a.faces[differs]), np.unique(b.faces[differs]))
    return has_same_corners and bool(differs.mean() < 0.5)


def _with_vertices(mesh: "trimesh.Trimesh", vertices: Array) -> "trimesh.Trimesh":
    return type(mesh)(vertices, mesh.faces, process=False)


class Morph:
    """The meshes of one solid, in metres. Its own frame lies at the centre of the first."""

    @takes_tables
    def __init__(self, files: MeshShape, spacing: float, fps: float, is_container: bool) -> None:
        self._files, self._spacing, self._fps = files, spacing, fps
        self._is_container = is_container
        numbers, self._paths = mesh_files(files)
        self._first = numbers[0]
        if numbers != list(range(self._first, self._first + len(numbers))):
            raise InputError(
                f"{files.path}: its numbers have gaps, and a simulation needs a mesh for each "
                "frame; export every frame, or number them in turn with mesh.frames"
            )
        self._key = functools.lru_cache(4)(self._read)
        self._grid = functools.lru_cache(4)(self._sample)
        self.mesh = self._key(0).mesh
        self._rigid = self._distances(self.mesh, self.mesh.bounds)

    def _distances(self, mesh: "trimesh.Trimesh", bounds: Array) -> DistanceGrid:
        return sample_distances(parts_of(mesh, self._is_container), self._spacing, bounds)

    def _read(self, index: int) -> _Key:
        from scipy.spatial.transform import Rotation

        first, mesh = (scaled_mesh(self._paths[i], self._files.scale) for i in (0, index))
        placed = pose(mesh.centroid, np.eye(3))
        if _match(first, mesh):
            own, given = (one.vertices - one.vertices.mean(0) for one in (first, mesh))
            placed = pose(mesh.vertices.mean(0), Rotation.align_vectors(given, own)[0].as_matrix())
        back = inverse(placed)
        return _Key(placed, _with_vertices(mesh, mesh.vertices @ back[:3, :3].T + back[:3, 3]))

    def _apart(self, a: "trimesh.Trimesh", b: "trimesh.Trimesh") -> float:
        """Return how many spacings a vertex moves at most, or infinity if none can be followed."""
        moves = a.vertices - b.vertices if _match(a, b) else np.full((1, 3), math.inf)
        return float(np.linalg.norm(moves, axis=1).max()) / self._spacing

    def _sample(self, index: int, share: float) -> DistanceGrid:
        a, b = self._key(index).mesh, self._key(index + 1).mesh
        mesh = b if share else a
        if 0 < share < 1:
            mesh = _with_vertices(a, a.vertices + share * (b.vertices - a.vertices))
        return self._distances(mesh, enclosing([a.bounds, b.bounds]))

    def _place(self, time: float) -> tuple[int, float]:
        at = min(max(time * self._fps - self._first, 0.0), len(self._paths) - 1.0)
        index = min(int(at), len(self._paths) - 2)
        return index, at - index

    def pose(self, time: float) -> Array:
        """Return the (4, 4) matrix from the own frame to the files'."""
        index, share = self._place(time)
        a, b = self._key(index).pose, self._key(index + 1).pose
        rotation = turn(share * spin_between(a[:3, :3], b[:3, :3])) @ a[:3, :3]
        return pose((a + share * (b - a))[:3, 3], rotation)

    def grid(self, time: float) -> DistanceGrid:
        """Return the distances in the own frame, and how fast they change."""
        index, share = self._place(time)
        a, b = self._key(index).mesh, self._key(index + 1).mesh
        if max(self._apart(self.mesh, a), self._apart(self.mesh, b)) < _RIGID:
            return self._rigid
        apart = self._apart(a, b)
        parts = max(math.ceil(apart / _STRIDE), 1) if apart < math.inf else 1
        part = min(int(share * parts), parts - 1)
        start, end = self._grid(index, part / parts), self._grid(index, (part + 1) / parts)
        change = end.values - start.values
        most = float((change * (start.values * end.values <= 0)).abs().max())
        if apart == math.inf and most > BAND - 1:
            raise InputError(
                f"{self._paths[index + 1]}: its triangles are not those of the file before, and "
                f"its shape differs by over {BAND - 1:g} spacings; export the meshes with the same "
                "triangles or at a higher time.fps, or raise fluid.spacing"
            )
        pace = parts * self._fps * (0 <= time * self._fps - self._first < len(self._paths) - 1)
        values = start.values.add(change, alpha=share * parts - part)
        speed = pace * (most if apart == math.inf else apart / parts)
        return replace(start, values=values, growth=change * -pace, speed=speed)

    def top_speed(self) -> float:
        """Return about the highest speed of any point, in spacings a second."""
        most, before = 0.0, scaled_mesh(self._paths[0], self._files.scale)
        for path in self._paths[1:]:
            mesh = scaled_mesh(path, self._files.scale)
            bounds = float(np.abs(mesh.bounds - before.bounds).max()) / self._spacing
            apart, before = self._apart(before, mesh), mesh
            most = max(most, apart if apart < math.inf else bounds)
        return most * self._fps
