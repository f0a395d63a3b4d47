"""Tell a particle file's format from its content, and read it."""

import contextlib
import importlib
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.particles import Particles, with_spacing
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.formats.checks import MalformedFile, errors_naming
from volfluid.formats.files import cached_by_file
from volfluid.formats.input_file import DEFAULT_OPTIONS, InputFile, ReadOptions, open_file
from volfluid.formats.particles.conventions import apply_conventions, survey_frames
from volfluid.formats.particles.format import Format, FrameStack
from volfluid.formats.particles.point_cloud import PointCloud

# Each of these modules defines `FORMATS`. Those with no magic are tried in this order.
_MODULES = (
    "vtk",
    "vtk_parts",
    "hdf5",
    "xdmf",
    "usd",
    "lammps",
    "ply",
    "houdini",
    "refused",
    "classic_geo",
    "arrays",
    "json_text",
    "wavefront",
    "text",
)
FORMATS: list[Format] = [
    one
    for name in _MODULES
    for one in importlib.import_module(f"{__package__}.readers.{name}").FORMATS
]


def _by_magic(file: InputFile) -> Format | None:
    return next((one for one in FORMATS if file.head.startswith(one.magic)), None)


def reader_version(path: Path) -> int:
    """Return the `version` of the format that a file's name stands for."""
    suffixes = {suffix.lower() for suffix in path.suffixes}
    return max((one.version for one in FORMATS if suffixes & set(one.suffixes)), default=1)


def has_magic(path: Path) -> bool:
    """Tell whether a file starts as one of a known format does."""
    with contextlib.suppress(InputError), errors_naming(path):
        return _by_magic(open_file(path)) is not None
    return False


@cached_by_file(2)
def _opened_stack(path: Path, options: ReadOptions) -> tuple[FrameStack, InputFile] | None:
    """The file is kept with its stack, which may read from the file's temporary copies."""
    file = open_file(path, options)
    with errors_naming(path):
        known = _by_magic(file)
        stack = known.stack(file) if known else None
    return (stack, file) if stack else None


def open_stack(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> FrameStack | None:
    """Return the frames of a file that can hold many or can name other files, or else None."""
    opened = _opened_stack(path, options)
    return opened[0] if opened else None


def frame_files(path: Path, index: int | None, options: ReadOptions) -> list[Path]:
    """Return the files whose content makes up a frame."""
    stack = open_stack(path, options)
    with errors_naming(frame_label(path, index)):
        return list(stack.files(index or 0)) if stack and stack.files else [path]


def frame_label(path: Path, index: int | None) -> str:
    return str(path) if index is None else f"{path}, frame {index}"


def read_cloud(
    path: Path, index: int | None = None, options: ReadOptions = DEFAULT_OPTIONS
) -> PointCloud:
    """Return the frame of a file that holds one, or the frame at an `index` of one with many."""
    stack = open_stack(path, options)
    cloud = _read_whole(path) if stack is None else _read_from(stack, path, index)
    return cloud if math.isfinite(cloud.time or 0) else replace(cloud, time=None)


def _read_from(stack: FrameStack, path: Path, index: int | None) -> PointCloud:
    with errors_naming(frame_label(path, index)):
        if index is not None or stack.length == 1:
            cloud = stack.read(index or 0)
            return replace(cloud, time=stack.times[index or 0]) if stack.times else cloud
        raise MalformedFile(
            f"holds {stack.length:,} frames; name it alone as the source, or open it with "
            "vf.Sequence"
        )


@cached_by_file(1)  # the first pass and the import both ask for it
def _read_whole(path: Path) -> PointCloud:
    file = open_file(path)
    with errors_naming(path):
        if file.head or file.data:
            known = _by_magic(file) or next(one for one in FORMATS if one.recognises(file))
            return known.read(file)
        if path.suffix.lower() in (".xyz", ".obj"):  # which have no header
            return PointCloud(np.zeros((0, 3)))
        raise MalformedFile("is empty; export or copy it again")


@own_torch_modes()
def read_particles(path: str | Path) -> Particles:
    """Read one particle file of any known format, in the file's own axes and unit of length.

    Velocities are in that unit per second, whatever unit the file has them in.
    """
    cloud = read_cloud(Path(path))
    cloud = cloud.in_one_unit(cloud.stated.length or 1.0)
    with errors_naming(Path(path)):
        as_stored = cloud.particles()
        survey = survey_frames([as_stored], needs_spacing=False)
        particles = apply_conventions(as_stored, survey.conventions, survey.spacing)
    for notice in filter(None, [cloud.notice, *survey.notices]):
        log.warning(f"{path}: " + notice)
    return with_spacing(particles, survey.spacing) if survey.spacing else particles
