"""What a mesh stands for: the union of its closed parts, and its open parts as thin shells.

A closed part is solid whichever way it is wound. It is a cavity only if it lies wholly within a
part that is wound the other way.
"""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.mesh_readers.pieces import joined
from volfluid.solids.cracks import stitched
from volfluid.solids.topology import Indices, signed_volume, split_faces

if TYPE_CHECKING:
    import trimesh

WALL = 0.012  # the thickness of a glass tank or a container, over the cube root of its volume
_LONGEST_MITRE = 3.0  # how many thicknesses a wall may stand out at a sharp corner
_ROUNDING = 1e-6  # the share of an area or a volume that counts as none


@dataclass(frozen=True, eq=False)
class Parts:
    """A mesh, as what is solid and what is only a sheet. One of the two may be missing."""

    closed: "trimesh.Trimesh | None"  # the surface of all that is solid, wound outward
    shells: "trimesh.Trimesh | None"
    vessels: "trimesh.Trimesh | None" = None  # of a container: the room that its walls enclose

    @functools.cached_property
    def surface(self) -> "trimesh.Trimesh":
        """All that is drawn: the faces of `closed`, and then those of `shells`.

        A container is glass, which has no sheets.
        """
        if self.closed is None:
            assert self.shells is not None
            return self.shells
        if self.shells is None or self.vessels is not None:
            return self.closed
        vertices = np.vstack([self.closed.vertices, self.shells.vertices])
        faces = np.vstack([self.closed.faces, self.shells.faces + len(self.closed.vertices)])
        return _mesh(vertices, faces)

    @functools.cached_property
    def outline(self) -> "trimesh.Trimesh | None":
        """`closed` without the surfaces of its cavities."""
        if self.closed is None:
            return None
        surfaces, _ = _split(self.closed)
        return joined([one.mesh for one in surfaces if not one.is_inward])

    @property
    def first_shell(self) -> int:
        """The index in `surface` from which on the faces are those of shells."""
        return 0 if self.closed is None else len(self.closed.faces)

    @property
    def body(self) -> "trimesh.Trimesh | None":
        """`closed`, if it is the greater part of the mesh, and so gives its volume and its mass."""
        if self.closed is None or self.shells is None:
            return self.closed
        return self.closed if self.closed.area > self.shells.area else None


def _mesh(vertices: NDArray[np.float64], faces: Indices) -> "trimesh.Trimesh":
    """Return a mesh of some `faces`, with only the vertices that they use."""
    import trimesh

    used, renumbered = np.unique(faces, return_inverse=True)
    return trimesh.Trimesh(vertices[used], renumbered.reshape(-1, 3), process=False)


def _manifold(mesh: "trimesh.Trimesh") -> Any:
    import manifold3d

    arrays: Any = np.array(mesh.vertices), np.array(mesh.faces, np.uint64)
    return manifold3d.Manifold(manifold3d.Mesh64(*arrays))


def _union(solids: Iterable[Any]) -> "trimesh.Trimesh":
    import manifold3d

    union = manifold3d.Manifold.batch_boolean(list(solids), manifold3d.OpType.Add).to_mesh64()
    return _mesh(np.array(union.vert_properties), np.array(union.tri_verts, np.int64))


class _Part:
    """One closed surface. Its `mesh` is wound outward, even if it `is_inward` in the file."""

    def __init__(self, vertices: NDArray[np.float64], faces: Indices) -> None:
        volume = signed_volume(vertices, faces)
        self.is_inward = volume < 0
        self.volume = abs(volume)
        self.mesh = _mesh(vertices, faces[:, ::-1] if self.is_inward else faces)

    @functools.cached_property
    def solid(self) -> Any:
        return _manifold(self.mesh)

    def surrounds(self, other: "_Part") -> bool:
        """Tell whether `other` lies within this part and nowhere touches its surface."""
        area = (self.solid - other.solid).surface_area()
        return math.isclose(
            area - self.solid.surface_area(), other.solid.surface_area(), rel_tol=_ROUNDING
        )

    def overlaps(self, other: "_Part") -> bool:
        return bool((self.solid ^ other.solid).volume() > _ROUNDING * other.volume)

    def walls(self) -> Any:
        """Return thin walls that stand around this part."""
        mesh = self.mesh.copy()
        cosines = np.einsum("fcx,fx->fc", mesh.vertex_normals[mesh.faces], mesh.face_normals)
        is_face = mesh.face_normals.any(1)  # one with no area has no normal
        least = np.ones(len(mesh.vertices))
        np.minimum.at(least, mesh.faces[is_face], cosines[is_face])
        offsets = WALL * np.cbrt(self.volume) / least.clip(min=1 / _LONGEST_MITRE)
        mesh.vertices = mesh.vertices + offsets[:, None] * mesh.vertex_normals
        return _manifold(mesh) - self.solid


def _is_obstacle(part: _Part, vessel: _Part) -> bool:
    """Tell a body in a vessel that faces inward from the cavity of a wall that is inside out."""
    return vessel.is_inward and 2 * part.volume < vessel.volume


def _without_cavities(parts: list[_Part], is_container: bool) -> dict[_Part, Any]:
    """Return the solid parts, each less its cavities. The `parts` come by falling volume."""
    lows, highs = np.stack([part.mesh.bounds for part in parts], axis=1)
    is_inward = np.array([part.is_inward for part in parts])
    solids: dict[_Part, Any] = {}
    for index, part in enumerate(parts):
        is_around = (lows < lows[index]).all(1) & (highs > highs[index]).all(1)
        candidates = np.flatnonzero(is_around & (is_inward != part.is_inward))
        smallest_first = [parts[one] for one in candidates[::-1] if parts[one] in solids]
        host = next((one for one in smallest_first if one.surrounds(part)), None)
        if host is None or (is_container and _is_obstacle(part, host)):
            solids[part] = part.solid
        else:
            solids[host] -= part.solid
    return solids


def _container(solids: dict[_Part, Any], shells: "trimesh.Trimesh | None") -> Parts:
    """Find the rooms for the liquid, and the walls around them.

    A cavity is a room, which has its walls already. Elsewhere the outermost parts are rooms, and
    get thin walls. Parts that reach into a room stay obstacles.
    """
    surfaces, _ = _split(_union(solids.values()))
    rooms = [one for one in surfaces if one.is_inward]
    vessels = [one for one in surfaces if any(one.overlaps(room) for room in rooms)]
    pieces = []
    for part, solid in solids.items():
        if any(vessel.overlaps(part) for vessel in vessels):
            pieces.append(solid)
        else:
            rooms.append(part)
            vessels.append(part)
            pieces.append(part.walls())
    return Parts(_union(pieces), shells, _union(room.solid for room in rooms))


def _split(mesh: "trimesh.Trimesh") -> tuple[list[_Part], Indices]:
    """Return the parts that are closed, or closed but for cracks, and all other faces."""
    vertices = np.asarray(mesh.vertices)
    surfaces, open_faces = split_faces(vertices, np.asarray(mesh.faces, np.int64))
    mended = stitched(vertices, open_faces)
    if not np.array_equal(mended, open_faces):
        cracked, still_open = split_faces(vertices, mended)
        if cracked:
            surfaces += cracked
            open_faces = still_open
    parts = [_Part(vertices, faces) for faces in surfaces]
    return sorted(parts, key=lambda part: -part.volume), open_faces


@functools.lru_cache(maxsize=64)
def parts_of(mesh: "trimesh.Trimesh", is_container: bool) -> Parts:
    """Find a mesh's parts. Those of a container are its walls, and the obstacles within them."""
    parts, open_faces = _split(mesh)
    if not parts:
        return Parts(None, mesh)
    shells = _mesh(np.asarray(mesh.vertices), open_faces) if len(open_faces) else None
    if len(parts) == 1 and not is_container:
        return Parts(parts[0].mesh, shells)
    solids = _without_cavities(parts, is_container)
    return _container(solids, shells) if is_container else Parts(_union(solids.values()), shells)
