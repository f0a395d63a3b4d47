"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.color.ramp

    ramp = volfluid.core.color.ramp.ramp
else:

    def __getattr__(name):
        import importlib

        moved = {"ramp": ("volfluid.core.color.ramp", "ramp")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
