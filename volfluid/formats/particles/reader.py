"""Tell a particle file's format from its content, and read it."""

import contextlib
import csv
import importlib
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.host import own_torch_modes
from volfluid.core.particles import Particles
from volfluid.formats.files import cached_by_file
from volfluid.formats.particles.cloud import Cloud, Malformed
from volfluid.formats.particles.format import Format, ParticleFile, Stack

# Each of these modules defines `FORMATS`. Those with no magic are tried in this order.
_MODULES = (
    "vtk",
    "ply",
    "houdini",
    "refused",
    "classic_geo",
    "arrays",
    "json_text",
    "text",
)
FORMATS: list[Format] = [
    one for name in _MODULES for one in importlib.import_module(f"{__package__}.{name}").FORMATS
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


def _opened(path: Path) -> ParticleFile:
    try:
        return ParticleFile(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None


def _by_magic(file: ParticleFile) -> Format | None:
    return next((one for one in FORMATS if file.head.startswith(one.magic)), None)


@cached_by_file(2)
def open_stack(path: Path) -> Stack | None:
    """Return the frames of a file that holds many, or else None."""
    file = _opened(path)
    with blaming(path):
        return known.stack(file) if (known := _by_magic(file)) else None


def read_cloud(path: Path, index: int | None = None) -> Cloud:
    """Return the frame of a file that holds one, or the frame at an `index` of one with many."""
    file, stack = _opened(path), open_stack(path)
    with blaming(path):
        if stack and (index is not None or stack.length == 1):
            return stack.read(index or 0)
        if stack:
            raise Malformed(
                f"holds {stack.length:,} frames; name it alone as the source, or open it with "
                "vf.Sequence"
            )
        if file.head or file.data:
            known = _by_magic(file) or next(one for one in FORMATS if one.recognises(file))
            return known.read(file)
        if path.suffix.lower() == ".xyz":  # which has no header
            return Cloud(np.zeros((0, 3)))
        raise Malformed("is empty; export or copy it again")


@own_torch_modes()
def read_particles(path: str | Path) -> Particles:
    """Read one particle file of any known format, with its coordinates as the file has them."""
    cloud = read_cloud(Path(path))
    if cloud.notice:
        log.warning(f"{path}: {cloud.notice}")
    with blaming(Path(path)):
        return cloud.particles()
