"""Where compiled kernels are kept. `fingerprint` tells whether they are still right."""

import contextlib
import dataclasses
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

_ABANDONED = 60.0  # seconds; Quadrants holds a lock for about one


def usual_cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "volfluid"


def cache_folder() -> Path:
    """Return a writable folder for compiled kernels. Quadrants aborts on a read-only one."""
    with contextlib.suppress(OSError):
        usual_cache_folder().mkdir(parents=True, exist_ok=True)
        if os.access(usual_cache_folder(), os.W_OK):
            return usual_cache_folder()
    return Path(tempfile.mkdtemp(prefix="volfluid-kernels-"))


def unlocked(folder: Path) -> Path:
    """Remove the locks of a process that was killed, which would keep the cache shut for good.

    Quadrants has one for its kernels, and one for the PTX of each kind of GPU.
    """
    for lock in [*folder.glob("*/qdcache.lock"), *folder.glob("ptx_cache_sm_*/ptxcache.lock")]:
        with contextlib.suppress(OSError):
            if time.time() - lock.stat().st_mtime > _ABANDONED:
                lock.unlink()
    return folder


def keyable(argument: Any) -> Any:
    """Return a kernel's argument with its vectors as arrays, since a key cannot hold a tuple."""
    if dataclasses.is_dataclass(argument) and not isinstance(argument, type):
        return dataclasses.replace(argument, **{k: keyable(v) for k, v in vars(argument).items()})
    return np.array(argument, float) if isinstance(argument, tuple | list) else argument
