"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.pipeline.request

    split_methods = volfluid.pipeline.request.split_methods
else:

    def __getattr__(name):
        import importlib

        moved = {"split_methods": ("volfluid.pipeline.request", "split_methods")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
