"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.scene.tables.physics
    import volfluid.scene.tables.shapes

    Box = volfluid.scene.tables.shapes.BoxTable
    Emitter = volfluid.scene.tables.physics.EmitterTable
    Fluid = volfluid.scene.tables.physics.FluidTable
    Liquid = volfluid.scene.tables.physics.LiquidTable
    MeshFile = volfluid.scene.tables.shapes.MeshFileTable
    Probe = volfluid.scene.tables.physics.ProbeTable
    Shape = volfluid.scene.tables.shapes.ShapeTable
    Solid = volfluid.scene.tables.physics.SolidTable
    Sphere = volfluid.scene.tables.shapes.SphereTable
    Tank = volfluid.scene.tables.physics.TankTable
    Time = volfluid.scene.tables.physics.TimeTable
    is_shiny = volfluid.scene.tables.physics.is_shiny
    solid_color = volfluid.scene.tables.physics.solid_color
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Box": ("volfluid.scene.tables.shapes", "BoxTable"),
            "Emitter": ("volfluid.scene.tables.physics", "EmitterTable"),
            "Fluid": ("volfluid.scene.tables.physics", "FluidTable"),
            "Liquid": ("volfluid.scene.tables.physics", "LiquidTable"),
            "MeshFile": ("volfluid.scene.tables.shapes", "MeshFileTable"),
            "Probe": ("volfluid.scene.tables.physics", "ProbeTable"),
            "Shape": ("volfluid.scene.tables.shapes", "ShapeTable"),
            "Solid": ("volfluid.scene.tables.physics", "SolidTable"),
            "Sphere": ("volfluid.scene.tables.shapes", "SphereTable"),
            "Tank": ("volfluid.scene.tables.physics", "TankTable"),
            "Time": ("volfluid.scene.tables.physics", "TimeTable"),
            "is_shiny": ("volfluid.scene.tables.physics", "is_shiny"),
            "solid_color": ("volfluid.scene.tables.physics", "solid_color"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
