"""Call VTK, HDF5 and USD in processes of their own, since they can crash on a damaged file.

The other modules of this folder run there. They import nothing from volfluid, so that a helper
starts without torch.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any, cast

from volfluid.core.errors import InputError

_ONE_AT_A_TIME = threading.Lock()
# A damaged file can make a library loop, so each call has a timeout that grows with the file.
_LEAST_TIMEOUT = 120.0  # seconds
_SLOWEST_READING = 1e6  # bytes a second

_ENVIRONMENT = {
    "USDC_USE_PREAD": "1",  # USD would map a whole file, and so keep every frame that it has read
    "PXR_WORK_THREAD_LIMIT": "2",  # each thread counts toward its limit on memory
    "OPENBLAS_NUM_THREADS": "1",
}
_helpers: dict[tuple[int, str], "subprocess.Popen[bytes]"] = {}  # by their owner, and their module


def _started() -> "subprocess.Popen[bytes]":
    """Start a helper, which ends when this process does."""
    helper = subprocess.Popen(
        [sys.executable, str(Path(__file__).with_name("serve.py"))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ENVIRONMENT,
    )
    owner = os.getpid()
    atexit.register(lambda: _end(helper) if os.getpid() == owner else None)
    return helper


def _end(helper: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(BrokenPipeError), helper:
        helper.kill()


def _exchange(helper: "subprocess.Popen[bytes]", request: object, timeout: float) -> Any:
    """Send a request and return the answer, or None if the helper crashes or takes too long."""
    requests = cast(IO[bytes], helper.stdin)
    answers = cast(IO[bytes], helper.stdout)
    watchdog = threading.Timer(timeout, helper.kill)
    try:
        watchdog.start()
        pickle.dump(request, requests)
        requests.flush()
        return pickle.load(answers)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        return None
    finally:
        watchdog.cancel()


def call_helper(function: str, path: Path, *arguments: Any) -> Any:
    """Return what a `function` such as "vtk_files.points" gives for a file.

    The error does not name the file. A helper that gives no answer is replaced.
    """
    module, _ = function.split(".")
    key = os.getpid(), module  # a fork must not share its parent's helper
    timeout = _LEAST_TIMEOUT + path.stat().st_size / _SLOWEST_READING
    with _ONE_AT_A_TIME:
        if key not in _helpers:
            _helpers[key] = _started()
        answer = None
        try:
            answer = _exchange(_helpers[key], (function, str(path.absolute()), *arguments), timeout)
        finally:
            if answer is None:
                _end(_helpers.pop(key))

    result, complaint = answer or (None, "its reader crashed")
    if complaint is not None:
        raise InputError(f"is cut short or damaged ({complaint[:120]!r}); copy it again")
    return result
