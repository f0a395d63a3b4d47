"""Tune the garbage collector, the allocator and imports for a process that runs one command.

These settings are the whole process's, so the library never makes them.
"""

import atexit
import ctypes
import gc
import inspect
import os
import platform
import sys

_LIBRARY_OBJECTS = 400_000  # about as many as importing torch and Quadrants makes

# The numbers of glibc's `mallopt` parameters, from malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_MIB = 1 << 20


def _freeze_library_objects() -> None:
    """Put off the first collection until the libraries are imported, and exempt their objects.

    Those live as long as the process, so scanning them, at the start or at exit, is waste.
    """
    usual_threshold = gc.get_threshold()

    def before_first_collection(_phase: str, _info: object) -> None:
        gc.callbacks.remove(before_first_collection)
        gc.freeze()
        gc.set_threshold(*usual_threshold)

    gc.set_threshold(_LIBRARY_OBJECTS)
    gc.callbacks.append(before_first_collection)
    atexit.register(gc.freeze)


def _keep_freed_memory() -> None:
    """Have glibc reuse freed tensors' memory. Giving it back costs page faults in the next step."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 256 * _MIB)
        mallopt(_M_TOP_PAD, 16 * _MIB)
        mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)


def _name_the_import_machinery() -> None:
    """Tell `inspect` which module the frames of Python's importer belong to.

    Quadrants asks for the source of such a frame some 170 times as it is imported. That has no
    file, so `inspect` would search all of torch's modules each time, for 0.16 s in all.
    """
    inspect.modulesbyfile.setdefault("<frozen importlib._bootstrap>", "importlib._bootstrap")


def start_quickly() -> None:
    """Call this before torch is imported. If an application has imported it, nothing changes."""
    if "torch" in sys.modules:
        return
    _freeze_library_objects()
    _keep_freed_memory()
    _name_the_import_machinery()
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or NumPy's idle threads spin
