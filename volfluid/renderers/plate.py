"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.renderers.api.plates
    import volfluid.renderers.plates.loading

    default_size = volfluid.renderers.api.plates.default_size
    plates_of = volfluid.renderers.api.plates.plates_of
    read_plate = volfluid.renderers.plates.loading.read_plate
    with_numbered_plates = volfluid.renderers.api.plates.with_numbered_plates
else:

    def __getattr__(name):
        import importlib

        moved = {
            "default_size": ("volfluid.renderers.api.plates", "default_size"),
            "plates_of": ("volfluid.renderers.api.plates", "plates_of"),
            "read_plate": ("volfluid.renderers.plates.loading", "read_plate"),
            "with_numbered_plates": ("volfluid.renderers.api.plates", "with_numbered_plates"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
