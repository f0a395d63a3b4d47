"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.textures.floor
    import volfluid.renderers.world.albedo

    emission = volfluid.renderers.world.albedo.emission
    haze = volfluid.renderers.textures.floor.floor_fading
    in_tiles = volfluid.renderers.textures.floor.in_tiles
    mean_albedo = volfluid.renderers.world.albedo.mean_albedo
    tiling = volfluid.renderers.textures.floor.checker_factor
else:

    def __getattr__(name):
        import importlib

        moved = {
            "emission": ("volfluid.renderers.world.albedo", "emission"),
            "haze": ("volfluid.renderers.textures.floor", "floor_fading"),
            "in_tiles": ("volfluid.renderers.textures.floor", "in_tiles"),
            "mean_albedo": ("volfluid.renderers.world.albedo", "mean_albedo"),
            "tiling": ("volfluid.renderers.textures.floor", "checker_factor"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
