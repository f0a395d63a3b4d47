"""Poisson's equation on a `BlockGrid`, by conjugate gradients with a multigrid preconditioner.

The names are those of `volfluid.core.maths.conjugate_gradients`. Here each pass over the blocks
does several of its steps, and the number of unknowns is known only to the device.
"""

import collections
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.iteration import (
    DONE,
    ITERATIONS,
    SHARED_SLOTS,
    Lookahead,
    fixed_total,
    partial_sums,
)
from volfluid.core.maths.lanes import sum_lanes
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    Octets,
    Static,
    func,
    kernel,
    qd,
    schedule,
    simd,
)
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.multigrid import (
    Cycle,
    Laplacian,
    Multigrid,
    begin_cycle,
    blocks_to_do,
    product,
)

# This solve's own slots of its status.
_SIGMA = SHARED_SLOTS
_TARGET = SHARED_SLOTS + 1  # the squared norm of a residual that is small enough
_STATUS_SIZE = SHARED_SLOTS + 2


class Accuracy(NamedTuple):
    """When a solve stops."""

    tolerance: float  # of the residual's norm, as a share of the source's
    max_iterations: int = 100


@dataclass
class Coefficients:
    """A `Laplacian`'s couplings and anchors by cell. A caller fills those of the finest level.

    None is negative, and the coupling to a cell that is not in the grid is 0.
    """

    couplings: Floats  # (3 C,) for C cells: those along x, then along y, then along z
    anchors: Floats  # (C,)


@dataclass
class _Search:
    """The vectors of conjugate gradients, besides the cycle's."""

    direction: Octets
    matrix_direction: Octets  # the matrix times the direction
    terms: Floats  # (B,) each block's part of a dot product
    source_terms: Floats  # (B,) and of the source's squared norm
    partial: Floats  # of `fixed_total`
    status: Floats


@func
def _keep_residual(
    matrix: Laplacian, cycle: Cycle, search: _Search, block: int, residual: Any
) -> None:
    """Begin the next cycle with a block's residual, and store its part of the squared norm."""
    begin_cycle(matrix, cycle, block, residual)
    search.terms[block] = sum_lanes(residual * residual)


@kernel(adds=EITHER)
@simd
def _begin(
    grid: BlockGrid,
    matrix: Laplacian,
    cycle: Cycle,
    search: _Search,
    source: Octets,
    x: Octets,
    adds: Static,
    added: Octets,
    tolerance: float,
) -> None:
    """Find the first residual, and the size of one that is small enough.

    If it `adds`, the matrix has a further term, whose product with `x` is `added`.
    """
    end = finest_blocks(grid)
    schedule(Cost.LIGHT)
    for block in range(1, end):
        search.terms[block] = 0.0
        search.source_terms[block] = 0.0
        if matrix.has_unknowns[block]:
            search.source_terms[block] = sum_lanes(source[block] * source[block])
            residual = source[block] - product(grid, matrix, x, block)
            if qd.static(adds):
                residual = residual - added[block]
            is_unknown = matrix.inverse_diagonal[block] > 0.0
            _keep_residual(matrix, cycle, search, block, qd.select(is_unknown, residual, 0.0))

    target = tolerance**2 * fixed_total(search.source_terms, end, search.partial)
    search.status[_TARGET] = target
    search.status[DONE] = float(fixed_total(search.terms, end, search.partial) <= target)
    search.status[ITERATIONS] = 0.0


@func
def _update_direction(
    grid: BlockGrid, matrix: Laplacian, cycle: Cycle, search: _Search, adds: Static, added: Octets
) -> None:
    """Make the next direction from the cycle's correction, and multiply it by the matrix."""
    first, end = blocks_to_do(grid, 0, search.status)
    sigma = fixed_total(cycle.dots, end, search.partial)
    beta = sigma / qd.max(search.status[_SIGMA], 1e-30)
    has_direction = int(search.status[ITERATIONS] > 0.0)
    search.status[_SIGMA] = sigma

    schedule(Cost.LIGHT)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            direction = cycle.correction[block]
            matrix_direction = product(grid, matrix, cycle.correction, block)
            if qd.static(adds):
                matrix_direction = matrix_direction + added[block]
            if has_direction:
                direction = direction + beta * search.direction[block]
                matrix_direction = matrix_direction + beta * search.matrix_direction[block]
            search.direction[block] = direction
            search.matrix_direction[block] = matrix_direction
            search.terms[block] = sum_lanes(direction * matrix_direction)


@func
def _update_solution(
    grid: BlockGrid, matrix: Laplacian, cycle: Cycle, search: _Search, x: Octets, most: int
) -> None:
    """Step to the least error along the direction. Stop if that is enough, or the `most` steps."""
    first, unfinished = blocks_to_do(grid, 0, search.status)
    curvature = fixed_total(search.terms, unfinished, search.partial)
    goes_on = int(curvature > 0.0 and search.status[_SIGMA] > 0.0)  # or only rounding is left
    end = qd.select(goes_on, unfinished, first)
    alpha = search.status[_SIGMA] / qd.select(goes_on, curvature, 1.0)

    schedule(Cost.TINY)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            x[block] = x[block] + alpha * search.direction[block]
            residual = cycle.residual[block] - alpha * search.matrix_direction[block]
            _keep_residual(matrix, cycle, search, block, residual)

    squared_norm = fixed_total(search.terms, end, search.partial)  # 0 if it did not go on
    iterations = search.status[ITERATIONS] + float(goes_on)
    search.status[ITERATIONS] = iterations
    search.status[DONE] = float(squared_norm <= search.status[_TARGET] or iterations >= most)


@kernel(adds=EITHER)
@simd
def _follow_correction(
    grid: BlockGrid,
    matrix: Laplacian,
    cycle: Cycle,
    search: _Search,
    x: Octets,
    adds: Static,
    added: Octets,
    max_iterations: int,
) -> None:
    """Do what follows the cycle in an iteration. `added` is as in `_begin`, for the correction."""
    _update_direction(grid, matrix, cycle, search, adds, added)
    _update_solution(grid, matrix, cycle, search, x, max_iterations)


class PoissonSolver:
    """Solves with any `Laplacian` on one grid, whose blocks may change between solves.

    Attributes:
        coefficients: to be filled before `prepare`, for every cell of the finest level.
    """

    def __init__(self, grid: BlockGrid) -> None:
        self._grid = grid
        self._multigrid = Multigrid(grid)
        matrix = self._multigrid.matrix
        device = matrix.anchors.device
        self._search = _Search(
            direction=torch.zeros_like(matrix.anchors),
            matrix_direction=torch.zeros_like(matrix.anchors),
            terms=torch.zeros(grid.capacity, device=device),
            source_terms=torch.zeros(grid.capacity, device=device),
            partial=partial_sums(device),
            status=torch.zeros(_STATUS_SIZE, device=device),
        )
        self._nothing_added = torch.zeros((1, LANES), device=device)
        self._lookaheads: dict[Accuracy, Lookahead] = collections.defaultdict(Lookahead)
        self.coefficients = Coefficients(matrix.couplings.view(-1), matrix.anchors.view(-1))

    def expect(self, first_blocks: Sequence[int]) -> None:
        """Say about how large the levels are, by a copy of the grid's `first_blocks`."""
        self._multigrid.expect(first_blocks)

    def prepare(self) -> None:
        """Make the coarse levels' matrices from the `coefficients`."""
        self._multigrid.prepare()

    def solve(
        self,
        source: Tensor,
        x: Tensor,
        accuracy: Accuracy,
        added: Callable[[Tensor], Tensor] | None = None,
        added_source: Tensor | None = None,
    ) -> int:
        """Improve the guess `x` in place, and return how many iterations that took.

        Args:
            source: (C,) with a value for each cell of the grid's capacity, and 0 where there is no
                unknown. Over connected cells of which none has an anchor, it must sum to 0.
            x: (C,) which stays as it is where there is no unknown.
            accuracy: when to stop.
            added: multiplies a (C,) vector by a further term of the matrix, which is symmetric, not
                negative, and 0 where there is no unknown. The multigrid ignores it, so each of its
                ranks may cost an iteration.
            added_source: (C,) a part of the source, such as comes with that term. It may be far
                greater than the rest, and so does not count for the `accuracy`.
        """
        cycle = self._multigrid.cycle
        status = self._search.status
        parts = self._grid, self._multigrid.matrix, cycle, self._search
        by_block = x.view(-1, LANES)

        def added_to(vector: Tensor) -> tuple[bool, Tensor]:
            if added is None:
                return False, self._nothing_added
            return True, added(vector.view(-1)).view(-1, LANES)

        def iterate() -> None:
            self._multigrid.run(status)
            further = added_to(cycle.correction)
            _follow_correction(*parts, by_block, *further, accuracy.max_iterations)

        adds, at_guess = added_to(x)
        if added_source is not None:
            adds = True
            at_guess = at_guess - added_source.view(-1, LANES)
        _begin(*parts, source.view(-1, LANES), by_block, adds, at_guess, accuracy.tolerance)
        final_status = self._lookaheads[accuracy].run(iterate, lambda: status.cpu().numpy())
        return int(final_status[ITERATIONS])
