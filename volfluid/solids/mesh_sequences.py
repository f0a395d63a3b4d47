"""Solids that have a mesh for each frame."""

import bisect
import functools
import glob
import re
from dataclasses import replace
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.formats.files import file_identity
from volfluid.formats.particles.sequences import find_sequence
from volfluid.scene.physics import Solid
from volfluid.scene.schema import Scene
from volfluid.scene.settings import BoundarySettings, MeshShape, SolidSettings
from volfluid.solids.temporary import takes_tables

_SUFFIX = re.compile(r"\.\w+$")


@functools.lru_cache(64)
def _listed(pattern: Path, _folder: object) -> tuple[list[int], list[Path]]:
    entries = find_sequence(f"{glob.escape(str(pattern.parent))}/{pattern.name}", _SUFFIX)
    if not entries:
        raise InputError(f"{pattern}: matches no file; check the path")
    return [entry.number for entry in entries], [entry.path for entry in entries]


def numbered_files(pattern: Path) -> tuple[list[int], list[Path]]:
    """Return the numbers and the paths of the files that a glob matches in one folder."""
    return _listed(pattern, file_identity(pattern.parent))


@takes_tables
def mesh_files(mesh: MeshShape) -> tuple[list[int], list[Path]]:
    """Return the frame from which each of a mesh's files is shown, and those files."""
    if (path := Path(mesh.path)).is_file():
        return [0], [path]
    numbers, paths = numbered_files(path)
    if mesh.frames and (len(mesh.frames) != len(paths) or sorted(mesh.frames) != list(mesh.frames)):
        raise InputError(
            f"{path}: matches {len(paths)} files; give mesh.frames as many rising numbers, or "
            "remove that key"
        )
    return list(mesh.frames) or numbers, paths


@takes_tables
def is_sequence(solid: SolidSettings) -> bool:
    """Tell whether a solid has a mesh for each frame."""
    return isinstance(solid.shape, MeshShape) and len(mesh_files(solid.shape)[1]) > 1


def file_at(mesh: MeshShape, number: int) -> Path:
    """Return the file that a frame shows. A file stays until the next is due."""
    numbers, paths = mesh_files(mesh)
    return paths[max(bisect.bisect_right(numbers, number) - 1, 0)]


def boundaries_at(boundaries: BoundarySettings, number: int) -> BoundarySettings:
    """Return the boundaries with each solid's mesh for one frame."""
    solids = list(boundaries.solids)
    for index, solid in enumerate(solids):
        shape = solid.shape
        if isinstance(shape, MeshShape) and not Path(shape.path).is_file():
            shown = replace(shape, path=str(file_at(shape, number)), frames=())
            solids[index] = replace(solid, shape=shown)
    return replace(boundaries, solids=tuple(solids))


def _solid_at(solid: Solid, number: int) -> Solid:
    if solid.mesh is None or Path(solid.mesh.path).is_file():
        return solid
    path = file_at(MeshShape(solid.mesh.path, frames=solid.mesh.frames), number)
    mesh = solid.mesh.model_copy(update={"path": str(path), "frames": ()})
    return solid.model_copy(update={"mesh": mesh})


def scene_at(scene: Scene, number: int) -> Scene:
    """Return `scene` with each solid's mesh for one frame. A file stays until the next is due."""
    solids = tuple(_solid_at(solid, number) for solid in scene.solid)
    return scene if solids == scene.solid else scene.model_copy(update={"solid": solids})
