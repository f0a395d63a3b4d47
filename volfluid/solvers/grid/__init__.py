"""The staggered (MAC) grid in 2D and 3D: advection, diffusion and the pressure solve.

It knows nothing of what flows. Lengths are in cells, and velocities in cells per second. The terms
are those of Bridson's *Fluid Simulation for Computer Graphics*.
"""
