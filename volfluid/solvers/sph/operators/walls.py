"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solvers.walls.reference

    CLEARANCE = volfluid.solvers.walls.reference.CLEARANCE
    Contact = volfluid.solvers.walls.reference.WallContact
    Walls = volfluid.solvers.walls.reference.Walls
    wall_profile = volfluid.solvers.walls.reference.wall_profile
else:

    def __getattr__(name):
        import importlib

        moved = {
            "CLEARANCE": ("volfluid.solvers.walls.reference", "CLEARANCE"),
            "Contact": ("volfluid.solvers.walls.reference", "WallContact"),
            "Walls": ("volfluid.solvers.walls.reference", "Walls"),
            "wall_profile": ("volfluid.solvers.walls.reference", "wall_profile"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
