"""TEMPORARY."""

from volfluid.scene.tables.camera import CameraTable as Camera

_KEPT = Camera


# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.tables.camera
    import volfluid.scene.tables.environment

    Camera = volfluid.scene.tables.camera.CameraTable
    Floor = volfluid.scene.tables.environment.FloorTable
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Camera": ("volfluid.scene.tables.camera", "CameraTable"),
            "Floor": ("volfluid.scene.tables.environment", "FloorTable"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
