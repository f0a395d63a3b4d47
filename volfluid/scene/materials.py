"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.tables.materials

    OwnMaterial = volfluid.scene.tables.materials.SourceOpticsTable
else:

    def __getattr__(name):
        import importlib

        moved = {"OwnMaterial": ("volfluid.scene.tables.materials", "SourceOpticsTable")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
