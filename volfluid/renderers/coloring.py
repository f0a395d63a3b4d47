"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.methods.coloring

    foreseen_range = volfluid.renderers.methods.coloring.foreseen_range
else:

    def __getattr__(name):
        import importlib

        moved = {"foreseen_range": ("volfluid.renderers.methods.coloring", "foreseen_range")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
