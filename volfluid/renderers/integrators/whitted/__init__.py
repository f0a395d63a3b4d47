"""The Whitted integrator, which follows both Fresnel branches at every surface.

`integrator.py` has its loop, and `adaptive.py` makes a picture with it.
"""
