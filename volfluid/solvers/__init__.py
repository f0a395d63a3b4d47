"""Simulations of liquid, smoke, whitewater and dissolving shapes.

`simulator` has the interface that they share, and `registry` chooses one for a scene. For a liquid,
read `model`, `state` and `control`, then `stepping`, and then a solver such as `sph.dfsph`.
"""
