"""Solids that have a mesh for each frame."""

import bisect
import functools
import glob
import re
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.formats.files import file_identity
from volfluid.formats.particles.sequences import find_sequence
from volfluid.scene.physics import MeshFile, Solid
from volfluid.scene.schema import Scene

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


def mesh_files(mesh: MeshFile) -> tuple[list[int], list[Path]]:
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


def is_sequence(solid: Solid) -> bool:
    return solid.mesh is not None and len(mesh_files(solid.mesh)[1]) > 1


def _solid_at(solid: Solid, number: int) -> Solid:
    if solid.mesh is None or Path(solid.mesh.path).is_file():
        return solid
    numbers, paths = mesh_files(solid.mesh)
    path = paths[max(bisect.bisect_right(numbers, number) - 1, 0)]
    mesh = solid.mesh.model_copy(update={"path": str(path), "frames": ()})
    return solid.model_copy(update={"mesh": mesh})


def scene_at(scene: Scene, number: int) -> Scene:
    """Return `scene` with each solid's mesh for one frame. A file stays until the next is due."""
    solids = tuple(_solid_at(solid, number) for solid in scene.solid)
    return scene if solids == scene.solid else scene.model_copy(update={"solid": solids})
