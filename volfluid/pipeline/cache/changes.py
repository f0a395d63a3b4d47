"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.pipeline.cache.notices

    listed = volfluid.pipeline.cache.notices.listed
else:

    def __getattr__(name):
        import importlib

        moved = {"listed": ("volfluid.pipeline.cache.notices", "listed")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
