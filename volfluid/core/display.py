"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.color.tone_mapping

    radiance_shown_as = volfluid.core.color.tone_mapping.radiance_shown_as
    tone_map = volfluid.core.color.tone_mapping.tone_map
else:

    def __getattr__(name):
        import importlib

        moved = {
            "radiance_shown_as": ("volfluid.core.color.tone_mapping", "radiance_shown_as"),
            "tone_map": ("volfluid.core.color.tone_mapping", "tone_map"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
