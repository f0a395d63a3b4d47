"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.formats.writers.vdb

    Grid = volfluid.formats.writers.vdb.VdbGrid
    write_vdb = volfluid.formats.writers.vdb.write_vdb
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Grid": ("volfluid.formats.writers.vdb", "VdbGrid"),
            "write_vdb": ("volfluid.formats.writers.vdb", "write_vdb"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
