"""Solids that have a mesh for each frame."""

import bisect
import glob
import re
from dataclasses import replace
from pathlib import Path

from volfluid.core.errors import InputError
from volfluid.formats.files import cached_by_file
from volfluid.formats.particles.sequences import find_sequence
from volfluid.scene.settings import BoundarySettings, MeshShape, SolidSettings

_ANY_SUFFIX = re.compile(r"\.\w+$")


@cached_by_file(64)
def _matching(folder: Path, pattern: str) -> tuple[list[int], list[Path]]:
    entries = find_sequence(f"{glob.escape(str(folder))}/{pattern}", _ANY_SUFFIX)
    if not entries:
        raise InputError(f"{folder / pattern}: matches no file; check the path")
    return [entry.number for entry in entries], [entry.path for entry in entries]


def numbered_files(pattern: Path) -> tuple[list[int], list[Path]]:
    """Return the numbers and the paths of the files that a glob matches in one folder."""
    return _matching(pattern.parent, pattern.name)


def mesh_files(mesh: MeshShape) -> tuple[list[int], list[Path]]:
    """Return the frame from which each of a mesh's files is shown, and those files."""
    path = Path(mesh.path)
    if path.is_file():
        return [0], [path]
    numbers, paths = numbered_files(path)
    if not mesh.frames:
        return numbers, paths

    frames = list(mesh.frames)
    if len(frames) != len(paths) or frames != sorted(frames):
        raise InputError(
            f"{path}: matches {len(paths)} files; give mesh.frames as many rising numbers, or "
            "remove that key"
        )
    return frames, paths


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
    if tuple(solids) == boundaries.solids:
        return boundaries  # with what is kept on it
    return replace(boundaries, solids=tuple(solids))
