"""Poisson's equation on a `BlockGrid`, by conjugate gradients with a multigrid preconditioner.

The names are those of `volfluid.core.maths.conjugate_gradients`. Here each pass over the blocks
does several of its steps, and the number of unknowns is known only to the device.
"""

import collections
from collections.abc import Sequence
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
from volfluid.core.runtime import Cost, Floats, Octets, func, kernel, qd, schedule, simd
from volfluid.solvers.grid import multigrid
from volfluid.solvers.grid.blocks import LANES, LEVELS, BlockGrid, finest_blocks
from volfluid.solvers.grid.multigrid import (
    Cycle,
    Laplacian,
    blocks_to_do,
    product,
    total_of,
    zero_lanes,
)

# A level with no more blocks than this is done by one thread, and so are all coarser ones. On the
# CPU a pass over so many takes about as long as waking the other threads. It changes no result.
_SMALL_LEVEL = {"cpu": 4000, "cuda": 8}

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
    """A `Laplacian`'s couplings and anchors by cell. A caller fills those of the finest level."""

    couplings: Floats  # (3 C,) for C cells: those along x, then along y, then along z
    anchors: Floats  # (C,)


@dataclass
class _Search:
    """The vectors of conjugate gradients, besides the cycle's."""

    direction: Octets
    matrix_direction: Octets  # the matrix times the direction
    terms: Floats  # (B,) each block's part of a dot product
    partial: Floats  # of `fixed_total`


@func
def _keep_residual(
    matrix: Laplacian, cycle: Cycle, search: _Search, block: int, residual: Any
) -> None:
    """Store a block's residual as the next cycle needs it, and its part of the squared norm."""
    cycle.residual[block] = residual
    cycle.correction[block] = matrix.inverse_diagonal[block] * residual
    search.terms[block] = total_of(residual * residual)


@kernel
@simd
def _begin(
    grid: BlockGrid,
    matrix: Laplacian,
    cycle: Cycle,
    search: _Search,
    source: Octets,
    x: Octets,
    tolerance: float,
    status: Floats,
) -> None:
    """Find the first residual, and the size of one that is small enough."""
    end = finest_blocks(grid)
    schedule(Cost.TINY)
    for block in range(1, end):
        search.terms[block] = total_of(source[block] * source[block])
        search.direction[block] = zero_lanes()
        search.matrix_direction[block] = zero_lanes()
    status[_TARGET] = tolerance**2 * fixed_total(search.terms, end, search.partial)

    schedule(Cost.LIGHT)
    for block in range(1, end):
        search.terms[block] = 0.0
        if matrix.has_unknowns[block]:
            residual = source[block] - product(grid, matrix, x, block)
            is_unknown = matrix.inverse_diagonal[block] > 0.0
            _keep_residual(matrix, cycle, search, block, qd.select(is_unknown, residual, 0.0))
    status[DONE] = float(fixed_total(search.terms, end, search.partial) <= status[_TARGET])
    status[ITERATIONS] = 0.0


@kernel
@simd
def _update_direction(
    grid: BlockGrid, matrix: Laplacian, cycle: Cycle, search: _Search, status: Floats
) -> None:
    """Make the next direction from the cycle's correction, and multiply it by the matrix."""
    first, end = blocks_to_do(grid, 0, status)
    schedule(Cost.TINY)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            search.terms[block] = total_of(cycle.residual[block] * cycle.correction[block])
    sigma = fixed_total(search.terms, end, search.partial)
    is_first = status[ITERATIONS] == 0.0
    beta = qd.select(is_first, 0.0, sigma / qd.max(status[_SIGMA], 1e-30))
    status[_SIGMA] = sigma

    schedule(Cost.LIGHT)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            direction = cycle.correction[block] + beta * search.direction[block]
            matrix_correction = product(grid, matrix, cycle.correction, block)
            matrix_direction = matrix_correction + beta * search.matrix_direction[block]
            search.direction[block] = direction
            search.matrix_direction[block] = matrix_direction
            search.terms[block] = total_of(direction * matrix_direction)


@kernel
@simd
def _update_solution(
    grid: BlockGrid,
    matrix: Laplacian,
    cycle: Cycle,
    search: _Search,
    x: Octets,
    max_iterations: int,
    status: Floats,
) -> None:
    """Step to the least error along the direction, and decide whether the solve is done."""
    first, unfinished = blocks_to_do(grid, 0, status)
    curvature = fixed_total(search.terms, unfinished, search.partial)
    goes_on = int(curvature > 0.0 and status[_SIGMA] > 0.0)  # or only rounding is left
    end = qd.select(goes_on, unfinished, first)
    alpha = status[_SIGMA] / qd.select(goes_on, curvature, 1.0)

    schedule(Cost.TINY)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            x[block] = x[block] + alpha * search.direction[block]
            residual = cycle.residual[block] - alpha * search.matrix_direction[block]
            _keep_residual(matrix, cycle, search, block, residual)

    squared_norm = fixed_total(search.terms, end, search.partial)  # 0 if it did not go on
    status[ITERATIONS] = status[ITERATIONS] + float(goes_on)
    status[DONE] = float(squared_norm <= status[_TARGET] or status[ITERATIONS] >= max_iterations)


class PoissonSolver:
    """Solves with any `Laplacian` on one grid, whose blocks may change between solves.

    Attributes:
        coefficients: to be filled before `prepare`, for every cell of the finest level.
    """

    def __init__(self, grid: BlockGrid) -> None:
        device = grid.parents.device

        def vector(rows: int = grid.capacity) -> Tensor:
            return torch.zeros((rows, LANES), device=device)

        self._grid = grid
        self._matrix = Laplacian(
            couplings=vector(3 * grid.capacity),
            anchors=vector(),
            inverse_diagonal=vector(),
            has_unknowns=torch.zeros_like(grid.parents),
        )
        self._cycle = Cycle(residual=vector(), correction=vector())
        terms = torch.zeros(grid.capacity, device=device)
        self._search = _Search(vector(), vector(), terms, partial_sums(device))
        self._status = torch.zeros(_STATUS_SIZE, device=device)
        self._large_levels = range(0)
        self._lookaheads: dict[Accuracy, Lookahead] = collections.defaultdict(Lookahead)
        self.coefficients = Coefficients(
            self._matrix.couplings.view(-1), self._matrix.anchors.view(-1)
        )

    def expect(self, first_blocks: Sequence[int]) -> None:
        """Say about how large the levels are, by a copy of the grid's `first_blocks`."""
        small = _SMALL_LEVEL[self._status.device.type]
        sizes = [first_blocks[level + 1] - first_blocks[level] for level in range(LEVELS - 1)]
        self._large_levels = range(sum(size > small for size in sizes))

    def prepare(self) -> None:
        """Make the coarse levels' matrices from the `coefficients`."""
        parts = self._grid, self._matrix, self._cycle
        for level in self._large_levels:
            multigrid.prepare_level(*parts, level)
        multigrid.prepare_small_levels(*parts, len(self._large_levels))

    def solve(self, source: Tensor, x: Tensor, accuracy: Accuracy) -> int:
        """Improve the guess `x` in place, and return how many iterations that took.

        Both tensors have a value for each cell of the grid's capacity. The `source` must be 0
        where there is no unknown, and there `x` stays as it is.
        """
        parts = self._grid, self._matrix, self._cycle, self._search
        by_block = x.view(-1, LANES)
        _begin(*parts, source.view(-1, LANES), by_block, accuracy.tolerance, self._status)

        def iterate() -> None:
            self._precondition()
            _update_direction(*parts, self._status)
            _update_solution(*parts, by_block, accuracy.max_iterations, self._status)

        status = self._lookaheads[accuracy].run(iterate, lambda: self._status.cpu().numpy())
        return int(status[ITERATIONS])

    def _precondition(self) -> None:
        parts = self._grid, self._matrix, self._cycle
        for level in self._large_levels:
            multigrid.descend(*parts, level, self._status)
        multigrid.cycle_small_levels(*parts, len(self._large_levels), self._status)
        for level in reversed(self._large_levels):
            multigrid.ascend(*parts, level, self._status)
