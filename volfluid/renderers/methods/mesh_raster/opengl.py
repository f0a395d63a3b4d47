"""Start pyrender: on Linux through EGL, with no display, and elsewhere in a hidden window."""

import functools
import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from volfluid.core.errors import VolfluidError

USES_EGL = sys.platform == "linux"
if USES_EGL:
    MISSING = (
        "mesh-raster needs EGL, which does not start here; on Debian or Ubuntu, run "
        "'apt-get install libegl1 libgl1 libgl1-mesa-dri'"
    )
else:
    MISSING = (
        "mesh-raster needs OpenGL 3.3 in a hidden window, which does not open here; run it from a "
        "desktop session, with a graphics driver installed"
    )


class OpenGl(NamedTuple):
    """pyrender, and the one OpenGL context of the process."""

    pyrender: ModuleType
    offscreen: Any  # a `pyrender.OffscreenRenderer`; pyrender has no type hints


@functools.cache
def _start() -> OpenGl | Exception:
    """Open the context, or return why that failed. Either is tried only once."""
    if USES_EGL:  # without this variable, pyrender takes the platform's own context from pyglet
        os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    vars(np).setdefault("infty", np.inf)  # pyrender still uses this name, which NumPy 2 has dropped
    if importlib.util.find_spec("triton"):  # loading it after EGL's own LLVM crashes the process
        importlib.import_module("triton")
    try:
        import pyrender

        return OpenGl(pyrender, pyrender.OffscreenRenderer(1, 1))
    except Exception as error:  # noqa: BLE001 - each missing library fails with a type of its own
        return error


def has_opengl() -> bool:
    return not isinstance(_start(), Exception)


def require_opengl() -> OpenGl:
    """Return the context, or say what this machine lacks."""
    started = _start()
    if isinstance(started, Exception):
        raise VolfluidError(MISSING) from started
    return started
