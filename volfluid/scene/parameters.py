"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.loading.parameters

    Parameters = volfluid.scene.loading.parameters.Parameters
    checked_parameters = volfluid.scene.loading.parameters.checked_parameters
    with_values_of = volfluid.scene.loading.parameters.with_values_of
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Parameters": ("volfluid.scene.loading.parameters", "Parameters"),
            "checked_parameters": ("volfluid.scene.loading.parameters", "checked_parameters"),
            "with_values_of": ("volfluid.scene.loading.parameters", "with_values_of"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
