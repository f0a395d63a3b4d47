"""Implicit diffusion, which is stable at any step. Solids hold smoke back, but not momentum.

An `amount` is the diffusivity or the kinematic viscosity times the time step, in cells².
"""

import functools

from torch import Tensor

from volfluid.core.runtime import Backend
from volfluid.solvers.smoke.laplacian import CutLaplacian, make_cut_laplacian, weighted_laplacian
from volfluid.solvers.smoke.solids import GridSolids
from volfluid.solvers.smoke.staggered import FaceVelocity, StaggeredGrid, interior_faces

_TOLERANCE = 1e-3  # of a step's change, which is far less than the error of backward Euler


def diffuse_velocity(grid: StaggeredGrid, velocity: FaceVelocity, amount: float) -> None:
    """Apply viscosity in place."""
    # The solve takes all walls to be at rest. A lid that moves is a source in the row below it.
    interior_faces(velocity[0], 0).select(1, -1).add_(2 * amount * grid.lid_speed)
    for axis, laplacian in enumerate(grid.face_laplacians):
        faces = interior_faces(velocity[axis], axis)
        faces.copy_(laplacian.solve_diffusion(faces, amount))


class DiffusionSolver:
    """Spreads scalar fields on one grid. What it keeps between calls changes no result."""

    def __init__(self, grid: StaggeredGrid, backend: Backend) -> None:
        self._grid = grid
        self._backend: Backend = backend
        self._matrix_of: tuple[GridSolids, float] | None = None  # the last solids and amount

    @functools.cached_property
    def _laplacian(self) -> CutLaplacian:
        return make_cut_laplacian(self._grid, self._backend)

    def diffuse(self, field: Tensor, amount: float, solids: GridSolids | None) -> Tensor:
        """Return a field after diffusion, without the negative values that rounding leaves."""
        if solids is None:
            return self._grid.cell_laplacian.solve_diffusion(field, amount).clamp_min_(0)

        couplings = solids.faces_within_air
        if self._matrix_of != (solids, amount):
            self._laplacian.set_matrix(couplings, 1 / amount)
            self._matrix_of = solids, amount
        change, _ = self._laplacian.solve(weighted_laplacian(couplings, field), _TOLERANCE)
        return field.addcmul(change, solids.air).clamp_min_(0)
