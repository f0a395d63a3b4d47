"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.pipeline.simulating

    COARSER = volfluid.pipeline.simulating.COARSER
    simulate = volfluid.pipeline.simulating.simulate
    start = volfluid.pipeline.simulating.start
    whitewater_after = volfluid.pipeline.simulating.whitewater_after
else:

    def __getattr__(name):
        import importlib

        moved = {
            "COARSER": ("volfluid.pipeline.simulating", "COARSER"),
            "simulate": ("volfluid.pipeline.simulating", "simulate"),
            "start": ("volfluid.pipeline.simulating", "start"),
            "whitewater_after": ("volfluid.pipeline.simulating", "whitewater_after"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
