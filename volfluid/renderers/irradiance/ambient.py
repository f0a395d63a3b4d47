"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.irradiance.final_gathering

    Ambient = volfluid.renderers.irradiance.final_gathering.Ambient
    Gatherer = volfluid.renderers.irradiance.final_gathering.Gatherer
    gather_ambient = volfluid.renderers.irradiance.final_gathering.gather_ambient
    with_ambient = volfluid.renderers.irradiance.final_gathering.with_ambient
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Ambient": ("volfluid.renderers.irradiance.final_gathering", "Ambient"),
            "Gatherer": ("volfluid.renderers.irradiance.final_gathering", "Gatherer"),
            "gather_ambient": ("volfluid.renderers.irradiance.final_gathering", "gather_ambient"),
            "with_ambient": ("volfluid.renderers.irradiance.final_gathering", "with_ambient"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
