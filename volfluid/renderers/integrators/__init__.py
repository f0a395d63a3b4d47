"""The integrators that the methods are built from, each a short loop over shapes, BSDFs and media.

`whitted` follows a tree of specular branches, and `path` a random path. `photon_mapping` lights
diffuse surfaces for both. `single_scattering` marches through a density.
"""
