"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solids.meshes.sequences

    mesh_files = volfluid.solids.meshes.sequences.mesh_files
else:

    def __getattr__(name):
        import importlib

        moved = {"mesh_files": ("volfluid.solids.meshes.sequences", "mesh_files")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
