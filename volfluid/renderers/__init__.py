"""The render methods, and the camera, optics and environment that they share."""

# TEMPORARY: all below
import importlib
import sys
import types

for _old, _new in {"registry": "api.registry", "pinhole": "api.camera"}.items():

    def _find(name: str, new: str = _new) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        home = {"Size": "cameras.view", "check_drawable": "api.checks"}.get(name, new)
        return getattr(importlib.import_module(f"{__name__}.{home}"), name)

    _module = types.ModuleType(f"{__name__}.{_old}")
    vars(_module)["__getattr__"] = _find
    sys.modules[_module.__name__] = globals()[_old] = _module
