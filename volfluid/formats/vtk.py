"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.formats.writers.vtk

    write_collection = volfluid.formats.writers.vtk.write_collection
    write_grid = volfluid.formats.writers.vtk.write_grid
    write_points = volfluid.formats.writers.vtk.write_points
    write_vtp = volfluid.formats.writers.vtk.write_vtp
else:

    def __getattr__(name):
        import importlib

        moved = {
            "write_collection": ("volfluid.formats.writers.vtk", "write_collection"),
            "write_grid": ("volfluid.formats.writers.vtk", "write_grid"),
            "write_points": ("volfluid.formats.writers.vtk", "write_points"),
            "write_vtp": ("volfluid.formats.writers.vtk", "write_vtp"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
