"""What a mesh stands for: the union of its closed parts, and its open parts as thin shells.

A closed part is solid whichever way it is wound. It is a cavity only if it lies wholly within a
part that is wound the other way.
"""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.mesh_readers.pieces import joined
from volfluid.scene.memo import memoized_on_argument
from volfluid.solids.meshes.cracks import stitched
from volfluid.solids.meshes.topology import Indices, signed_volume, split_faces

if TYPE_CHECKING:
    import trimesh

Manifold: TypeAlias = Any  # manifold3d's solid, for which - is a difference and ^ an intersection

WALL = 0.012  # the thickness of a glass tank or a container, over the cube root of its volume
_LONGEST_MITRE = 3.0  # how many thicknesses a wall may stand out at a sharp corner
_ROUNDING = 1e-6  # the share of an area or a volume that counts as none


@dataclass(frozen=True, eq=False)
class Parts:
    """A mesh, as what is solid and what is only a sheet. One of the two may be missing."""

    surface: "trimesh.Trimesh"  # all that is drawn: the faces of `closed`, and then of `shells`
    closed: "trimesh.Trimesh | None"  # the surface of all that is solid, wound outward
    shells: "trimesh.Trimesh | None"  # the open parts
    vessels: "trimesh.Trimesh | None" = None  # of a container: the room that its walls enclose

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


def _concatenated(first: "trimesh.Trimesh", second: "trimesh.Trimesh") -> "trimesh.Trimesh":
    vertices = np.vstack([first.vertices, second.vertices])
    faces = np.vstack([first.faces, second.faces + len(first.vertices)])
    return _mesh(vertices, faces)


def _manifold(mesh: "trimesh.Trimesh") -> Manifold:
    import manifold3d

    arrays: Any = np.array(mesh.vertices), np.array(mesh.faces, np.uint64)
    return manifold3d.Manifold(manifold3d.Mesh64(*arrays))


def _union(solids: Iterable[Manifold]) -> "trimesh.Trimesh":
    import manifold3d

    union = manifold3d.Manifold.batch_boolean(list(solids), manifold3d.OpType.Add).to_mesh64()
    return _mesh(np.array(union.vert_properties), np.array(union.tri_verts, np.int64))


class _ClosedPart:
    """One closed surface. Its `mesh` is wound outward, even if it `is_inward` in the file."""

    def __init__(self, vertices: NDArray[np.float64], faces: Indices) -> None:
        volume = signed_volume(vertices, faces)
        self.is_inward = volume < 0
        self.volume = abs(volume)
        self.mesh = _mesh(vertices, faces[:, ::-1] if self.is_inward else faces)

    @functools.cached_property
    def solid(self) -> Manifold:
        return _manifold(self.mesh)

    def surrounds(self, other: "_ClosedPart") -> bool:
        """Tell whether `other` lies within this part and nowhere touches its surface."""
        # Only then does cutting it out add all of its area.
        added_area = (self.solid - other.solid).surface_area() - self.solid.surface_area()
        return math.isclose(added_area, other.solid.surface_area(), rel_tol=_ROUNDING)

    def overlaps(self, other: "_ClosedPart") -> bool:
        return bool((self.solid ^ other.solid).volume() > _ROUNDING * other.volume)

    def walls(self) -> Manifold:
        """Return thin walls that stand around this part.

        Each vertex moves out along its normal, and further at a corner, as in a mitre joint.
        """
        mesh = self.mesh.copy()
        cosines = np.einsum("fcx,fx->fc", mesh.vertex_normals[mesh.faces], mesh.face_normals)
        is_face = mesh.face_normals.any(1)  # one with no area has no normal
        least_cosines = np.ones(len(mesh.vertices))
        np.minimum.at(least_cosines, mesh.faces[is_face], cosines[is_face])

        offsets = WALL * np.cbrt(self.volume) / least_cosines.clip(min=1 / _LONGEST_MITRE)
        mesh.vertices = mesh.vertices + offsets[:, None] * mesh.vertex_normals
        return _manifold(mesh) - self.solid


def _is_obstacle(part: _ClosedPart, vessel: _ClosedPart) -> bool:
    """Tell whether a part within a container is a body in it, and not the cavity of its wall.

    A vessel is wound inward if it is a simulation's boundary, or if it is inside out. In the
    second case its cavity fills most of it.
    """
    return vessel.is_inward and 2 * part.volume < vessel.volume


def _without_cavities(parts: list[_ClosedPart], is_container: bool) -> dict[_ClosedPart, Manifold]:
    """Return the solid parts, each less its cavities. The `parts` come by falling volume."""
    lows, highs = np.stack([part.mesh.bounds for part in parts], axis=1)
    is_inward = np.array([part.is_inward for part in parts])
    solids: dict[_ClosedPart, Manifold] = {}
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


def _container(solids: dict[_ClosedPart, Manifold], shells: "trimesh.Trimesh | None") -> Parts:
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

    walls = _union(pieces)  # only these are drawn: a container is glass, which has no sheets
    return Parts(walls, walls, shells, vessels=_union(room.solid for room in rooms))


def _split(mesh: "trimesh.Trimesh") -> tuple[list[_ClosedPart], Indices]:
    """Return the parts that are closed, or closed but for cracks, and all other faces."""
    vertices = np.asarray(mesh.vertices)
    surfaces, open_faces = split_faces(vertices, np.asarray(mesh.faces, np.int64))
    mended = stitched(vertices, open_faces)
    if not np.array_equal(mended, open_faces):
        cracked, still_open = split_faces(vertices, mended)
        if cracked:
            surfaces += cracked
            open_faces = still_open
    parts = [_ClosedPart(vertices, faces) for faces in surfaces]
    return sorted(parts, key=lambda part: -part.volume), open_faces


@memoized_on_argument
def parts_of(mesh: "trimesh.Trimesh", is_container: bool) -> Parts:
    """Find a mesh's parts. Those of a container are its walls, and the obstacles within them."""
    parts, open_faces = _split(mesh)
    if not parts:
        return Parts(surface=mesh, closed=None, shells=mesh)
    shells = _mesh(np.asarray(mesh.vertices), open_faces) if len(open_faces) else None
    if is_container:
        return _container(_without_cavities(parts, is_container), shells)

    if len(parts) == 1:
        closed = parts[0].mesh
    else:
        closed = _union(_without_cavities(parts, is_container).values())
    surface = closed if shells is None else _concatenated(closed, shells)
    return Parts(surface, closed, shells)
