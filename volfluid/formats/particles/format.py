"""What the module of a particle format declares."""

import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from volfluid.formats.checks import MalformedFile
from volfluid.formats.input_file import InputFile, from_first_character
from volfluid.formats.particles.point_cloud import PointCloud


class FrameStack(NamedTuple):
    """The frames of one file, of which any one can be read alone."""

    length: int
    read: Callable[[int], PointCloud]
    times: Sequence[float] | None = None  # where they are known without reading the frames
    numbers: Sequence[int] | None = None  # where they do not count from 0
    # Returns the files whose content makes up a frame, where that is not this file alone.
    files: Callable[[int], Sequence[Path]] | None = None


def time_of(value: Any) -> float:
    """Return the time that an index of files states."""
    with contextlib.suppress(TypeError, ValueError):
        time = float(value)
        if math.isfinite(time):
            return time
    raise MalformedFile(f"expected a time in seconds, got {value!r}; correct that entry")


def _only_stacks(_file: InputFile) -> PointCloud:
    raise AssertionError("a format with no `read` must always give a stack")


class Format(NamedTuple):
    """A kind of particle file. A module lists those that it reads as `FORMATS`.

    Attributes:
        suffixes: by which its files are found in a folder.
        read: returns the frame of a file that holds one.
        magic: the bytes that such a file can start with.
        recognises: tells a file of a format that has no magic. It is asked only if no other
            format's magic matches.
        stack: for a format with a magic, returns the frames of a file that holds many or links to
            other files. It returns None if the header shows that `read` will do.
        version: raise it after mending a misreading, and users' files are imported again.
    """

    suffixes: tuple[str, ...]
    read: Callable[[InputFile], PointCloud] = _only_stacks
    magic: tuple[bytes, ...] = ()
    recognises: Callable[[InputFile], bool] = lambda _: False
    stack: Callable[[InputFile], FrameStack | None] = lambda _: None
    version: int = 1


def one_frame(parse: Callable[[bytes], PointCloud]) -> Callable[[InputFile], PointCloud]:
    """Make a reader from a function that parses a whole file's bytes, from its magic on."""
    return lambda file: parse(from_first_character(file.data))
