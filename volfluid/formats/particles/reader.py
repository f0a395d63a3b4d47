"""Tell a particle file's format from its content, and read it."""

import contextlib
import csv
import importlib
import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.host import own_torch_modes
from volfluid.core.particles import Particles
from volfluid.formats.files import cached_by_file
from volfluid.formats.particles.cloud import Cloud, Malformed
from volfluid.formats.particles.conventions import conformed, first_look
from volfluid.formats.particles.format import WHOLE, Format, ParticleFile, Selection, Stack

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
# What parsing damaged bytes raises, where no check has named the damage.
_DAMAGE = (
    ValueError, LookupError, TypeError, EOFError, OverflowError, RecursionError, StopIteration,
    SyntaxError, NotImplementedError, RuntimeError, OSError, struct.error, zlib.error, csv.Error,
    zipfile.BadZipFile, tokenize.TokenError,
)  # fmt: skip


@contextlib.contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """Turn what goes wrong with a file's contents into an error that names the file."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (Malformed, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        detail = " ".join(str(error).split())[:100] or type(error).__name__
        raise InputError(f"{path}: is cut short or damaged ({detail}); copy it again") from error


def open_file(path: Path, selection: Selection = WHOLE) -> ParticleFile:
    try:
        return ParticleFile(path, selection)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None


def _by_magic(file: ParticleFile) -> Format | None:
    return next((one for one in FORMATS if file.head.startswith(one.magic)), None)


def reader_version(path: Path) -> int:
    """Return the `version` of the format that a file's name stands for."""
    suffixes = {suffix.lower() for suffix in path.suffixes}
    return max((one.version for one in FORMATS if suffixes & set(one.suffixes)), default=1)


def has_magic(path: Path) -> bool:
    """Tell whether a file starts as one of a known format does."""
    with contextlib.suppress(InputError), blaming(path):
        return _by_magic(open_file(path)) is not None
    return False


@cached_by_file(2)
def _opened_stack(path: Path, selection: Selection) -> tuple[Stack, ParticleFile] | None:
    """The file is kept with its stack, which may read from the file's temporary copies."""
    file = open_file(path, selection)
    with blaming(path):
        stack = known.stack(file) if (known := _by_magic(file)) else None
    return (stack, file) if stack else None


def open_stack(path: Path, selection: Selection = WHOLE) -> Stack | None:
    """Return the frames of a file that can hold many or can name other files, or else None."""
    return opened[0] if (opened := _opened_stack(path, selection)) else None


def frame_files(path: Path, index: int | None, selection: Selection) -> list[Path]:
    """Return the files whose content makes up a frame."""
    stack = open_stack(path, selection)
    with blaming(frame_label(path, index)):
        return list(stack.files(index or 0)) if stack and stack.files else [path]


def frame_label(path: Path, index: int | None) -> str:
    return str(path) if index is None else f"{path}, frame {index}"


def read_cloud(path: Path, index: int | None = None, selection: Selection = WHOLE) -> Cloud:
    """Return the frame of a file that holds one, or the frame at an `index` of one with many."""
    stack = open_stack(path, selection)
    cloud = _read_whole(path) if stack is None else _read_from(stack, path, index)
    return cloud if math.isfinite(cloud.time or 0) else replace(cloud, time=None)


def _read_from(stack: Stack, path: Path, index: int | None) -> Cloud:
    with blaming(frame_label(path, index)):
        if index is not None or stack.length == 1:
            cloud = stack.read(index or 0)
            return replace(cloud, time=stack.times[index or 0]) if stack.times else cloud
        raise Malformed(
            f"holds {stack.length:,} frames; name it alone as the source, or open it with "
            "vf.Sequence"
        )


@cached_by_file(1)  # the first pass and the import both ask for it
def _read_whole(path: Path) -> Cloud:
    file = open_file(path)
    with blaming(path):
        if file.head or file.data:
            known = _by_magic(file) or next(one for one in FORMATS if one.recognises(file))
            return known.read(file)
        if path.suffix.lower() in (".xyz", ".obj"):  # which have no header
            return Cloud(np.zeros((0, 3)))
        raise Malformed("is empty; export or copy it again")


@own_torch_modes()
def read_particles(path: str | Path) -> Particles:
    """Read one particle file of any known format, in the file's own axes and unit of length.

    Velocities are in that unit per second, whatever unit the file has them in.
    """
    cloud = read_cloud(Path(path))
    cloud = cloud.in_one_unit(cloud.stated.length or 1.0)
    with blaming(Path(path)):
        spacing, conventions, notices = first_look(
            [given := cloud.particles()], needs_spacing=False
        )
        particles = conformed(given, conventions, spacing)
    for notice in filter(None, [cloud.notice, *notices]):
        log.warning(f"{path}: {notice}")
    particles._spacing = spacing or particles._spacing
    return particles
