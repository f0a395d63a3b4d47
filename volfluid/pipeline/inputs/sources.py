"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.pipeline.runs.job
    import volfluid.pipeline.runs.opening

    Source = volfluid.pipeline.runs.job.Job
    names_scene = volfluid.pipeline.runs.opening.names_scene
    open_source = volfluid.pipeline.runs.opening.open_job
    source_name = volfluid.pipeline.runs.opening.source_name
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Source": ("volfluid.pipeline.runs.job", "Job"),
            "names_scene": ("volfluid.pipeline.runs.opening", "names_scene"),
            "open_source": ("volfluid.pipeline.runs.opening", "open_job"),
            "source_name": ("volfluid.pipeline.runs.opening", "source_name"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
