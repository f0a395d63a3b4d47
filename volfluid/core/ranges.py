"""Moved."""

# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.core.statistics.ranges

    Ranges = volfluid.core.statistics.ranges.Ranges
    magnitudes = volfluid.core.statistics.ranges.magnitudes
    range_of = volfluid.core.statistics.ranges.range_of
    widen = volfluid.core.statistics.ranges.widen_ranges
else:

    def __getattr__(name):
        import importlib

        moved = {
            "Ranges": ("volfluid.core.statistics.ranges", "Ranges"),
            "magnitudes": ("volfluid.core.statistics.ranges", "magnitudes"),
            "range_of": ("volfluid.core.statistics.ranges", "range_of"),
            "widen": ("volfluid.core.statistics.ranges", "widen_ranges"),
        }
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
