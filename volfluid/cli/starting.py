"""Shorten the start and the end of a process that runs one command, and no code of the user's."""

import atexit
import ctypes
import gc
import importlib
import inspect
import os
import platform
import sys
from types import ModuleType
from typing import Any

_LIBRARY_OBJECTS = 400_000  # about as many as the imports make
# Only `torch.compile` and `torch.export` need these, which are a quarter of importing torch.
_POSTPONED = "torch._meta_registrations", "torch.export"
# glibc's M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD. Memory given back costs page faults.
_MALLOC = {-1: 256 << 20, -2: 16 << 20, -3: 32 << 20}


class _Postponed(ModuleType):
    """Stands in for a module until something in it is used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__path__":  # as `inspect` asks of every module
            raise AttributeError(name)
        if sys.modules[self.__name__] is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), name)


def _module_of(thing: Any, file: str | None = None, search: Any = inspect.getmodule) -> Any:
    """Do as `inspect.getmodule`, which for a frame would look at the files of all modules."""
    is_frame = inspect.isframe(thing)
    return sys.modules.get(thing.f_globals.get("__name__")) if is_frame else search(thing, file)


def _collect_later() -> None:
    """Spare the garbage collector the libraries' objects, at the start and at the end."""
    usual = gc.get_threshold()

    def resume(phase: str, _: object) -> None:
        if phase == "stop":
            gc.callbacks.remove(resume)
            gc.freeze()
            gc.set_threshold(*usual)

    gc.set_threshold(_LIBRARY_OBJECTS)
    gc.callbacks.append(resume)
    atexit.register(gc.freeze)


def start_quickly() -> None:
    """Call this before torch is imported. In a host that has imported it, nothing changes."""
    if "torch" in sys.modules:
        return
    _collect_later()
    sys.modules.update({name: _Postponed(name) for name in _POSTPONED})
    vars(inspect)["getmodule"] = _module_of
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or NumPy's idle threads spin
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC.items():
            ctypes.CDLL(None).mallopt(option, value)
