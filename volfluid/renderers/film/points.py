"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.film.visible_points

    Sight = volfluid.renderers.film.visible_points.Sight
    first_points = volfluid.renderers.film.visible_points.first_points
    sight_of = volfluid.renderers.film.visible_points.sight_of
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Sight": ("volfluid.renderers.film.visible_points", "Sight"),
            "first_points": ("volfluid.renderers.film.visible_points", "first_points"),
            "sight_of": ("volfluid.renderers.film.visible_points", "sight_of"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
