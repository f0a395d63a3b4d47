"""Start pyrender: on Linux through EGL, with no display, and elsewhere in a hidden window."""

import functools
import importlib
import importlib.util
import os
import sys
from typing import Any

import numpy as np

from volfluid.core.errors import VolfluidError

USES_EGL = sys.platform == "linux"
MISSING = (
    "mesh-raster needs EGL, which does not start here; on Debian or Ubuntu, run "
    "'apt-get install libegl1 libgl1 libgl1-mesa-dri'"
    if USES_EGL
    else "mesh-raster needs OpenGL 3.3 in a hidden window, which does not open here; run it from a "
    "desktop session, with a graphics driver installed"
)


@functools.cache
def _start() -> tuple[Any, Any] | Exception:
    if USES_EGL:  # without this variable, pyrender takes the platform's own context from pyglet
        os.environ.setdefault("PYOPENGL_PLATFORM", "egl")
    vars(np).setdefault("infty", np.inf)  # pyrender still uses this name
    if importlib.util.find_spec("triton"):  # loading it after EGL's own LLVM crashes the process
        importlib.import_module("triton")
    try:
        import pyrender

        return pyrender, pyrender.OffscreenRenderer(1, 1)
    except Exception as error:  # noqa: BLE001 - each missing library fails with a type of its own
        return error


def has_opengl() -> bool:
    return not isinstance(_start(), Exception)


def rasteriser() -> tuple[Any, Any]:
    """Return the pyrender module, and the process's one offscreen renderer."""
    started = _start()
    if isinstance(started, Exception):
        raise VolfluidError(MISSING) from started
    return started
