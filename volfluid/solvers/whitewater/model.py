"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solvers.whitewater.step

    require_velocities = volfluid.solvers.whitewater.step.require_velocities
else:

    def __getattr__(name):
        import importlib

        moved = {"require_velocities": ("volfluid.solvers.whitewater.step", "require_velocities")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
