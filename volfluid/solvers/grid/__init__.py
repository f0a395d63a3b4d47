"""The sparse staggered (MAC) grid and its pressure solve, which the FLIP solver and smoke share.

It knows nothing of what flows. The terms are those of Bridson's *Fluid Simulation for Computer
Graphics*. In the order in which a step uses them:

- `blocks`: the cells, in blocks of eight, with their neighbours and the coarser levels.
- `cut_cells`: the share of each face that the tank and the solids leave open.
- `cover`: what one solid does to one cell, for `cut_cells`.
- `poisson`: solves with the matrix that a caller makes from those shares, by conjugate gradients.
- `multigrid`: the preconditioner of that solve.
"""
