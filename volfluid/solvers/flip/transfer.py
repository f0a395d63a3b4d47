"""From the particles to the grid. `updates.py` has the way back.

A particle's weight for a cell is trilinear. Along each axis, the cell hands that weight on to its
two faces, in the shares (1 - r) / 2 and (1 + r) / 2 for a particle r cells from its centre. So a
component of the velocity is a quadratic spline along its own axis, and a linear one across it. Such
a field is free of divergence at every point if it is in every cell, and so leaves the particles
evenly spread (Schroeder, Roy Chowdhury and Shinar, 2022).

It also means that only cells hold values: for each quantity, a mean and a slope. Their rows are
SIMD vectors, whose first six lanes are two vectors of three.
"""

from dataclasses import dataclass
from typing import Any

import torch

from volfluid.core.maths.inline import clamped, greater
from volfluid.core.maths.lanes import read_vec
from volfluid.core.runtime import (
    LOW_BITS,
    Bytes,
    Cost,
    Floats,
    Ints,
    Octets,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    on_gpu,
    qd,
    schedule,
    simd,
    vec,
)
from volfluid.solvers.flip.bins import bin_corners, in_bins
from volfluid.solvers.grid.blocks import LANES, BlockGrid, cell_coordinates, finest_blocks
from volfluid.solvers.grid.cut_cells import Placement
from volfluid.solvers.grid.multigrid import zero_lanes

# The lanes of `Moments`.
MASS = 0  # and the next two
MOMENTUM = 3
SQUARED_SPEED = 6
PRESSURE = 7

_TINY = 1e-12


@dataclass
class BinnedParticles:
    """Particles in the order of their bins."""

    starts: Ints  # (C + 1,) the first particle of each bin
    positions: Vectors
    velocities: Vectors
    pressure: Floats
    hidden_corners: Bytes  # (N + BATCH,) a bit for each corner that lies behind a thin solid


@dataclass
class Moments:
    """Each cell's sums over the particles, by their weights."""

    sums: Octets  # (C, 8) of 1 three times, the velocity, its square and the pressure
    offsets: Octets  # (C, 8) the first six of those, times the offset r along x, y, z, x, y and z

    @classmethod
    def with_room_for(cls, cells: int, device: torch.device) -> "Moments":
        return cls(*(torch.zeros((cells, LANES), device=device) for _ in range(2)))


@func
def pack_row(first: Vec, second: Vec, seventh: float, eighth: float) -> Any:
    return qd.Vector([first.x, first.y, first.z, second.x, second.y, second.z, seventh, eighth])


@func
def three_lanes(row: Any, first: Static) -> Vec:
    return vec(row[first], row[first + 1], row[first + 2])


@func
def mean_velocity(moments: Moments, cell: int) -> Vec:
    sums = moments.sums[cell]
    return three_lanes(sums, MOMENTUM) / greater(sums[MASS], _TINY)


@func
def _corner_row(lane: Static) -> Any:
    """Return a corner's place in its bin, in the first six lanes."""
    return qd.Vector([1.0 * (k < 6) * (lane >> k % 3 & 1) for k in qd.static(range(LANES))])


@func
def bin_origin(grid: BlockGrid, first_corner: int) -> Vec:
    coordinates = cell_coordinates(grid, first_corner)
    return vec(float(coordinates.x), float(coordinates.y), float(coordinates.z))


@func
def place_in_bin(placement: Placement, particles: BinnedParticles, origin: Vec, i: int) -> Vec:
    place = in_bins(placement, read_vec(particles.positions, i)) - origin
    return vec(clamped(place.x, 0.0, 1.0), clamped(place.y, 0.0, 1.0), clamped(place.z, 0.0, 1.0))


@func
def corner_weights(place: Vec, hidden_corners: int) -> Any:
    """Return the weights of a bin's corners, for a `place` in it from 0 to 1."""
    weights = zero_lanes() + 1.0
    for axis in qd.static(range(3)):
        is_upper = qd.Vector([1.0 * (lane >> axis & 1) for lane in qd.static(range(LANES))])
        weights = weights * (1.0 - is_upper + (2.0 * is_upper - 1.0) * place[axis])
    if hidden_corners != 0:
        is_seen = qd.Vector([float(~hidden_corners >> k & 1) for k in qd.static(range(LANES))])
        weights = weights * is_seen
    return weights


@func
def _bins_of_colour(grid: BlockGrid, task: int, colour: int) -> tuple[int, int]:
    """Return a range of bins. No other task of the same colour has a corner in common with them.

    On the CPU they are a tile's, which stay in the cache. A GPU has a thread for each bin.
    """
    first = 0
    end = 0
    if qd.static(on_gpu()):
        first = LANES * (1 + task) + colour
        end = first + 1
    else:
        tile = grid.first_blocks[1] + task
        if grid.parents[tile] & 7 == colour:
            for lane in range(LANES):
                block = grid.children[LANES * tile + lane]
                first = qd.select(first == 0, LANES * block, first)
                end = qd.select(block == 0, end, LANES * (block + 1))
    return first, end


@func
def _add_bin(
    grid: BlockGrid, placement: Placement, particles: BinnedParticles, moments: Moments, cell: int
) -> None:
    """Add the particles of one bin to its corners."""
    origin = bin_origin(grid, cell)
    sums = [zero_lanes() for _ in qd.static(range(LANES))]
    offsets = [zero_lanes() for _ in qd.static(range(LANES))]
    i = particles.starts[cell] & LOW_BITS
    while i < particles.starts[cell + 1]:
        place = place_in_bin(placement, particles, origin, i)
        weights = corner_weights(place, int(particles.hidden_corners[i]))
        v = read_vec(particles.velocities, i)
        carried = pack_row(vec(1.0), v, v.x * v.x + v.y * v.y + v.z * v.z, particles.pressure[i])
        placed = carried * pack_row(place, place, 0.0, 0.0)
        for lane in qd.static(range(LANES)):
            sums[lane] += weights[lane] * carried
            offsets[lane] += weights[lane] * placed
        i += 1

    corners = bin_corners(grid, cell)
    for lane in qd.static(range(LANES)):
        corner = corners[lane]
        from_corner = offsets[lane] - _corner_row(lane) * sums[lane]
        moments.sums[corner] = moments.sums[corner] + sums[lane]
        moments.offsets[corner] = moments.offsets[corner] + from_corner


@kernel
@simd
def _clear(grid: BlockGrid, moments: Moments) -> None:
    """Zero the moments of the finest level."""
    schedule(Cost.TINY)
    for cell in range(LANES * finest_blocks(grid)):
        moments.sums[cell] = zero_lanes()
        moments.offsets[cell] = zero_lanes()


@kernel
@simd
def _add_colour(
    grid: BlockGrid, placement: Placement, particles: BinnedParticles, moments: Moments, colour: int
) -> None:
    """Add the particles of all bins of one colour, from 0 to 7, to their corners."""
    level = qd.static(0 if on_gpu() else 1)
    schedule(Cost.HEAVY)
    for task in range(grid.first_blocks[level + 1] - grid.first_blocks[level]):
        first, end = _bins_of_colour(grid, task, colour)
        for cell in range(first, end):
            if particles.starts[cell + 1] > particles.starts[cell]:
                _add_bin(grid, placement, particles, moments, cell)


def particles_to_grid(
    grid: BlockGrid, placement: Placement, particles: BinnedParticles, moments: Moments
) -> None:
    """Find the `moments`. Neighbours take turns, so the sums need no atomics and have one order."""
    _clear(grid, moments)
    for colour in range(LANES):
        _add_colour(grid, placement, particles, moments, colour)
