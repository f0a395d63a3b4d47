"""What a particle format's module declares, and the file that its reader is given."""

import functools
import gzip
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from volfluid.core.limits import MOST_UNPACKED, require_memory
from volfluid.core.text import decode
from volfluid.formats.particles.cloud import Cloud, Malformed

_CHUNK, _HEAD = 1 << 26, 1 << 16
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1b-\x1f\x80-\x9f]")


def _bare(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip()


class ParticleFile:
    """A file to read, which may be gzipped.

    Its content is loaded only when a reader asks for it. A reader can use `path` instead, to seek
    in a large file or to open the files beside it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self._start = file.read(_HEAD)
        self.is_zipped = self._start.startswith(b"\x1f\x8b")

    @functools.cached_property
    def head(self) -> bytes:
        """Its first bytes, after any byte-order mark and white space."""
        return _bare(self.data[:_HEAD] if self.is_zipped else self._start)

    @functools.cached_property
    def data(self) -> bytes:
        """All its bytes, unpacked."""
        require_memory(3 * self.path.stat().st_size, "reading it", "split the file")
        if not self.is_zipped:
            return self.path.read_bytes()
        parts: list[bytes] = []
        with gzip.open(self.path) as file:
            while part := file.read(_CHUNK):
                parts.append(part)
                if len(parts) * _CHUNK > MOST_UNPACKED:
                    raise Malformed(f"unpacks to over {MOST_UNPACKED >> 30} GiB; split it")
                require_memory(2 * len(parts) * _CHUNK, "unpacking it", "split the file")
        return b"".join(parts)

    @functools.cached_property
    def text(self) -> str | None:
        """Its content as text, or None if it is binary."""
        text = decode(self.data)
        return None if _CONTROL.search(text, 0, 4096) else text


class Stack(NamedTuple):
    """The frames of a file that holds many, of which any one can be read alone."""

    length: int
    read: Callable[[int], Cloud]


class Format(NamedTuple):
    """A kind of particle file. A module lists those that it reads as `FORMATS`."""

    suffixes: tuple[str, ...]  # by which its files are found in a folder
    read: Callable[[ParticleFile], Cloud]
    magic: tuple[bytes, ...] = ()  # what such a file can start with
    # For a format with no magic. It is asked only if no other format's magic matches.
    recognises: Callable[[ParticleFile], bool] = lambda _: False
    # For a format with a magic. It returns None for a file of one frame, from its header alone.
    stack: Callable[[ParticleFile], Stack | None] = lambda _: None


def one_frame(parse: Callable[[bytes], Cloud]) -> Callable[[ParticleFile], Cloud]:
    """Make a reader from a function that parses a whole file's bytes, from its magic on."""
    return lambda file: parse(_bare(file.data))
