"""The defaults of a scene's look that follow from a preset, or from the size of its run."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.defaults.look
    import volfluid.scene.defaults.materials

    is_resolved = volfluid.scene.defaults.look.is_complete
    mixed_materials = volfluid.scene.defaults.materials.mixed_materials
else:

    def __getattr__(name):
        import importlib

        moved = {
            "is_resolved": ("volfluid.scene.defaults.look", "is_complete"),
            "mixed_materials": ("volfluid.scene.defaults.materials", "mixed_materials"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
