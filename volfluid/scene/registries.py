"""The solvers and the BSDFs that a scene can name. A new one needs only its line here.

Each is named as `pkgutil.resolve_name` takes it, so that reading a scene imports none of them.
"""

# By the value of `fluid.solver`.
LIQUID_SOLVERS = {
    "dfsph": "volfluid.solvers.sph.dfsph:Dfsph",
    "wcsph": "volfluid.solvers.sph.wcsph:Wcsph",
    "flip": "volfluid.solvers.flip.solver:Flip",
}

# By the value of a solid's `material`.
SOLID_BSDFS = {
    "diffuse": "volfluid.renderers.bsdfs.diffuse:KIND",
    "plastic": "volfluid.renderers.bsdfs.coated:KIND",
    "metal": "volfluid.renderers.bsdfs.conductor:KIND",
    "glass": "volfluid.renderers.bsdfs.dielectric:KIND",
    "holdout": "volfluid.renderers.bsdfs.diffuse:KIND",  # black, unless it shows a plate
}
