"""A multigrid V-cycle for a Laplacian on a `BlockGrid`, as a preconditioner.

A coarse cell stands for the eight cells of a block, and its coefficients are sums of theirs. So
cut cells, thin walls and a free surface reach every level by themselves. The sums are halved, as
the same Laplacian on a grid of twice the width has them, which makes up for the piecewise constant
interpolation (Shao, Huang and Michels, 2022). Each level is smoothed by one sweep of red-black
Gauss-Seidel before and one after, in the reverse order, so that the cycle is symmetric.

A task does a block, as one vector of eight values.
"""

from dataclasses import dataclass
from typing import Any

from volfluid.core.maths.iteration import DONE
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
_COARSEST_SWEEPS = 2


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

    residual: Octets  # (B, 8)
    correction: Octets  # (B, 8) holds the residual over the diagonal when the cycle begins


@func
def zero_lanes() -> Any:
    return qd.Vector([0.0] * LANES)


@func
def total_of(lanes: Any) -> float:
    """Sum a block's eight values, by halves."""
    half = lanes[:4] + lanes[4:]
    quarter = half + half.zwxy
    return float(quarter.x + quarter.y)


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
def _couplings(matrix: Laplacian, block: int, axis: Static) -> Any:
    return matrix.couplings[axis * matrix.anchors.shape[0] + block]


@func
def product(grid: BlockGrid, matrix: Laplacian, x: Octets, block: int) -> Any:
    """Return a block's part of the `matrix` times `x`."""
    own = x[block]
    total = matrix.anchors[block] * own
    for axis in qd.static(range(3)):
        below = _neighbour(grid, block, axis)
        above = _neighbour(grid, block, 3 + axis)
        lower = _couplings(matrix, block, axis)
        upper = _beyond(lower, _couplings(matrix, above, axis), 3 + axis)
        total = total + lower * (own - _beyond(own, x[below], axis))
        total = total + upper * (own - _beyond(own, x[above], 3 + axis))
    return total


@func
def _invert_diagonal(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, level: int) -> None:
    """Complete a level's matrix from its couplings and anchors, and clear its vectors."""
    schedule(Cost.LIGHT)
    for block in range(grid.first_blocks[level], grid.first_blocks[level + 1]):
        diagonal = matrix.anchors[block]
        for axis in qd.static(range(3)):
            lower = _couplings(matrix, block, axis)
            above = _couplings(matrix, _neighbour(grid, block, 3 + axis), axis)
            diagonal = diagonal + lower + _beyond(lower, above, 3 + axis)
        inverse = 1.0 / qd.max(diagonal, 1e-20)
        matrix.inverse_diagonal[block] = qd.select(diagonal > 0.0, inverse, zero_lanes())
        matrix.has_unknowns[block] = qd.select(total_of(diagonal) > 0.0, 1, 0)
        cycle.residual[block] = zero_lanes()
        cycle.correction[block] = zero_lanes()


@func
def _coarsen(grid: BlockGrid, matrix: Laplacian, level: int) -> None:
    """Find a level's couplings and anchors from those of the finer one."""
    schedule(Cost.LIGHT)
    for cell in range(LANES * grid.first_blocks[level], LANES * grid.first_blocks[level + 1]):
        child = grid.children[cell]
        matrix.anchors[cell >> 3][cell & 7] = 0.5 * total_of(matrix.anchors[child])
        for axis in qd.static(range(3)):
            is_outer = qd.Vector([1.0 - (lane >> axis & 1) for lane in qd.static(range(LANES))])
            coupling = 0.5 * total_of(is_outer * _couplings(matrix, child, axis))
            matrix.couplings[axis * matrix.anchors.shape[0] + (cell >> 3)][cell & 7] = coupling


@func
def _relax(
    grid: BlockGrid, matrix: Laplacian, cycle: Cycle, first: int, end: int, colour: Static
) -> None:
    """Solve for the cells of one colour in some blocks. They read only those of the other."""
    schedule(Cost.LIGHT)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            parities = qd.Vector([1.0 * ((k ^ k >> 1 ^ k >> 2) & 1) for k in qd.static(range(8))])
            left = cycle.residual[block] - product(grid, matrix, cycle.correction, block)
            old = cycle.correction[block]
            new = old + matrix.inverse_diagonal[block] * left
            cycle.correction[block] = qd.select(parities == float(colour), new, old)


@func
def _descend(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, first: int, end: int) -> None:
    """Smooth a level's blocks, and hand what is left of their residual to the next level."""
    _relax(grid, matrix, cycle, first, end, _BLACK)  # the red cells begin solved
    schedule(Cost.LIGHT)
    for block in range(first, end):
        if matrix.has_unknowns[block]:
            left = total_of(cycle.residual[block] - product(grid, matrix, cycle.correction, block))
            coarse = grid.parents[block] >> 3
            lane = grid.parents[block] & 7
            inverse_diagonal = matrix.inverse_diagonal[coarse][lane]
            cycle.residual[coarse][lane] = qd.select(inverse_diagonal > 0.0, left, 0.0)
            cycle.correction[coarse][lane] = inverse_diagonal * left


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
    _relax(grid, matrix, cycle, first, end, _BLACK)
    _relax(grid, matrix, cycle, first, end, _RED)


@func
def blocks_to_do(grid: BlockGrid, level: int, status: Floats) -> tuple[int, int]:
    """Return the range of a level's blocks, which is empty once the solve is done."""
    first = grid.first_blocks[level]
    return first, qd.select(status[DONE] == 0.0, grid.first_blocks[level + 1], first)


@kernel
@simd
def prepare_level(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, level: int) -> None:
    """Complete a level's matrix, and make the next level's coefficients from it."""
    _invert_diagonal(grid, matrix, cycle, level)
    _coarsen(grid, matrix, level + 1)


@kernel
@simd
def prepare_small_levels(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, finest: int) -> None:
    """As `prepare_level`, for all levels from the `finest` on, in one thread."""
    level = finest
    while level < LEVELS:
        _invert_diagonal(grid, matrix, cycle, level)
        level = level + 1
        if level < LEVELS:
            _coarsen(grid, matrix, level)


@kernel
@simd
def descend(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, level: int, status: Floats) -> None:
    """Do a level's part of the cycle's way down."""
    first, end = blocks_to_do(grid, level, status)
    _descend(grid, matrix, cycle, first, end)


@kernel
@simd
def ascend(grid: BlockGrid, matrix: Laplacian, cycle: Cycle, level: int, status: Floats) -> None:
    """Do a level's part of the cycle's way up."""
    first, end = blocks_to_do(grid, level, status)
    _ascend(grid, matrix, cycle, first, end)


@kernel
@simd
def cycle_small_levels(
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
