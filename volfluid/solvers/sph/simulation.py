"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solvers.simulator

    Simulation = volfluid.solvers.simulator.RunningSimulation
else:

    def __getattr__(name):
        import importlib

        moved = {"Simulation": ("volfluid.solvers.simulator", "RunningSimulation")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
