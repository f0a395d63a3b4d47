"""Write files so that a reader never sees half of one, and notice when a file has changed."""

import contextlib
import functools
import hashlib
import io
import json
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

from volfluid.core.errors import VolfluidError
from volfluid.core.options import option

PARTIAL = ".partial-"  # how the name of a file starts while it is being written
F = TypeVar("F", bound=Callable[..., Any])
_WORTH_A_THREAD = 1 << 20  # bytes, which take about half a millisecond to hash


def file_identity(path: Path) -> tuple[str, int, int]:
    """Return a file's name, size and modification time, which tell that it has changed."""
    if not path.exists():
        return path.name, 0, 0
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns


def name_within(path: Path, folder: Path) -> str | None:
    """Return a path relative to a folder, with forward slashes, or None if it lies outside."""
    path = path.resolve()
    folder = folder.resolve()
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else None


def cached_by_file(size: int) -> Callable[[F], F]:
    """Keep a function's last `size` results, each until a `Path` among its arguments changes."""

    def decorate(function: F) -> F:
        cached = functools.lru_cache(size)(lambda _identities, *args: function(*args))

        @functools.wraps(function)
        def call(*args: Any) -> Any:
            identities = tuple(file_identity(arg) for arg in args if isinstance(arg, Path))
            return cached(identities, *args)

        return cast(F, call)

    return decorate


@cached_by_file(4096)
def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary name to write to, and rename it to `path` if all goes well."""
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    except OSError as error:
        raise VolfluidError(
            f"{path}: cannot be written: {error.strerror or error}; free some space, or choose "
            "another folder with " + option("output")
        ) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink(missing_ok=True)


class DigestingStream(io.RawIOBase):
    """Passes bytes on to a file, and finds its `file_digest` on the way. It cannot seek.

    Hashing takes longer than writing, so a long piece is hashed on another thread meanwhile.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._hash = hashlib.sha256()
        self._hasher = ThreadPoolExecutor(1)
        self._pending: list[Future[None]] = []

    def write(self, data: Any) -> int:
        piece = bytes(data)  # which copies only what the caller could change later
        is_long = len(piece) >= _WORTH_A_THREAD
        if is_long:
            self._catch_up()  # or all the pieces would wait in memory
        if is_long or self._pending:
            self._pending.append(self._hasher.submit(self._hash.update, piece))
        else:
            self._hash.update(piece)
        return self._file.write(piece)

    def digest(self) -> str:
        """Return the SHA-256 of all that has been written."""
        self._catch_up()
        return self._hash.hexdigest()

    def close(self) -> None:
        self._hasher.shutdown()
        super().close()

    def _catch_up(self) -> None:
        while self._pending:
            self._pending.pop().result()


def copy_file(source: Path, path: Path) -> None:
    with atomic_write(path) as partial:
        shutil.copyfile(source, partial)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, "utf-8", "replace")  # a file's name may be no Unicode


def write_bytes(path: Path, *parts: bytes | memoryview) -> None:
    with atomic_write(path) as partial, partial.open("wb") as file:
        file.writelines(parts)


def write_json(path: Path, data: object) -> None:
    write_text(path, json.dumps(data, indent=1, allow_nan=False) + "\n")
