"""The splat, which turns particles into a sparse grid. Begin with `splat.py`."""
