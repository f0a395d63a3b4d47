"""TEMPORARY: this has moved to commands/."""

from volfluid.pipeline.commands import comparing

compare = comparing.compare
metrics = comparing.metrics
figure = comparing.figure


# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.pipeline.results

    Column = volfluid.pipeline.results.FigureColumn
else:

    def __getattr__(name):
        import importlib

        moved = {"Column": ("volfluid.pipeline.results", "FigureColumn")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
