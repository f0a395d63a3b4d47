"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solvers.walls.backends
    import volfluid.solvers.walls.compiled
    import volfluid.solvers.walls.differentiable

    CompiledWalls = volfluid.solvers.walls.compiled.CompiledWalls
    DifferentiableWalls = volfluid.solvers.walls.differentiable.DifferentiableWalls
    make_walls = volfluid.solvers.walls.backends.make_walls
else:

    def __getattr__(name):
        import importlib

        moved = {
            "CompiledWalls": ("volfluid.solvers.walls.compiled", "CompiledWalls"),
            "DifferentiableWalls": ("volfluid.solvers.walls.differentiable", "DifferentiableWalls"),
            "make_walls": ("volfluid.solvers.walls.backends", "make_walls"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
