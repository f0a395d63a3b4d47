"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.integrators.path.passes

    surface_sampler = volfluid.renderers.integrators.path.passes.liquid_passes
    volume_sampler = volfluid.renderers.integrators.path.passes.smoke_passes
else:

    def __getattr__(name):
        import importlib

        moved = {
            "surface_sampler": ("volfluid.renderers.integrators.path.passes", "liquid_passes"),
            "volume_sampler": ("volfluid.renderers.integrators.path.passes", "smoke_passes"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
