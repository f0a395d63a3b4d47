"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.formats.particles.point_cloud

    Arrays = volfluid.formats.particles.point_cloud.Arrays
    Cloud = volfluid.formats.particles.point_cloud.PointCloud
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Arrays": ("volfluid.formats.particles.point_cloud", "Arrays"),
            "Cloud": ("volfluid.formats.particles.point_cloud", "PointCloud"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
