"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.irradiance.final_gathering

    Gatherer = volfluid.renderers.irradiance.final_gathering.Gatherer
else:

    def __getattr__(name):
        import importlib

        moved = {"Gatherer": ("volfluid.renderers.irradiance.final_gathering", "Gatherer")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
