"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.tables.movement

    Motion = volfluid.scene.tables.movement.MotionTable
    SolidKeyframe = volfluid.scene.tables.movement.KeyframeTable
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Motion": ("volfluid.scene.tables.movement", "MotionTable"),
            "SolidKeyframe": ("volfluid.scene.tables.movement", "KeyframeTable"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
