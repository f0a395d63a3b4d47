"""What a particle format's module declares, and the file that its reader is given."""

import contextlib
import functools
import gzip
import io
import math
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from volfluid.core.limits import MOST_FRAMES, MOST_UNPACKED, require_memory
from volfluid.core.text import decode
from volfluid.formats.particles.cloud import Cloud, Malformed

_CHUNK, _HEAD = 1 << 20, 1 << 16
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1b-\x1f\x80-\x9f]")
_XML_PROLOG = re.compile(rb"(?:(?:<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>[]*(?:\[.*?])?\s*>)\s*)*+", re.S)


def _bare(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip()


def from_root_element(data: bytes) -> bytes:
    """Return XML without the declaration and the comments at its start."""
    data = _bare(data)
    prolog = _XML_PROLOG.match(data)
    return data[prolog.end() if prolog else 0 :]


class Selection(NamedTuple):
    """What `[input]` says about where to read."""

    groups: tuple[str, ...] = ()
    root: Path | None = None  # a further folder that links may lead into


WHOLE = Selection()


def _chunks(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    """Yield what a compressed file unpacks to, within the limit."""
    size = 0
    while part := file.read(_CHUNK):
        if (size := size + len(part)) > MOST_UNPACKED:
            raise Malformed(f"unpacks to over {MOST_UNPACKED >> 30} GiB; split it")
        yield part


class ParticleFile:
    """A file to read, which may be gzipped.

    Its content is loaded only when a reader asks for it. A reader can seek in `seekable` instead.
    """

    def __init__(
        self, path: Path, selection: Selection = WHOLE, folder: Path | None = None
    ) -> None:
        self.path, self.selection = path, selection
        self._folder = folder or path.parent.resolve()  # of the file that the user named
        with path.open("rb") as file:
            self._start = file.read(_HEAD)
        self.is_zipped = self._start.startswith(b"\x1f\x8b")

    @functools.cached_property
    def head(self) -> bytes:
        """Its first bytes, after any byte-order mark, white space and XML prolog."""
        if not self.is_zipped:
            return from_root_element(self._start)
        with gzip.open(self.path) as file:
            return from_root_element(file.read(_HEAD))

    @functools.cached_property
    def data(self) -> bytes:
        """All its bytes, unpacked."""
        require_memory(3 * self.path.stat().st_size, "reading it", "split the file")
        if not self.is_zipped:
            return self.path.read_bytes()
        parts: list[bytes] = []
        with gzip.open(self.path) as file:
            for part in _chunks(file):
                parts.append(part)
                require_memory(2 * len(parts) * _CHUNK, "unpacking it", "split the file")
        return b"".join(parts)

    @functools.cached_property
    def text(self) -> str | None:
        """Its content as text, or None if it is binary."""
        text = decode(self.data)
        return None if _CONTROL.search(text, 0, 4096) else text

    @functools.cached_property
    def scratch(self) -> Path:
        """A temporary folder, which lasts as long as this object."""
        folder = tempfile.mkdtemp(prefix="volfluid-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def unpacked(self, stream: IO[bytes] | io.BufferedIOBase, name: str) -> Path:
        """Copy a stream to a temporary file of this name."""
        with stream, (path := self.scratch / name).open("wb") as file:
            file.writelines(_chunks(stream))
        return path

    @functools.cached_property
    def seekable(self) -> Path:
        """The file itself, or an unpacked copy of it."""
        return self.unpacked(gzip.open(self.path), "unpacked") if self.is_zipped else self.path

    def allowed(self, name: str) -> Path:
        """Return the path of a file that this one names. It must lie in the source's folder."""
        path = self.path.parent / name.replace("\\", "/")
        folders = filter(None, [self._folder, self.selection.root])
        if not any(path.resolve().is_relative_to(folder) for folder in folders):
            raise Malformed(
                f"names {name!r}, which lies outside its folder; to allow that, add "
                "--set input.root=FOLDER with a folder that holds it"
            )
        return path

    def linked(self, name: str) -> "ParticleFile":
        if not (path := self.allowed(name)).is_file():
            raise Malformed(f"names {name!r}, which is missing; copy that file too")
        return ParticleFile(path, self.selection, self._folder)


def reachable(file: ParticleFile, links: Callable[[ParticleFile], Sequence[str]]) -> list[Path]:
    """Return a file and all that its `links` lead to. Each is checked before it is opened."""
    found, waiting = {file.path.resolve(): file.path}, [file]
    while waiting:
        for other in map((one := waiting.pop()).linked, links(one)):
            if other.path.resolve() not in found:
                found[other.path.resolve()] = other.path
                waiting.append(other)
    return list(found.values())


class Stack(NamedTuple):
    """A file's frames, of which any one can be read alone."""

    length: int
    read: Callable[[int], Cloud]
    times: Sequence[float] | None = None  # where they are known without reading the frames
    numbers: Sequence[int] | None = None  # where they do not count from 0
    # Those whose content makes up a frame, where that is not the file alone.
    files: Callable[[int], Sequence[Path]] | None = None


def require_frames(count: int) -> None:
    if not 0 < count <= MOST_FRAMES:
        raise Malformed(f"holds {count:,} frames; save from 1 to {MOST_FRAMES:,}")


def time_of(value: Any) -> float:
    """Return the time that an index of files states."""
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(time := float(value)):
            return time
    raise Malformed(f"expected a time in seconds, got {value!r}; correct that entry")


def _only_stacks(_file: ParticleFile) -> Cloud:
    raise AssertionError("a format with no `read` must always give a stack")


class Format(NamedTuple):
    """A kind of particle file. A module lists those that it reads as `FORMATS`."""

    suffixes: tuple[str, ...]  # by which its files are found in a folder
    read: Callable[[ParticleFile], Cloud] = _only_stacks
    magic: tuple[bytes, ...] = ()  # what such a file can start with
    # For a format with no magic. It is asked only if no other format's magic matches.
    recognises: Callable[[ParticleFile], bool] = lambda _: False
    # For a format with a magic. It returns None where `read` will do, from the header alone.
    stack: Callable[[ParticleFile], Stack | None] = lambda _: None
    version: int = 1  # raise it when files that were misread are mended, and they are imported anew


def one_frame(parse: Callable[[bytes], Cloud]) -> Callable[[ParticleFile], Cloud]:
    """Make a reader from a function that parses a whole file's bytes, from its magic on."""
    return lambda file: parse(_bare(file.data))
