"""The folder in which compiled kernels are kept from one process to the next."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

_STALE_LOCK_SECONDS = 60.0  # Quadrants holds a lock for about one second


def usual_cache_folder() -> Path:
    """Return volfluid's folder in the user's cache, which may not exist or be writable."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "volfluid"


def cache_folder() -> Path:
    """Return a writable folder for compiled kernels. Quadrants aborts on a read-only one."""
    with contextlib.suppress(OSError):
        usual_cache_folder().mkdir(parents=True, exist_ok=True)
        if os.access(usual_cache_folder(), os.W_OK):
            return usual_cache_folder()
    return Path(tempfile.mkdtemp(prefix="volfluid-kernels-"))


def remove_stale_locks(folder: Path) -> None:
    """Remove the locks of a process that was killed, which would keep the cache shut for good.

    Quadrants has one lock for its kernels, and one for the PTX of each kind of GPU.
    """
    for lock in [*folder.glob("*/qdcache.lock"), *folder.glob("ptx_cache_sm_*/ptxcache.lock")]:
        with contextlib.suppress(OSError):
            if time.time() - lock.stat().st_mtime > _STALE_LOCK_SECONDS:
                lock.unlink()
