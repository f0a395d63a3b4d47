"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.formats.writers.usd

    Writer = volfluid.formats.writers.usd.UsdWriter
else:

    def __getattr__(name):
        import importlib

        moved = {"Writer": ("volfluid.formats.writers.usd", "UsdWriter")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
