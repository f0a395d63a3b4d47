"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.statistics.spacing

    estimate_spacing = volfluid.core.statistics.spacing.estimate_spacing
    neighbourhoods = volfluid.core.statistics.spacing.neighbourhoods
    plane_of = volfluid.core.statistics.spacing.plane_of
else:

    def __getattr__(name):
        import importlib

        moved = {
            "estimate_spacing": ("volfluid.core.statistics.spacing", "estimate_spacing"),
            "neighbourhoods": ("volfluid.core.statistics.spacing", "neighbourhoods"),
            "plane_of": ("volfluid.core.statistics.spacing", "plane_of"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
