"""Particles that have struck a free solid. Lengths are in particle spacings.

`Walls.move` keeps a particle out of a free solid, but leaves it its velocity. The next step begins
with their blow, which is inelastic. The pressure solve follows, so the liquid around a light solid
takes its share of that blow before the solid has moved.
"""

from dataclasses import dataclass
from typing import Any

from volfluid.core.runtime import (
    EITHER,
    Cost,
    Ints,
    Sextets,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    struct,
    vec,
)
from volfluid.solids.distance_kernels import Boundaries, is_free_solid, solid_distance
from volfluid.solvers.flip.bins import bin_corners
from volfluid.solvers.flip.solids.solid_sums import (
    SolidSums,
    add_to_chunk,
    cells_of_chunk,
    sum_chunks,
)
from volfluid.solvers.flip.solids.wet_faces import wrench_of
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import NO_WALL, CutCells, solid_position, solid_velocity
from volfluid.solvers.walls.reference import CLEARANCE

# For each solid: the impulse if it did not give way, and the six rows of the matrix by which its
# giving way lessens that.
STRIKE_ROWS = 7

_STRUCK = CLEARANCE + 0.05  # the margin is for a particle that has slid on since


@dataclass
class Encounter:
    """Particles in the order of their bins and the solids, as the last step has left them."""

    starts: Ints  # (C + 1,) the first particle of each bin
    positions: Vectors
    velocities: Vectors
    twists: Sextets  # (S, 6)


@struct
class _Strike:
    """One particle's meeting with one solid."""

    speed: float  # of its approach, which is 0 if it has not struck
    inward: Vec
    arm: Vec


@func
def _strike_of(
    walls: Boundaries, has_meshes: Static, encounter: Encounter, solid: int, i: int
) -> _Strike:
    x = encounter.positions[i]
    distance, normal = solid_distance(walls, has_meshes, solid, x)
    strike = _Strike(0.0, vec(0.0), vec(0.0))
    if distance < _STRUCK:
        closing = solid_velocity(walls, encounter.twists, solid, x) - encounter.velocities[i]
        speed = qd.max(closing.dot(normal), 0.0)
        strike = _Strike(speed, -normal, x - solid_position(walls, solid))
    return strike


@func
def _next_free_solid(walls: Boundaries, nearest: Static, below: int) -> int:
    """Return the last free one of the `nearest` walls before the solid `below`, or `NO_WALL`."""
    found = NO_WALL
    for lane in qd.static(range(LANES)):
        solid = nearest[lane]
        if qd.max(found, -1) < solid < below and is_free_solid(walls, solid):
            found = solid
    return found


@func
def _nearest_walls(grid: BlockGrid, cuts: CutCells, cell: int) -> Any:
    """Return the nearest wall at each corner of a cell's bin."""
    corners = bin_corners(grid, cell)
    return qd.Vector([cuts.walls[corners[lane]] for lane in qd.static(range(LANES))])


@kernel(has_meshes=EITHER)
def sum_strikes(
    grid: BlockGrid,
    walls: Boundaries,
    has_meshes: Static,
    cuts: CutCells,
    encounter: Encounter,
    has_struck: Ints,
    sums: SolidSums,
) -> None:
    """Sum each solid's `STRIKE_ROWS`, and tell in which of the (C,) bins a particle has struck."""
    schedule(Cost.ROW)
    for chunk in range(sums.chunks.shape[0]):
        first, end = cells_of_chunk(grid, sums, chunk)
        for cell in range(first, end):
            has_struck[cell] = 0
            if encounter.starts[cell + 1] == encounter.starts[cell]:
                continue
            nearest = _nearest_walls(grid, cuts, cell)
            solid = _next_free_solid(walls, nearest, encounter.twists.shape[0])
            while solid != NO_WALL:
                for i in range(encounter.starts[cell], encounter.starts[cell + 1]):
                    strike = _strike_of(walls, has_meshes, encounter, solid, i)
                    if strike.speed > 0.0:
                        has_struck[cell] = 1
                        wrench = wrench_of(strike.inward, strike.arm)
                        row = STRIKE_ROWS * solid
                        add_to_chunk(sums, chunk, row, strike.speed * wrench)
                        for k in qd.static(range(6)):
                            add_to_chunk(sums, chunk, row + 1 + k, wrench[k] * wrench)
                solid = _next_free_solid(walls, nearest, solid)
    sum_chunks(sums)


@kernel(has_meshes=EITHER)
def stop_strikers(
    grid: BlockGrid,
    walls: Boundaries,
    has_meshes: Static,
    cuts: CutCells,
    encounter: Encounter,
    has_struck: Ints,
    giving_way: Sextets,
    velocities: Vectors,
) -> None:
    """Take the blows off the (N, 3) `velocities`, as the twists change by (S, 6) `giving_way`."""
    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if has_struck[cell]:
            nearest = _nearest_walls(grid, cuts, cell)
            solid = _next_free_solid(walls, nearest, encounter.twists.shape[0])
            while solid != NO_WALL:
                for i in range(encounter.starts[cell], encounter.starts[cell + 1]):
                    strike = _strike_of(walls, has_meshes, encounter, solid, i)
                    if strike.speed > 0.0:
                        receding = wrench_of(strike.inward, strike.arm).dot(giving_way[solid])
                        velocities[i] = velocities[i] - (strike.speed - receding) * strike.inward
                solid = _next_free_solid(walls, nearest, solid)
