"""Smoke on a staggered grid, in 2D and 3D (Stam, 1999). Begin with `step.py`."""
