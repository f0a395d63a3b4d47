"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.color.flip_error
    import volfluid.core.color.tone_mapping

    flip_map = volfluid.core.color.flip_error.flip_map
    radiance_shown_as = volfluid.core.color.tone_mapping.radiance_shown_as
    srgb_bytes = volfluid.core.color.tone_mapping.srgb_bytes
    tone_map = volfluid.core.color.tone_mapping.tone_map
else:

    def __getattr__(name):
        import importlib

        moved = {
            "flip_map": ("volfluid.core.color.flip_error", "flip_map"),
            "radiance_shown_as": ("volfluid.core.color.tone_mapping", "radiance_shown_as"),
            "srgb_bytes": ("volfluid.core.color.tone_mapping", "srgb_bytes"),
            "tone_map": ("volfluid.core.color.tone_mapping", "tone_map"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
