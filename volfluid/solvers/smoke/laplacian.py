"""Solves with a Laplacian among solids: by the shared multigrid, and by its plain-torch twin.

The matrix takes x to Σ coupling (x - the neighbour's x) + anchor x in each cell. The couplings have
the shape of a velocity, and are 0 at the box's walls.
"""

from torch import Tensor

from volfluid.core.maths.conjugate_gradients import ConjugateGradients
from volfluid.core.runtime import Backend
from volfluid.solvers.grid.blocks import LANES
from volfluid.solvers.grid.poisson import Accuracy, PoissonSolver
from volfluid.solvers.smoke.staggered import FaceVelocity, StaggeredGrid, divergence, gradient


def weighted_laplacian(couplings: FaceVelocity, x: Tensor) -> Tensor:
    """Return Σ coupling (the neighbour's x - x) in each cell."""
    return divergence([a.mul_(b) for a, b in zip(gradient(x), couplings, strict=True)])


class CutLaplacian:
    """Solves in plain torch, by conjugate gradients that the empty box's solve preconditions."""

    def __init__(self, grid: StaggeredGrid) -> None:
        self._grid = grid

    def set_matrix(self, couplings: FaceVelocity, anchor: float) -> None:
        """Take the couplings, and the `anchor` that every cell has."""
        self._couplings = couplings
        self._anchor = anchor

    def solve(self, source: Tensor, tolerance: float) -> tuple[Tensor, int]:
        """Return the solution and its iterations. The `tolerance` is a share of the source."""

        def matrix(x: Tensor) -> Tensor:
            return self._anchor * x - weighted_laplacian(self._couplings, x)

        # With an anchor, the matrix is well conditioned by itself.
        in_empty_box = None if self._anchor else self._grid.cell_laplacian.solve_poisson
        return ConjugateGradients(tolerance).solve(matrix, source, in_empty_box)


class CompiledCutLaplacian(CutLaplacian):
    """`CutLaplacian` by a `PoissonSolver` on the grid's blocks."""

    def __init__(self, grid: StaggeredGrid) -> None:
        super().__init__(grid)
        self._blocks = grid.blocks
        self._poisson = PoissonSolver(self._blocks.grid)
        self._poisson.expect(self._blocks.first_blocks)
        self._source = self._blocks.zeros()
        self._solution = self._blocks.zeros()

    def set_matrix(self, couplings: FaceVelocity, anchor: float) -> None:
        coefficients = self._poisson.coefficients
        by_axis = coefficients.couplings.view(3, -1)
        for axis, faces in enumerate(couplings):
            lower_faces = faces.narrow(axis, 0, self._grid.shape[axis])
            self._blocks.scatter(lower_faces, by_axis[axis])
        coefficients.anchors.fill_(anchor)
        coefficients.anchors[:LANES].zero_()  # of the block that stands for absent ones
        self._poisson.prepare()

    def solve(self, source: Tensor, tolerance: float) -> tuple[Tensor, int]:
        self._blocks.scatter(source, self._source)
        iterations = self._poisson.solve(self._source, self._solution.zero_(), Accuracy(tolerance))
        return self._blocks.gather(self._solution), iterations


def make_cut_laplacian(grid: StaggeredGrid, backend: Backend) -> CutLaplacian:
    return CutLaplacian(grid) if backend == "torch" else CompiledCutLaplacian(grid)
