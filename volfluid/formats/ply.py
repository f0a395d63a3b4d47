"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.formats.writers.ply

    write_ply = volfluid.formats.writers.ply.write_ply
else:

    def __getattr__(name):
        import importlib

        moved = {"write_ply": ("volfluid.formats.writers.ply", "write_ply")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
