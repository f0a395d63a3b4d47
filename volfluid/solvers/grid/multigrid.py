"""A multigrid V-cycle for a Laplacian on a `BlockGrid`, as a preconditioner.

A coarse cell stands for the eight cells of a block, and its coefficients are sums of theirs. So
cut cells, thin walls and a free surface reach every level by themselves. The couplings' sums are
halved, as the same Laplacian on a grid of twice the width has them, which makes up for the
piecewise constant interpolation (Shao, Huang and Michels, 2022).

Each level is smoothed by red-black successive over-relaxation: the red cells, the black ones and
the red ones again, both before and after the coarser levels. So the cycle is symmetric and
positive, as conjugate gradients need.

A task does a block, as one vector of eight values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.iteration import DONE
from volfluid.core.maths.lanes import sum_lanes
from volfluid.core.runtime import (
    LOW_BITS,
    Cost,
    Floats,
    Ints,
    Octets,
    Static,
    func,
    kernel,
    qd,
    schedule,
    simd,
)
from volfluid.solvers.grid.blocks import FACES, LANES, LEVELS, BlockGrid

_RED, _BLACK = 0, 1  # the parity of the sum of a cell's coordinates
_COARSEST_SWEEPS = 3

# Over a dam break and smoke, 1 takes 7 % more iterations than this, and 1.25 at least 15 % more.
_OVER_RELAXATION = 1.1
# Of the sum of a block's anchors, that its coarse cell has. In a dam break, a half takes a fifth
# more iterations, and 1 a twentieth more.
_ANCHOR_SHARE = 0.75

# A level with no more blocks than this is done by one thread, and so are all coarser ones. On the
# CPU a pass over so many takes about as long as waking the other threads. It changes no result.
_SMALL_LEVEL = {"cpu": 4000, "cuda": 8}


@dataclass
class Laplacian:
    """The matrix that takes x to Σ coupling (x - the neighbour's x) + anchor x, in each cell.

    Each tensor has a row for each block, of all levels. A cell whose coefficients are all 0 is no
    unknown, and its value stays 0.
    """

    couplings: Octets  # (3 B, 8) across the lower faces: all along x, then along y, then along z
    anchors: Octets  # (B, 8) to neighbours whose value is held at 0
    inverse_diagonal: Octets  # (B, 8)
    has_unknowns: Ints  # (B,)


@dataclass
class Cycle:
    """The vectors of a cycle, which takes the finest level's `residual` to its `correction`."""

    residual: Octets  # (B, 8) set by `begin_cycle`
    correction: Octets  # (B, 8)
    dots: Floats  # (B,) each block's part of the dot product of those two, after a cycle


@func
def zero_lanes() -> Any:
    return qd.Vector([0.0] * LANES)


@func
def _colour_of(lane: int) -> int:
    return (lane ^ lane >> 1 ^ lane >> 2) & 1


@func
def _lane_colours() -> Any:
    return qd.Vector([float(_colour_of(lane)) for lane in qd.static(range(LANES))])


@func
def _beyond(own: Any, other: Any, face: Static) -> Any:
    """Return the value across a face of each cell, given a block's and the `other`'s beyond it."""
    bit = qd.static(1 << face % 3)
    outer = qd.static(bit * (face // 3))
    return qd.Vector(
        [
            other[lane ^ bit] if qd.static(lane & bit == outer) else own[lane ^ bit]
            for lane in qd.static(range(LANES))
        ]
    )


@func
def _neighbour(grid: BlockGrid, block: int, face: Static) -> int:
    return int(grid.neighbours[FACES * (block & LOW_BITS) + face] & LOW_BITS)


@func
def values_beyond(grid: BlockGrid, x: Octets, block: int, face: Static) -> Any:
    """Return `x` across one face of each of a block's cells."""
    return _beyond(x[block], x[_neighbour(grid, block, face)], face)


@func
def _couplings(grid: BlockGrid, matrix: Laplacian, block: int, face: Static) -> Any:
    """Return the couplings across one face of each of a block's cells."""
    first_row = face % 3 * matrix.anchors.shape[0]
    couplings = matrix.couplings[first_row + block]
    if qd.static(face >= 3):
        above = matrix.couplings[first_row + _neighbour(grid, block, face)]
        couplings = _beyond(couplings, above, face)
    return couplings


@func
def product(grid: BlockGrid, matrix: Laplacian, x: Octets, block: int) -> Any:
    """Return a block's part of the `matrix` times `x`."""
    total = matrix.anchors[block] * x[block]
    for face in qd.static(range(FACES)):
        difference = x[block] - values_beyond(grid, x, block, face)
        total = total + _couplings(grid, matrix, block, face) * difference
    return total


@func
def begin_cycle(matrix: Laplacian, cycle: Cycle, block: int, residual: Any) -> None:
    """Store a block's `residual`. Relax its red cells too, whose neighbours are all 0 yet."""
    relaxed = _OVER_RELAXATION * matrix.inverse_diagonal[block] * residual
    cycle.residual[block] = residual
    cycle.correction[block] = qd.select(_lane_colours() == float(_RED), relaxed, zero_lanes())


@func
def _invert_diagonal(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, level: int) -> None:
    """Complete a level's matrix from its couplings and anchors, and clear its vectors."""
    schedule(Cost.LIGHT)
    for block in range(grid.first_blocks[level], grid.first_blocks[level + 1]):
        diagonal = matrix.anchors[block]
        for face in qd.static(range(FACES)):
            diagonal = diagonal + _couplings(grid, matrix, block, face)
        inverse = 1.0 / qd.max(diagonal, 1e-20)
        matrix.inverse_diagonal[block] = qd.select(diagonal > 0.0, inverse, zero_lanes())
        matrix.has_unknowns[block] = qd.select(sum_lanes(diagonal) > 0.0, 1, 0)
        cycle.residual[block] = zero_lanes()
        cycle.correction[block] = zero_lanes()
        cycle.dots[block] = 0.0


@func
def _coarsen(grid: BlockGrid, matrix: Laplacian, level: int) -> None:
    """Find a level's couplings and anchors from those of the finer one."""
    schedule(Cost.LIGHT)
    for cell in range(LANES * grid.first_blocks[level], LANES * grid.first_blocks[level + 1]):
        child = grid.children[cell]
        matrix.anchors[cell >> 3][cell & 7] = _ANCHOR_SHARE * sum_lanes(matrix.anchors[child])
        for axis in qd.static(range(3)):
            is_outer = qd.Vector([1.0 - (lane >> axis & 1) for lane in qd.static(range(LANES))])
            coupling = 0.5 * sum_lanes(is_outer * _couplings(grid, matrix, child, axis))
            matrix.couplings[axis * matrix.anchors.shape[0] + (cell >> 3)][cell & 7] = coupling


@func
def _relax(
    grid: BlockGrid,
    matrix: Laplacian,
    cycle: Cycle,
    first: int,
    end: int,
    colour: Static,
    is_last: Static = False,
) -> None:
    """Relax the cells of one colour in some blocks. They read only those of the other."""
    schedule(Cost.LIGHT)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            pull = cycle.residual[block]
            for face in qd.static(range(FACES)):
                beyond = values_beyond(grid, cycle.correction, block, face)
                pull = pull + _couplings(grid, matrix, block, face) * beyond
            old = cycle.correction[block]
            relaxed = old + _OVER_RELAXATION * (matrix.inverse_diagonal[block] * pull - old)
            new = qd.select(_lane_colours() == float(colour), relaxed, old)
            cycle.correction[block] = new
            if qd.static(is_last):
                cycle.dots[block] = sum_lanes(cycle.residual[block] * new)


@func
def _descend(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, first: int, end: int) -> None:
    """Smooth a level's blocks, and begin the next level with what is left of their residual."""
    _relax(grid, matrix, cycle, first, end, _BLACK)
    _relax(grid, matrix, cycle, first, end, _RED)
    schedule(Cost.LIGHT)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            left = sum_lanes(cycle.residual[block] - product(grid, matrix, cycle.correction, block))
            coarse = grid.parents[block] >> 3
            lane = grid.parents[block] & 7
            relaxed = _OVER_RELAXATION * matrix.inverse_diagonal[coarse][lane] * left
            cycle.residual[coarse][lane] = left
            cycle.correction[coarse][lane] = qd.select(_colour_of(lane) == _RED, relaxed, 0.0)


@func
def _ascend(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, first: int, end: int) -> None:
    """Add the next level's correction to a level's blocks, and smooth them."""
    schedule(Cost.TINY)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            parent = grid.parents[block]
            corrected = cycle.correction[block] + cycle.correction[parent >> 3][parent & 7]
            is_unknown = matrix.inverse_diagonal[block] > 0.0
            cycle.correction[block] = qd.select(is_unknown, corrected, zero_lanes())
    _relax(grid, matrix, cycle, first, end, _RED)
    _relax(grid, matrix, cycle, first, end, _BLACK)
    _relax(grid, matrix, cycle, first, end, _RED, True)


@func
def blocks_to_do(grid: BlockGrid, level: int, status: Floats) -> tuple[int, int]:
    """Return the range of a level's blocks, which is empty once the solve is done."""
    first = grid.first_blocks[level]
    return first, qd.select(status[DONE] == 0.0, grid.first_blocks[level + 1], first)


@kernel
@simd
def _prepare_level(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, level: int) -> None:
    """Complete a level's matrix, and make the next level's coefficients from it."""
    _invert_diagonal(grid, matrix, cycle, level)
    _coarsen(grid, matrix, level + 1)


@kernel
@simd
def _prepare_small_levels(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, finest: int) -> None:
    """As `_prepare_level`, for all levels from the `finest` on, in one thread."""
    level = finest
    while level < LEVELS:
        _invert_diagonal(grid, matrix, cycle, level)
        level = level + 1
        if level < LEVELS:
            _coarsen(grid, matrix, level)


@kernel
@simd
def _descend_level(
    grid: BlockGrid, matrix: Laplacian, cycle: Cycle, level: int, status: Floats
) -> None:
    """Do a level's part of the cycle's way down."""
    first, end = blocks_to_do(grid, level, status)
    _descend(grid, matrix, cycle, first, end)


@kernel
@simd
def _ascend_level(
    grid: BlockGrid, matrix: Laplacian, cycle: Cycle, level: int, status: Floats
) -> None:
    """Do a level's part of the cycle's way up."""
    first, end = blocks_to_do(grid, level, status)
    _ascend(grid, matrix, cycle, first, end)


@kernel
@simd
def _cycle_small_levels(
    grid: BlockGrid, matrix: Laplacian, cycle: Cycle, finest: int, status: Floats
) -> None:
    """Go down from the level `finest` and up again, in one thread."""
    level = finest
    while level < LEVELS - 1:
        first, end = blocks_to_do(grid, level, status)
        _descend(grid, matrix, cycle, first, end)
        level = level + 1

    sweeps = 0
    while sweeps < _COARSEST_SWEEPS:
        first, end = blocks_to_do(grid, level, status)
        _relax(grid, matrix, cycle, first, end, _BLACK)
        _relax(grid, matrix, cycle, first, end, _RED)
        sweeps = sweeps + 1

    while level > finest:
        level = level - 1
        first, end = blocks_to_do(grid, level, status)
        _ascend(grid, matrix, cycle, first, end)


class Multigrid:
    """A `Laplacian` on all levels of one grid, and the cycle that roughly inverts it.

    Attributes:
        matrix: its finest level's couplings and anchors are the caller's to fill.
        cycle: the vectors that `run` reads and writes.
    """

    def __init__(self, grid: BlockGrid) -> None:
        device = grid.parents.device

        def vector(rows: int = grid.capacity) -> Tensor:
            return torch.zeros((rows, LANES), device=device)

        self._grid = grid
        self._large_levels = range(0)
        self.matrix = Laplacian(
            couplings=vector(3 * grid.capacity),
            anchors=vector(),
            inverse_diagonal=vector(),
            has_unknowns=torch.zeros_like(grid.parents),
        )
        self.cycle = Cycle(vector(), vector(), dots=torch.zeros(grid.capacity, device=device))

    def expect(self, first_blocks: Sequence[int]) -> None:
        """Choose the levels that all threads work on, by a copy of the grid's `first_blocks`."""
        small = _SMALL_LEVEL[self._grid.parents.device.type]
        sizes = [first_blocks[level + 1] - first_blocks[level] for level in range(LEVELS - 1)]
        self._large_levels = range(sum(size > small for size in sizes))

    def prepare(self) -> None:
        """Make the coarse levels' matrices from the finest one's."""
        parts = self._grid, self.matrix, self.cycle
        for level in self._large_levels:
            _prepare_level(*parts, level)
        _prepare_small_levels(*parts, len(self._large_levels))

    def run(self, status: Tensor) -> None:
        """Finish the cycle that `begin_cycle` has begun, unless the solve's `status` is done."""
        parts = self._grid, self.matrix, self.cycle
        for level in self._large_levels:
            _descend_level(*parts, level, status)
        _cycle_small_levels(*parts, len(self._large_levels), status)
        for level in reversed(self._large_levels):
            _ascend_level(*parts, level, status)
