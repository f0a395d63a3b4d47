"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.defaults.environment

    PRESETS = volfluid.scene.defaults.environment.PRESETS
    SUNSHINE = volfluid.scene.defaults.environment.SUNSHINE
    mean_reflectance = volfluid.scene.defaults.environment.mean_reflectance
else:

    def __getattr__(name):
        import importlib

        moved = {
            "PRESETS": ("volfluid.scene.defaults.environment", "PRESETS"),
            "SUNSHINE": ("volfluid.scene.defaults.environment", "SUNSHINE"),
            "mean_reflectance": ("volfluid.scene.defaults.environment", "mean_reflectance"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
