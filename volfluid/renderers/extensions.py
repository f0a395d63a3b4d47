"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.api.extensions

    Extension = volfluid.renderers.api.extensions.Extension
    surfaced_by = volfluid.renderers.api.extensions.surfaced_by
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Extension": ("volfluid.renderers.api.extensions", "Extension"),
            "surfaced_by": ("volfluid.renderers.api.extensions", "surfaced_by"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
