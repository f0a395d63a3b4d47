"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.integrators.photon_mapping

    photon_lighting = volfluid.renderers.integrators.photon_mapping.random_caustics
    traced_lighting = volfluid.renderers.integrators.photon_mapping.traced_lighting
else:

    def __getattr__(name):
        import importlib

        moved = {
            "photon_lighting": ("volfluid.renderers.integrators.photon_mapping", "random_caustics"),
            "traced_lighting": ("volfluid.renderers.integrators.photon_mapping", "traced_lighting"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
