"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.pipeline.migrations.solver_versions

    spans_text = volfluid.pipeline.migrations.solver_versions.spans_text
else:

    def __getattr__(name):
        import importlib

        moved = {"spans_text": ("volfluid.pipeline.migrations.solver_versions", "spans_text")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
