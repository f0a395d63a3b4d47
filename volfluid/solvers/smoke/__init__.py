"""Smoke on a staggered grid, in 2D and 3D (Stam, 1999). Begin with `step.py`.

Its fields fill a box, and are dense tensors (`staggered.py`). Among solids, the pressure is solved
on the blocks of `volfluid.solvers.grid`. Lengths are in cells, and velocities in cells per second.
"""
