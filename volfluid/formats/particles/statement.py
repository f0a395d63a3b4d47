"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.formats.particles.stated_units

    Statement = volfluid.formats.particles.stated_units.StatedUnits
else:

    def __getattr__(name):
        import importlib

        moved = {"Statement": ("volfluid.formats.particles.stated_units", "StatedUnits")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
