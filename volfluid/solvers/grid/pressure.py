"""The pressure projection, which makes a velocity free of divergence."""

import functools

from torch import Tensor

from volfluid.core.maths.conjugate_gradients import make_conjugate_gradients
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.runtime import Backend
from volfluid.solvers.grid.laplacian import negative_laplacian
from volfluid.solvers.grid.solid_cells import SolidCells
from volfluid.solvers.grid.staggered import FaceVelocity, StaggeredGrid, divergence, interior_faces

# Of the divergence that a projection starts with. It is half of the 1e-4 that the tests ask for.
_TOLERANCE = 5e-5


def fluid_divergence(velocity: FaceVelocity, solids: SolidCells | None) -> Tensor:
    """Return the net flow out of each fluid cell, and 0 in the solid ones."""
    outflow = divergence(velocity)
    return outflow if solids is None else outflow.mul_(solids.fluid_cells)


class PressureSolver:
    """Projects velocities on one grid.

    It remembers only how many iterations its last solve took, in order to queue as many without
    waiting for the device. That changes no result.
    """

    def __init__(self, grid: StaggeredGrid, backend: Backend) -> None:
        self._grid = grid
        self._backend = backend
        self._conjugate_gradients = make_conjugate_gradients(backend, _TOLERANCE)

    def project(self, velocity: FaceVelocity, solids: SolidCells | None = None) -> int:
        """Make the velocity free of divergence, in place. Return the iterations that it took.

        It solves -∇²φ = ∇·u and adds ∇φ, so φ is the pressure times -dt / density.
        """
        if solids is None:
            potential = self._grid.cell_laplacian.solve_poisson(divergence(velocity))
            iterations = 0
        else:
            _impose_solid_velocity(velocity, solids)
            potential, iterations = self._solve(fluid_divergence(velocity, solids), solids)

        for axis, component in enumerate(velocity):
            gradient = potential.diff(dim=axis)
            if solids is not None:
                gradient.mul_(solids.open_faces[axis])
            interior_faces(component, axis).add_(gradient)
        return iterations

    def _solve(self, source: Tensor, solids: SolidCells) -> tuple[Tensor, int]:
        """Solve among solids by conjugate gradients, preconditioned by the empty box's solve."""
        # In a closed box there is a solution only if the source sums to 0.
        fluid = solids.fluid_cells
        source.addcmul_(fluid, fixed_sum(source) / fixed_sum(fluid).clamp_min(1), value=-1)
        matrix = functools.partial(negative_laplacian, fluid, backend=self._backend)
        preconditioner = self._grid.cell_laplacian.solve_poisson
        return self._conjugate_gradients.solve(matrix, source, preconditioner)


def _impose_solid_velocity(velocity: FaceVelocity, solids: SolidCells) -> None:
    for axis, component in enumerate(velocity):
        faces = interior_faces(component, axis)
        faces.mul_(solids.open_faces[axis]).add_(solids.face_velocity[axis])
