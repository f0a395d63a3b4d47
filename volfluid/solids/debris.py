"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.solids.dissolving

    ARRIVAL = volfluid.solids.dissolving.ARRIVAL
    COLOR = volfluid.solids.dissolving.COLOR
    Debris = volfluid.solids.dissolving.PaintedTriangles
    Front = volfluid.solids.dissolving.DissolveFront
    NORMAL = volfluid.solids.dissolving.NORMAL
    POSITION = volfluid.solids.dissolving.POSITION
    debris_of = volfluid.solids.dissolving.dissolve_triangles
    front_of = volfluid.solids.dissolving.front_of
    placed = volfluid.solids.dissolving.posed_triangles
    rotated = volfluid.solids.dissolving.rotate_by_quaternions
else:

    def __getattr__(name):
        import importlib

        moved = {
            "ARRIVAL": ("volfluid.solids.dissolving", "ARRIVAL"),
            "COLOR": ("volfluid.solids.dissolving", "COLOR"),
            "Debris": ("volfluid.solids.dissolving", "PaintedTriangles"),
            "Front": ("volfluid.solids.dissolving", "DissolveFront"),
            "NORMAL": ("volfluid.solids.dissolving", "NORMAL"),
            "POSITION": ("volfluid.solids.dissolving", "POSITION"),
            "debris_of": ("volfluid.solids.dissolving", "dissolve_triangles"),
            "front_of": ("volfluid.solids.dissolving", "front_of"),
            "placed": ("volfluid.solids.dissolving", "posed_triangles"),
            "rotated": ("volfluid.solids.dissolving", "rotate_by_quaternions"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
