"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.tables.files

    Input = volfluid.scene.tables.files.InputTable
else:

    def __getattr__(name):
        import importlib

        moved = {"Input": ("volfluid.scene.tables.files", "InputTable")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
