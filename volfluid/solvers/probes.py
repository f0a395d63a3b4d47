"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solvers.liquid.sampling

    read_imported = volfluid.solvers.liquid.sampling.read_imported
else:

    def __getattr__(name):
        import importlib

        moved = {"read_imported": ("volfluid.solvers.liquid.sampling", "read_imported")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
