"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.loading.overlays

    overlaid = volfluid.scene.loading.overlays.overlaid
else:

    def __getattr__(name):
        import importlib

        moved = {"overlaid": ("volfluid.scene.loading.overlays", "overlaid")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
