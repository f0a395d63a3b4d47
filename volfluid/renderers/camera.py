"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.cameras.placement
    import volfluid.renderers.cameras.view

    View = volfluid.renderers.cameras.view.View
    camera_at = volfluid.renderers.cameras.placement.camera_at
    camera_matrices = volfluid.renderers.cameras.placement.camera_matrices
    camera_view = volfluid.renderers.cameras.placement.camera_view
    held_still = volfluid.renderers.cameras.placement.held_still
    intrinsics = volfluid.renderers.cameras.view.intrinsics
    to_world = volfluid.renderers.cameras.view.to_world
else:

    def __getattr__(name):
        import importlib

        moved = {
            "View": ("volfluid.renderers.cameras.view", "View"),
            "camera_at": ("volfluid.renderers.cameras.placement", "camera_at"),
            "camera_matrices": ("volfluid.renderers.cameras.placement", "camera_matrices"),
            "camera_view": ("volfluid.renderers.cameras.placement", "camera_view"),
            "held_still": ("volfluid.renderers.cameras.placement", "held_still"),
            "intrinsics": ("volfluid.renderers.cameras.view", "intrinsics"),
            "to_world": ("volfluid.renderers.cameras.view", "to_world"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
