"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.pytorch.retained_graph

    RetainedGraph = volfluid.core.pytorch.retained_graph.RetainedGraph
else:

    def __getattr__(name):
        import importlib

        moved = {"RetainedGraph": ("volfluid.core.pytorch.retained_graph", "RetainedGraph")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
