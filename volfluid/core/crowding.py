"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.statistics.crowding

    require_uncrowded = volfluid.core.statistics.crowding.require_uncrowded
else:

    def __getattr__(name):
        import importlib

        moved = {"require_uncrowded": ("volfluid.core.statistics.crowding", "require_uncrowded")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
