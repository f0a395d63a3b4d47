"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.pytorch.snapshots

    Derived = volfluid.core.pytorch.snapshots.Derived
    snapshot = volfluid.core.pytorch.snapshots.snapshot
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Derived": ("volfluid.core.pytorch.snapshots", "Derived"),
            "snapshot": ("volfluid.core.pytorch.snapshots", "snapshot"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
