"""The built-in render methods. Each is a module that defines `METHOD`, and a line below."""

import importlib

from volfluid.renderers.method import Method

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

BUILT_IN: dict[str, Method] = {
    name: importlib.import_module(f"{__name__}.{name.replace('-', '_')}").METHOD for name in _NAMES
}
