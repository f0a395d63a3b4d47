"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.tables.effects

    Dissolve = volfluid.scene.tables.effects.DissolveTable
    Smoke = volfluid.scene.tables.effects.SmokeTable
    SmokeSource = volfluid.scene.tables.effects.SmokeSourceTable
    SpawnCamera = volfluid.scene.tables.effects.SpawnCameraTable
    Whitewater = volfluid.scene.tables.effects.WhitewaterTable
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Dissolve": ("volfluid.scene.tables.effects", "DissolveTable"),
            "Smoke": ("volfluid.scene.tables.effects", "SmokeTable"),
            "SmokeSource": ("volfluid.scene.tables.effects", "SmokeSourceTable"),
            "SpawnCamera": ("volfluid.scene.tables.effects", "SpawnCameraTable"),
            "Whitewater": ("volfluid.scene.tables.effects", "WhitewaterTable"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
