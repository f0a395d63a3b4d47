"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.integrators.path.progressive

    converged = volfluid.renderers.integrators.path.progressive.sample_until_converged
else:

    def __getattr__(name):
        import importlib

        moved = {
            "converged": (
                "volfluid.renderers.integrators.path.progressive",
                "sample_until_converged",
            )
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
