"""Light that has scattered many times within the liquid, by the diffusion approximation.

`scattering.py` has the steps, and `irradiance/subsurface_light.py` what rays read of the result. A
liquid is *dense* if light diffuses in it within about a spacing, and else a *haze*. Lengths are in
particle spacings, and vectors of light are RGB.
"""
