"""A file of particles or of a mesh as its reader sees it: unpacked, and with its links checked."""

import functools
import gzip
import io
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from volfluid.core.errors import InputError
from volfluid.core.limits import require_memory
from volfluid.core.options import setting
from volfluid.core.text import decode
from volfluid.formats.checks import MalformedFile, require_unpackable

_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 16
_GZIP_MAGIC = b"\x1f\x8b"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1b-\x1f\x80-\x9f]")
_XML_PROLOG = re.compile(rb"(?:(?:<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>[]*(?:\[.*?])?\s*>)\s*)*+", re.S)


def from_first_character(data: bytes) -> bytes:
    """Return a file's bytes without the byte-order mark and the white space at its start."""
    return data.removeprefix(_BYTE_ORDER_MARK).lstrip()


def from_root_element(data: bytes) -> bytes:
    """Return XML without the declaration and the comments at its start."""
    data = from_first_character(data)
    prolog = _XML_PROLOG.match(data)
    return data[prolog.end() :] if prolog else data


class ReadOptions(NamedTuple):
    """The keys of a scene's `[input]` that say where to read."""

    groups: tuple[str, ...] = ()  # the groups that hold the liquid; by default they are guessed
    root: Path | None = None  # a further folder that links may lead into


DEFAULT_OPTIONS = ReadOptions()


def _chunks(stream: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    """Yield what a compressed file unpacks to, within the limit."""
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        require_unpackable(size)
        yield chunk


class InputFile:
    """A file to read, which may be gzipped.

    Its content is loaded only when a reader asks for it. A reader can seek in `seekable` instead.
    Links may lead into `folder`, which is that of the file that the user named.
    """

    def __init__(
        self, path: Path, options: ReadOptions = DEFAULT_OPTIONS, folder: Path | None = None
    ) -> None:
        self.path = path
        self.options = options
        self._folder = folder or path.parent.resolve()
        with path.open("rb") as file:
            self._start = file.read(_HEAD_BYTES)
        self.is_zipped = self._start.startswith(_GZIP_MAGIC)

    @functools.cached_property
    def head(self) -> bytes:
        """Its first bytes, after any byte-order mark, white space and XML prolog."""
        if not self.is_zipped:
            return from_root_element(self._start)
        with gzip.open(self.path) as file:
            return from_root_element(file.read(_HEAD_BYTES))

    @functools.cached_property
    def data(self) -> bytes:
        """All its bytes, unpacked."""
        require_memory(3 * self.path.stat().st_size, "reading it", "split the file")
        if not self.is_zipped:
            return self.path.read_bytes()
        chunks: list[bytes] = []
        with gzip.open(self.path) as file:
            for chunk in _chunks(file):
                chunks.append(chunk)
                require_memory(2 * len(chunks) * _CHUNK_BYTES, "unpacking it", "split the file")
        return b"".join(chunks)

    @functools.cached_property
    def text(self) -> str | None:
        """Its content as text, or None if it is binary."""
        text = decode(self.data)
        return None if _CONTROL_CHARACTER.search(text, 0, 4096) else text

    @functools.cached_property
    def scratch(self) -> Path:
        """A temporary folder, which lasts as long as this object."""
        folder = tempfile.mkdtemp(prefix="volfluid-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    def unpacked(self, stream: IO[bytes] | io.BufferedIOBase, name: str) -> Path:
        """Copy a stream to a temporary file of this name, and return that file's path."""
        path = self.scratch / name
        with stream, path.open("wb") as file:
            file.writelines(_chunks(stream))
        return path

    @functools.cached_property
    def seekable(self) -> Path:
        """The file itself, or an unpacked copy of it."""
        if self.is_zipped:
            return self.unpacked(gzip.open(self.path), "unpacked")
        return self.path

    def link_path(self, name: str) -> Path:
        """Return the path of a file that this one names. It must lie in an allowed folder."""
        path = self.path.parent / name.replace("\\", "/")
        folders = filter(None, [self._folder, self.options.root])
        if not any(path.resolve().is_relative_to(folder) for folder in folders):
            raise MalformedFile(
                f"names {name!r}, which lies outside its folder; to allow that, add "
                + setting("input.root", "FOLDER")
                + " with a folder that holds it"
            )
        return path

    def linked(self, name: str) -> "InputFile":
        """Open a file that this one names."""
        path = self.link_path(name)
        if not path.is_file():
            raise MalformedFile(f"names {name!r}, which is missing; copy that file too")
        return InputFile(path, self.options, self._folder)


def open_file(path: Path, options: ReadOptions = DEFAULT_OPTIONS) -> InputFile:
    """Open a file that the user has named."""
    try:
        return InputFile(path, options)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; check the path") from None


def with_linked_files(file: InputFile, links: Callable[[InputFile], Sequence[str]]) -> list[Path]:
    """Return a file and all that its `links` lead to. Each is checked before it is opened."""
    found = {file.path.resolve(): file.path}
    waiting = [file]
    while waiting:
        current = waiting.pop()
        for name in links(current):
            other = current.linked(name)
            if other.path.resolve() not in found:
                found[other.path.resolve()] = other.path
                waiting.append(other)
    return list(found.values())
