"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solids.meshes.morphing

    Morph = volfluid.solids.meshes.morphing.Morph
else:

    def __getattr__(name):
        import importlib

        moved = {"Morph": ("volfluid.solids.meshes.morphing", "Morph")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
