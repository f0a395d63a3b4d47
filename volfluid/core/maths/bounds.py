"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.statistics.bounds

    bulk_bounds = volfluid.core.statistics.bounds.bulk_bounds
    enclosing = volfluid.core.statistics.bounds.enclosing
else:

    def __getattr__(name):
        import importlib

        moved = {
            "bulk_bounds": ("volfluid.core.statistics.bounds", "bulk_bounds"),
            "enclosing": ("volfluid.core.statistics.bounds", "enclosing"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
