"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solids.meshes.distance

    filled = volfluid.solids.meshes.distance.filled
    mesh_distances = volfluid.solids.meshes.distance.mesh_distances
    surface_distances = volfluid.solids.meshes.distance.surface_distances
else:

    def __getattr__(name):
        import importlib

        moved = {
            "filled": ("volfluid.solids.meshes.distance", "filled"),
            "mesh_distances": ("volfluid.solids.meshes.distance", "mesh_distances"),
            "surface_distances": ("volfluid.solids.meshes.distance", "surface_distances"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
