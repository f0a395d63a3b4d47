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
from typing import Any

from volfluid.core.errors import InputError

_ONE_AT_A_TIME = threading.Lock()
_PATIENCE, _SLOWEST = 120.0, 1e6  # seconds, and bytes a second: a damaged file can make them loop


_SETTINGS = {
    "USDC_USE_PREAD": "1",  # USD would map a whole file, and so keep every frame that it has read
    "PXR_WORK_THREAD_LIMIT": "2",  # each thread counts toward its limit on memory
    "OPENBLAS_NUM_THREADS": "1",
}
_helpers: dict[tuple[int, str], "subprocess.Popen[bytes]"] = {}  # by their owner, and their module


def _started() -> "subprocess.Popen[bytes]":
    command, pipe = [sys.executable, str(Path(__file__).with_name("serve.py"))], subprocess.PIPE
    helper = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=os.environ | _SETTINGS
    )
    owner = os.getpid()
    atexit.register(lambda: _end(helper) if os.getpid() == owner else None)
    return helper


def _end(helper: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(BrokenPipeError), helper:
        helper.kill()


def ask(function: str, path: Path, *arguments: Any) -> Any:
    """Return what a `function` such as "vtk_files.points" gives for a file.

    The error does not name the file. A helper that gives no answer is replaced.
    """
    with _ONE_AT_A_TIME:
        key, answer = (os.getpid(), function.split(".")[0]), None  # a fork must not share one
        helper = _helpers[key] = _helpers.get(key) or _started()
        assert helper.stdin is not None
        assert helper.stdout is not None
        watch = threading.Timer(_PATIENCE + path.stat().st_size / _SLOWEST, helper.kill)
        try:
            watch.start()
            with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
                pickle.dump((function, str(path.absolute()), *arguments), helper.stdin)
                helper.stdin.flush()
                answer = pickle.load(helper.stdout)
        finally:
            watch.cancel()
            if answer is None:
                _end(_helpers.pop(key))
    result, complaint = answer or (None, "its reader crashed")
    if complaint is not None:
        raise InputError(f"is cut short or damaged ({complaint[:120]!r}); copy it again")
    return result
