"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.irradiance.subsurface_light

    SubsurfaceLight = volfluid.renderers.irradiance.subsurface_light.SubsurfaceLight
    angular_factor = volfluid.renderers.irradiance.subsurface_light.angular_factor
    deep_subsurface_light = volfluid.renderers.irradiance.subsurface_light.deep_subsurface_light
    dense_radiance = volfluid.renderers.irradiance.subsurface_light.dense_radiance
    unshadowed_entering = volfluid.renderers.irradiance.subsurface_light.unshadowed_entering
else:

    def __getattr__(name):
        import importlib

        moved = {
            "SubsurfaceLight": (
                "volfluid.renderers.irradiance.subsurface_light",
                "SubsurfaceLight",
            ),
            "angular_factor": ("volfluid.renderers.irradiance.subsurface_light", "angular_factor"),
            "deep_subsurface_light": (
                "volfluid.renderers.irradiance.subsurface_light",
                "deep_subsurface_light",
            ),
            "dense_radiance": ("volfluid.renderers.irradiance.subsurface_light", "dense_radiance"),
            "unshadowed_entering": (
                "volfluid.renderers.irradiance.subsurface_light",
                "unshadowed_entering",
            ),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
