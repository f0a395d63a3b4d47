"""The pressure projection, which makes a velocity free of divergence.

Solids enter by the share of each face that they cover. An empty box is solved directly, in about
the time of one of the iterations that solids take.
"""

import functools

from torch import Tensor

from volfluid.core.runtime import Backend
from volfluid.solvers.smoke.laplacian import CutLaplacian, make_cut_laplacian
from volfluid.solvers.smoke.solids import GridSolids
from volfluid.solvers.smoke.staggered import FaceVelocity, StaggeredGrid, divergence, interior_faces

# Of the divergence that a projection starts with. It is half of the 1e-4 that the tests ask for.
TOLERANCE = 5e-5


def fluid_divergence(velocity: FaceVelocity, solids: GridSolids | None) -> Tensor:
    """Return the net flow of air and solids out of each cell, and 0 where no face is open."""
    if solids is None:
        return divergence(velocity)
    faces = zip(solids.wall_velocity, velocity, solids.open_shares, strict=True)
    flows = [of_wall.lerp(of_air, open_share) for of_wall, of_air, open_share in faces]
    return divergence(flows).mul_(solids.open_cells)


class PressureSolver:
    """Projects velocities on one grid. What it keeps between calls changes no result."""

    def __init__(self, grid: StaggeredGrid, backend: Backend) -> None:
        self._grid = grid
        self._backend: Backend = backend
        self._solids: GridSolids | None = None  # that the matrix was last made for

    @functools.cached_property
    def _laplacian(self) -> CutLaplacian:
        return make_cut_laplacian(self._grid, self._backend)

    def project(
        self, velocity: FaceVelocity, solids: GridSolids | None = None, tolerance: float = TOLERANCE
    ) -> int:
        """Make the velocity free of divergence, in place. Return the iterations that it took.

        It solves -∇²φ = ∇·u and adds ∇φ, so φ is the pressure times -dt / density. A face that is
        wholly covered gets its solid's velocity.
        """
        outflow = fluid_divergence(velocity, solids)
        if solids is None:
            potential = self._grid.cell_laplacian.solve_poisson(outflow)
            iterations = 0
        else:
            potential, iterations = self._solve(outflow, solids, tolerance)

        for axis, component in enumerate(velocity):
            interior_faces(component, axis).add_(potential.diff(dim=axis))
            if solids is not None:
                component.lerp_(solids.wall_velocity[axis], solids.closed_faces[axis])
        return iterations

    def _solve(self, source: Tensor, solids: GridSolids, tolerance: float) -> tuple[Tensor, int]:
        if solids is not self._solids:
            self._laplacian.set_matrix(solids.open_shares, 0.0)
            self._solids = solids
        # There is a solution only if no region has a net outflow. So air that a piston shuts in is
        # compressed evenly, and so is all air while a solid enters the box.
        solids.regions.remove_means(source)
        return self._laplacian.solve(source.mul_(solids.open_cells), tolerance)
