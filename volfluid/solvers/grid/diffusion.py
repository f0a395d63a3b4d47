"""Implicit diffusion in the empty box, which is stable at any step. Solids play no part in it.

An `amount` is the diffusivity or the kinematic viscosity times the time step, in cells².
"""

from torch import Tensor

from volfluid.solvers.grid.staggered import FaceVelocity, StaggeredGrid, interior_faces


def diffuse_velocity(grid: StaggeredGrid, velocity: FaceVelocity, amount: float) -> None:
    """Apply viscosity in place."""
    # The solve takes all walls to be at rest. A lid that moves is a source in the row below it.
    interior_faces(velocity[0], 0).select(1, -1).add_(2 * amount * grid.lid_speed)
    for axis, laplacian in enumerate(grid.face_laplacians):
        faces = interior_faces(velocity[axis], axis)
        faces.copy_(laplacian.solve_diffusion(faces, amount))


def diffuse_concentration(grid: StaggeredGrid, field: Tensor, amount: float) -> Tensor:
    """Return a scalar field after diffusion, without the negative values that rounding leaves."""
    return grid.cell_laplacian.solve_diffusion(field, amount).clamp_min_(0)
