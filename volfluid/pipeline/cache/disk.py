"""A run folder's file operations, which neither a kill nor a full disk leaves half done."""

import contextlib
import errno
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from volfluid.core.errors import InputError
from volfluid.formats.files import atomic_write
from volfluid.pipeline.layout.paths import LOCK_FILE, OTHER_FOLDER

_PNG_END = b"IEND\xaeB`\x82"  # the last chunk of every PNG
_DISK_FULL = errno.ENOSPC, errno.EDQUOT


@contextlib.contextmanager
def folder_lock(folder: Path, *, allow_full_disk: bool) -> Iterator[None]:
    """Hold a folder against other runs. It is made if need be.

    With `allow_full_disk`, a lock file that finds no room is done without, since nobody holds it.
    """
    lock = filelock.FileLock(folder / LOCK_FILE, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another run is using it; wait, or " + OTHER_FOLDER) from None
    except OSError as error:
        if not (allow_full_disk and error.errno in _DISK_FULL):
            problem = f"{folder}: cannot be written: {error.strerror}; "
            raise InputError(problem + OTHER_FOLDER) from None

    try:
        yield
    finally:
        lock.release()


def status_of(path: Path) -> tuple[int, int]:
    """Return a file's size in bytes, and its modification time in nanoseconds."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def looks_complete(path: Path) -> bool:
    """Check what can be checked of a file that has no recorded hash: that it is not cut short."""
    if path.suffix == ".png":
        return path.read_bytes().endswith(_PNG_END)
    if path.suffix == ".npz":
        return zipfile.is_zipfile(path)
    return True


def copy_with_times(path: Path, target: Path) -> None:
    with atomic_write(target) as partial:
        shutil.copy2(path, partial)


def move(path: Path, target: Path) -> None:
    """Move a file, also between disks. Unlike `shutil.move`, it never leaves half a `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy_with_times(path, target)
        path.unlink()
