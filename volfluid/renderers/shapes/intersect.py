"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.intersect
    import volfluid.renderers.world.traceable

    Traceable = volfluid.renderers.world.traceable.Traceable
    World = volfluid.renderers.world.traceable.World
    hiding_distance = volfluid.renderers.intersect.hiding_distance
    intersect_solids = volfluid.renderers.intersect.intersect_solids
    is_unblocked = volfluid.renderers.intersect.is_unblocked
    is_wet = volfluid.renderers.intersect.is_wet
    liquid_hit = volfluid.renderers.intersect.liquid_hit
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Traceable": ("volfluid.renderers.world.traceable", "Traceable"),
            "World": ("volfluid.renderers.world.traceable", "World"),
            "hiding_distance": ("volfluid.renderers.intersect", "hiding_distance"),
            "intersect_solids": ("volfluid.renderers.intersect", "intersect_solids"),
            "is_unblocked": ("volfluid.renderers.intersect", "is_unblocked"),
            "is_wet": ("volfluid.renderers.intersect", "is_wet"),
            "liquid_hit": ("volfluid.renderers.intersect", "liquid_hit"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
