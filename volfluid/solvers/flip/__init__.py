"""The FLIP solver: particles carry the liquid, and a staggered grid makes it incompressible.

Positions are in particle spacings and velocities in spacings a second, on the grid too. A cell is
two spacings wide, so a full one holds eight particles. Start with `solver.py`.
"""
