"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.pipeline.keys.digests
    import volfluid.pipeline.keys.settings
    import volfluid.pipeline.keys.stages

    VERSIONS = volfluid.pipeline.keys.stages.VERSIONS
    digest = volfluid.pipeline.keys.digests.digest
    settings = volfluid.pipeline.keys.settings.non_default_settings
else:

    def __getattr__(name):
        import importlib

        moved = {
            "VERSIONS": ("volfluid.pipeline.keys.stages", "VERSIONS"),
            "digest": ("volfluid.pipeline.keys.digests", "digest"),
            "settings": ("volfluid.pipeline.keys.settings", "non_default_settings"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
