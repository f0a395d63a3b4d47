"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.loading.overrides

    flattened = volfluid.scene.loading.overrides.flattened
    key_parts = volfluid.scene.loading.overrides.key_parts
    parse_settings = volfluid.scene.loading.overrides.parse_settings
else:

    def __getattr__(name):
        import importlib

        moved = {
            "flattened": ("volfluid.scene.loading.overrides", "flattened"),
            "key_parts": ("volfluid.scene.loading.overrides", "key_parts"),
            "parse_settings": ("volfluid.scene.loading.overrides", "parse_settings"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
