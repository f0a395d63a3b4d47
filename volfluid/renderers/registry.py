"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.api.checks
    import volfluid.renderers.api.registry
    import volfluid.renderers.cameras.view

    Size = volfluid.renderers.cameras.view.Size
    check_drawable = volfluid.renderers.api.checks.check_drawable
    check_name = volfluid.renderers.api.registry.check_name
    default_methods = volfluid.renderers.api.registry.default_methods
    own_methods = volfluid.renderers.api.registry.own_methods
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Size": ("volfluid.renderers.cameras.view", "Size"),
            "check_drawable": ("volfluid.renderers.api.checks", "check_drawable"),
            "check_name": ("volfluid.renderers.api.registry", "check_name"),
            "default_methods": ("volfluid.renderers.api.registry", "default_methods"),
            "own_methods": ("volfluid.renderers.api.registry", "own_methods"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
