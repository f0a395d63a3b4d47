"""The built-in render methods. Each is a module that defines `METHOD`, and a line below."""

import importlib

from volfluid.renderers.method import Method

# As on the command line. A module's name has "_" for "-".
_NAMES = (
    "mesh-raster",
    "mesh-trace",
    "raymarch",
    "screen",
    "particles",
    "surface",
    "scatter",
    "pathtrace",
    "texture",
)


def _load(name: str) -> Method:
    module = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    method: Method = module.METHOD
    return method


BUILT_IN = {name: _load(name) for name in _NAMES}
