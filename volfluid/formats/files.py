"""Write files so that a reader never sees half of one, and notice when a file has changed."""

import contextlib
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

from volfluid.core.errors import VolfluidError
from volfluid.core.options import option

PARTIAL = ".partial-"  # how the name of a file starts while it is being written
F = TypeVar("F", bound=Callable[..., Any])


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
