"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.resolving.solids
    import volfluid.solids.meshes.sequences

    is_sequence = volfluid.solids.meshes.sequences.is_sequence
    mesh_files = volfluid.solids.meshes.sequences.mesh_files
    numbered_files = volfluid.solids.meshes.sequences.numbered_files
    scene_at = volfluid.resolving.solids.scene_at
else:

    def __getattr__(name):
        import importlib

        moved = {
            "is_sequence": ("volfluid.solids.meshes.sequences", "is_sequence"),
            "mesh_files": ("volfluid.solids.meshes.sequences", "mesh_files"),
            "numbered_files": ("volfluid.solids.meshes.sequences", "numbered_files"),
            "scene_at": ("volfluid.resolving.solids", "scene_at"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
