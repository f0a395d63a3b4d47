"""The sums over neighbours that the SPH solvers are written with.

`reference` defines them in plain torch, and is the place to start reading. `compiled` computes the
same with the kernels in `pressure` and `viscous`, and `differentiable` adds gradients with the
backward passes in `adjoints`.
"""
