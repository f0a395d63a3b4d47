"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.samplers.directions
    import volfluid.renderers.samplers.independent

    about = volfluid.renderers.samplers.directions.direction_about
    cosine_direction = volfluid.renderers.samplers.directions.sample_cosine_hemisphere
    to_unit = volfluid.renderers.samplers.independent.to_unit
else:

    def __getattr__(name):
        import importlib

        moved = {
            "about": ("volfluid.renderers.samplers.directions", "direction_about"),
            "cosine_direction": (
                "volfluid.renderers.samplers.directions",
                "sample_cosine_hemisphere",
            ),
            "to_unit": ("volfluid.renderers.samplers.independent", "to_unit"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
