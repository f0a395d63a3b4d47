"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.resolving.framing

    Extent = volfluid.resolving.framing.Extent
    WIDE = volfluid.resolving.framing.WIDE
    extent_of = volfluid.resolving.framing.extent_of
    scene_extent = volfluid.resolving.framing.scene_extent
    surveyed_extent = volfluid.resolving.framing.surveyed_extent
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Extent": ("volfluid.resolving.framing", "Extent"),
            "WIDE": ("volfluid.resolving.framing", "WIDE"),
            "extent_of": ("volfluid.resolving.framing", "extent_of"),
            "scene_extent": ("volfluid.resolving.framing", "scene_extent"),
            "surveyed_extent": ("volfluid.resolving.framing", "surveyed_extent"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
