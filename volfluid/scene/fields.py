"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.tables.fields

    Stage = volfluid.scene.tables.fields.Stage
    Table = volfluid.scene.tables.fields.SceneTable
    files_of = volfluid.scene.tables.fields.files_of
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Stage": ("volfluid.scene.tables.fields", "Stage"),
            "Table": ("volfluid.scene.tables.fields", "SceneTable"),
            "files_of": ("volfluid.scene.tables.fields", "files_of"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
