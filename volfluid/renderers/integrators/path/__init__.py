"""The path integrators, for a liquid with a surface and for smoke.

`integrator.py` and `delta_tracking.py` have their loops, and `progressive.py` makes a picture.
"""
