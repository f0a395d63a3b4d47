"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.textures.floor

    in_tiles = volfluid.renderers.textures.floor.in_tiles
    tiling = volfluid.renderers.textures.floor.checker_factor
else:

    def __getattr__(name):
        import importlib

        moved = {
            "in_tiles": ("volfluid.renderers.textures.floor", "in_tiles"),
            "tiling": ("volfluid.renderers.textures.floor", "checker_factor"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
