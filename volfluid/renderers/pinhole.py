"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.api.camera

    Camera = volfluid.renderers.api.camera.Camera
else:

    def __getattr__(name):
        import importlib

        moved = {"Camera": ("volfluid.renderers.api.camera", "Camera")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
