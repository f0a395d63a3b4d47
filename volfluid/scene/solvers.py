"""The solvers that `fluid.solver` can name. A new one needs only its line here."""

# Each is named as `pkgutil.resolve_name` takes it, so that reading a scene imports no solver.
LIQUID_SOLVERS = {
    "dfsph": "volfluid.solvers.sph.dfsph:Dfsph",
    "wcsph": "volfluid.solvers.sph.wcsph:Wcsph",
}
