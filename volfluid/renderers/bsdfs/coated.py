"""Plastic: a clear dielectric coat over a Lambertian base.

The coat reflects as any dielectric does. What it would refract reaches the base instead.
"""

from volfluid.renderers.bsdfs import dielectric

KIND = dielectric.KIND._replace(has_transmission=False, has_diffuse=True)
