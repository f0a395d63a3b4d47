"""Keep the particles evenly spread within the cells, where the grid cannot see them.

A flow stretches any arrangement into strings and sheets with gaps between them, which would show
as ripples. So particles nearer than a spacing drift apart (Ando, Thürey and Tsuruno, 2012). At the
surface they drift only along it, so that a sheet thins and does not fray.

The pressure holds up a particle that stands out of the surface as much as any other, so calm water
would stay as rough as it was left. Such a particle therefore settles into the top layer.

Neither gives a particle any speed, and both leave a lattice as it is. Lengths are in spacings.
"""

from dataclasses import dataclass
from typing import Any

from volfluid.core.maths.inline import clamped, greater, lesser, pcg_hash
from volfluid.core.maths.lanes import read_vec, square_root, write_vec
from volfluid.core.runtime import (
    Cost,
    IntOctets,
    Ints,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    simd,
    vec,
)
from volfluid.solvers.flip.batches import (
    BATCH,
    Columns,
    batch_lanes,
    dot_batches,
    lane_ranks,
    load_batch,
    places_in_bin,
    sum_batch,
)
from volfluid.solvers.flip.bins import CELL_WIDTH, FULL_CELL, bin_corners, bins_around
from volfluid.solvers.flip.surface import Liquid
from volfluid.solvers.flip.transfer import MASS, Moments, bin_origin
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import CutCells

# A neighbour at the offset d pushes a particle by d t (a + b t³) in a step, where t is 1 - d², with
# these a and b. Two particles then undo half of a slight overlap, and each moves a fifth of a
# spacing at most.
_STIFFNESS = 0.135
_CORE_STIFFNESS = 0.75
# In a stretched lattice those pushes cancel. So a particle is also nudged at random, by up to this
# times the square of the sum of its neighbours' t (a + b t³).
_NUDGE = 0.5
_LONGEST_PUSH = 0.4  # of all its neighbours together
# No push leads out of the liquid where it fills less than the first share of a particle's
# surroundings, and all does from the second.
_AT_SURFACE, _WITHIN = 0.75, 0.95
# A cell counts as having at least this room, so a wall turns away a part of the pushes. With all of
# them turned away, a pool four cells wide swells by 2.4 %, and with none it shrinks by 0.5 %.
_LEAST_ROOM = 0.2
TURNS = 4  # away from the air, each tile's particles are spread in one of so many steps

_TOP_LAYER = 0.5  # its depth, as in a lattice
_SETTLING_RANGE = 2.5  # a particle that is higher above that is spray
_LEAST_TRUST = 0.25  # in the surface around a particle, below which it settles less
_BULK_DEPTH = 0.25  # in cells. Where no corner is so deep the liquid is thin, and settles less

_COUNT_BITS = 5  # of a run of particles, below its first row. That leaves room for 134 million


@dataclass
class Spreading:
    """How the particles even out in one step."""

    pushing_rate: float  # pushes a second
    settling_rate: float  # 1/s
    turn: int  # from 0 to below `TURNS`


@func
def _greatest(corners: Any) -> float:
    half = greater(corners[:4], corners[4:])
    return float(greater(greater(half.x, half.y), greater(half.z, half.w)))


@func
def _list_runs(grid: BlockGrid, starts: Ints, runs: IntOctets) -> None:
    """Write the first row and the count of the particles in each of a cell's eight bins.

    They hold all neighbours of the particles in that cell. Those beyond a `BATCH` push no other.
    """
    schedule(Cost.LIGHT)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        bins = bins_around(grid, cell)
        for lane in qd.static(range(LANES)):
            first = starts[bins[lane]]
            count = qd.min(starts[bins[lane] + 1] - first, BATCH)
            runs[cell][lane] = qd.i32((qd.u32(first) << _COUNT_BITS) | qd.u32(count))


@func
def _random_vector(i: int) -> Vec:
    """Return a vector whose components lie between -1 and 1."""
    bits = int(pcg_hash(qd.u32(i)) >> 8)
    return vec(float(bits & 255), float(bits >> 8 & 255), float(bits >> 16)) * (2 / 255) - 1.0


@func
def _push_on(columns: Columns, runs: IntOctets, i: int, cell: int) -> Vec:
    """Sum the pushes on a particle in a `cell`. The CPU takes each run at once."""
    own = vec(columns.x[i], columns.y[i], columns.z[i])
    pushes = [0.0 * lane_ranks() for _ in qd.static(range(3))]
    strengths = 0.0 * lane_ranks()
    for lane in qd.static(range(LANES)):
        first = qd.i32(qd.u32(runs[cell][lane]) >> _COUNT_BITS)
        count = runs[cell][lane] & ((1 << _COUNT_BITS) - 1)
        for rank in range(count if qd.static(batch_lanes() == 1) else 1):
            away = [
                own.x - load_batch(columns.x, first + rank),
                own.y - load_batch(columns.y, first + rank),
                own.z - load_batch(columns.z, first + rank),
            ]
            t = greater(1.0 - CELL_WIDTH**2 * dot_batches(away, away), 0.0)
            strength = t * (_STIFFNESS + _CORE_STIFFNESS * t * t * t)
            strength = qd.select(lane_ranks() < float(count), strength, 0.0 * t)
            for axis in qd.static(range(3)):
                pushes[axis] += strength * away[axis]
            strengths += strength

    push = CELL_WIDTH * vec(sum_batch(pushes[0]), sum_batch(pushes[1]), sum_batch(pushes[2]))
    crowding = sum_batch(strengths) - (_STIFFNESS + _CORE_STIFFNESS)  # which is its own part
    return push + _NUDGE * crowding * crowding * _random_vector(i)


@func
def _trilinear(corners: Any, place: list[Any]) -> tuple[Any, Any, Any, Any]:
    """Return a batch's values from those at its bin's corners, and their slopes along each axis."""
    along_z = [corners[k + 4] - corners[k] for k in qd.static(range(4))]
    square = [corners[k] + place[2] * along_z[k] for k in qd.static(range(4))]
    along_y = [square[k + 2] - square[k] for k in qd.static(range(2))]
    line = [square[k] + place[1] * along_y[k] for k in qd.static(range(2))]
    z_line = [along_z[k] + place[1] * (along_z[k + 2] - along_z[k]) for k in qd.static(range(2))]

    slope_x = line[1] - line[0]
    slope_y = along_y[0] + place[0] * (along_y[1] - along_y[0])
    slope_z = z_line[0] + place[0] * (z_line[1] - z_line[0])
    return line[0] + place[0] * slope_x, slope_x, slope_y, slope_z


@func
def _along_surface(push: list[Any], masses: Any, place: list[Any]) -> tuple[Any, Any, Any]:
    """Take from a batch's pushes what leads out of the liquid, by the `masses` per room."""
    mass, x, y, z = _trilinear(masses, place)
    inward = [x, y, z]
    exposure = clamped((_WITHIN - mass * (1 / FULL_CELL)) * (1 / (_WITHIN - _AT_SURFACE)), 0.0, 1.0)
    outward_part = lesser(dot_batches(push, inward), 0.0) / (dot_batches(inward, inward) + 1e-4)
    removed = exposure * outward_part
    return push[0] - removed * x, push[1] - removed * y, push[2] - removed * z


@func
def _way_to_top_layer(depths: Any, trusts: Any, place: list[Any]) -> tuple[Any, Any, Any]:
    """Return the way down for a batch's particles that stand out, which is up to a spacing long."""
    trust, trust_x, trust_y, trust_z = _trilinear(trusts, place)
    weighted, x, y, z = _trilinear(trusts * depths, place)
    depth = weighted / greater(trust, 1e-6)
    height = _TOP_LAYER - CELL_WIDTH * depth
    is_bulk = clamped(_greatest(depths) * (1 / _BULK_DEPTH), 0.0, 1.0)
    length = is_bulk * clamped(lesser(height, _SETTLING_RANGE - height), 0.0, 1.0)

    # It goes along the depth's gradient, which has no bound where there is hardly any trust.
    scale = length / greater(trust, _LEAST_TRUST)
    return (
        scale * (x - depth * trust_x),
        scale * (y - depth * trust_y),
        scale * (z - depth * trust_z),
    )


@func
def _push_batch(
    columns: Columns, runs: IntOctets, corners: Any, place: list[Any], first: int, end: int
) -> tuple[Any, Any, Any]:
    """Return the pushes on a batch's particles."""
    own_corner = 0.0 * place[0]  # the cell that each particle is in
    for axis in qd.static(range(3)):
        own_corner += qd.select(place[axis] > 0.5, 0.0 * own_corner + (1 << axis), 0.0 * own_corner)

    x = 0.0 * place[0]
    y = 0.0 * place[0]
    z = 0.0 * place[0]
    i = first
    while i < end:
        push = _push_on(columns, runs, i, corners[int(own_corner[i - first])])
        x[i - first] = push.x
        y[i - first] = push.y
        z[i - first] = push.z
        i += 1

    length = square_root(x * x + y * y + z * z)
    shortening = _LONGEST_PUSH / greater(length, _LONGEST_PUSH)
    return shortening * x, shortening * y, shortening * z


@kernel
@simd
def spread(
    grid: BlockGrid,
    starts: Ints,
    columns: Columns,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    spreading: Spreading,
    runs: IntOctets,
    drift: Vectors,
) -> None:
    """Add to the particles' `drift` what evens them out. `runs` is scratch, with a row a cell."""
    _list_runs(grid, starts, runs)
    schedule(Cost.MEDIUM)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        first = starts[cell]
        while first < starts[cell + 1]:
            end = qd.min(first + qd.static(batch_lanes()), starts[cell + 1])
            corners = bin_corners(grid, cell)
            depths = qd.Vector([liquid.depth[corners[k]] for k in qd.static(range(LANES))])
            trusts = qd.Vector([liquid.trust[corners[k]] for k in qd.static(range(LANES))])
            meets_air = _greatest(qd.select(trusts > 0.0, _BULK_DEPTH - depths, 0.0 * depths)) > 0.0
            tile = grid.parents[cell >> 3] >> 3

            if meets_air or (grid.parents[tile] + spreading.turn) & (TURNS - 1) == 0:
                masses = qd.Vector(
                    [moments.sums[corners[k]][MASS] for k in qd.static(range(LANES))]
                )
                rooms = qd.Vector([cuts.room[corners[k]] for k in qd.static(range(LANES))])
                masses = masses / greater(rooms, _LEAST_ROOM)
                u, v, w = places_in_bin(columns, bin_origin(grid, cell), first)
                x, y, z = _push_batch(columns, runs, corners, [u, v, w], first, end)
                x, y, z = _along_surface([x, y, z], masses, [u, v, w])
                down_x, down_y, down_z = _way_to_top_layer(depths, trusts, [u, v, w])

                i = first
                while i < end:
                    k = i - first
                    pushed = spreading.pushing_rate * vec(x[k], y[k], z[k])
                    settled = spreading.settling_rate * vec(down_x[k], down_y[k], down_z[k])
                    write_vec(drift, i, read_vec(drift, i) + pushed + settled)
                    i += 1
            first = end
