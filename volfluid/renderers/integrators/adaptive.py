"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.integrators.whitted.adaptive

    Detail = volfluid.renderers.integrators.whitted.adaptive.Detail
    render_adaptive = volfluid.renderers.integrators.whitted.adaptive.render_adaptive
    supersample = volfluid.renderers.integrators.whitted.adaptive.supersample
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Detail": ("volfluid.renderers.integrators.whitted.adaptive", "Detail"),
            "render_adaptive": (
                "volfluid.renderers.integrators.whitted.adaptive",
                "render_adaptive",
            ),
            "supersample": ("volfluid.renderers.integrators.whitted.adaptive", "supersample"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
