"""Refuse a file that is damaged or too large, with a message that names the file and the cure."""

import contextlib
import csv
import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_FRAMES, MOST_PARTICLES, MOST_UNPACKED, require_memory

# What parsing damaged bytes raises, where no check has named the damage.
_PARSING_ERRORS = (
    ValueError, LookupError, TypeError, EOFError, OverflowError, RecursionError, StopIteration,
    SyntaxError, NotImplementedError, RuntimeError, OSError, struct.error, zlib.error, csv.Error,
    zipfile.BadZipFile, tokenize.TokenError,
)  # fmt: skip
# Estimates of the memory that reading takes, copies included.
_BYTES_PER_PARTICLE = 100
_BYTES_PER_NUMBER = 16


class MalformedFile(InputError):
    """What is wrong with a file's contents, and the cure. `errors_naming` adds the file's name."""


@contextlib.contextmanager
def errors_naming(path: Path | str) -> Iterator[None]:
    """Turn what goes wrong with a file's contents into an error that names the file."""
    try:
        with np.errstate(all="ignore"):
            yield
    except InputError as error:
        raise InputError(f"{path}: " + error.message) from None
    except _PARSING_ERRORS as error:
        detail = " ".join(str(error).split())[:100] or type(error).__name__
        raise InputError(f"{path}: is cut short or damaged ({detail}); copy it again") from error


def too_few_particles(count: int) -> MalformedFile:
    """Return the error for a file that holds fewer than the `count` in its header."""
    return MalformedFile(
        f"its header claims {count:,} particles, more than the file holds; it was probably "
        "cut short, so export or copy it again"
    )


def _require_readable(count: int) -> None:
    if count > MOST_PARTICLES:
        raise MalformedFile(
            f"holds {count:,} particles, and the limit is {MOST_PARTICLES:,}; split it"
        )
    require_memory(_BYTES_PER_PARTICLE * count, f"reading {count:,} particles", "split the file")


def require_count(count: int, available: int, per_particle: float) -> None:
    """Check the number of particles that a header claims, before memory is allocated for them.

    The file has `available` bytes or numbers left, and each particle takes `per_particle` of those.
    """
    if count < 0 or count * per_particle > available:
        raise too_few_particles(count)
    _require_readable(count)


def require_room(shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse a frame's arrays if they are too large, however well the file compresses them."""
    lengths = [length for shape in shapes.values() for length in shape]
    _require_readable(max(lengths, default=0))
    numbers = sum(math.prod(shape) for shape in shapes.values())
    require_memory(_BYTES_PER_NUMBER * numbers, "reading it", "split the file")


def require_frames(count: int) -> None:
    """Refuse a file with no frames, or with more than the limit."""
    if not 0 < count <= MOST_FRAMES:
        raise MalformedFile(f"holds {count:,} frames; save from 1 to {MOST_FRAMES:,}")


def require_unpackable(size: int) -> None:
    """Refuse a compressed file that unpacks to this many bytes, if that is over the limit."""
    if size > MOST_UNPACKED:
        raise MalformedFile(f"unpacks to over {MOST_UNPACKED >> 30} GiB; split it")
