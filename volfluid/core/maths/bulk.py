"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.statistics.bulk

    Bulk = volfluid.core.statistics.bulk.BulkHull
else:

    def __getattr__(name):
        import importlib

        moved = {"Bulk": ("volfluid.core.statistics.bulk", "BulkHull")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
