"""The Whitted integrator, which follows both Fresnel branches at every surface.

`integrator.py` has its loop, and `adaptive.py` makes a picture with it.
"""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.integrators.whitted.integrator
    import volfluid.renderers.integrators.whitted.rays

    gatherer = volfluid.renderers.integrators.whitted.integrator.gatherer
    hit_label = volfluid.renderers.integrators.whitted.rays.hit_label
else:

    def __getattr__(name):
        import importlib

        moved = {
            "gatherer": ("volfluid.renderers.integrators.whitted.integrator", "gatherer"),
            "hit_label": ("volfluid.renderers.integrators.whitted.rays", "hit_label"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
