"""From the grid back to the particles, with the weights of `transfer.py`.

A particle keeps its own velocity, and gets only the change that the pressure has made on the grid.
That is what keeps FLIP from damping the flow. It travels with the grid's velocity, though, which is
the one that is free of divergence.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import greater, lesser
from volfluid.core.maths.lanes import read_vec, smoothstep, write_vec
from volfluid.core.pytorch.recycling import recycled_empty
from volfluid.core.runtime import (
    Cost,
    Floats,
    Octets,
    Static,
    Vec,
    Vec6,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    simd,
    vec,
)
from volfluid.solvers.flip.batches import (
    Columns,
    batch_lanes,
    dot_batches,
    load_batch,
    places_in_bin,
)
from volfluid.solvers.flip.bins import CELL_WIDTH, bin_corners
from volfluid.solvers.flip.transfer import BinnedParticles, bin_origin, pack_row
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks

# Where each value starts in the rows of `Updates`.
_TRAVEL = 0
_CHANGE = 3
_PRESSURE = 6
_CELL_WEIGHT = 7
_FILLED = 6
_ROOM = 7
_MEAN = 0
_BLENDED_MEAN = 3
_BLEND = 6

# A particle feels the pressure in full where the liquid fills more than the second share of its
# surroundings, and flies freely below the first. At the surface it fills a half.
_AIRBORNE, _IMMERSED = 0.15, 0.4
LEAST_CONTACT = 0.05  # the weight of liquid cells below which a particle feels less of them
_TINY = 1e-12


@dataclass
class Updates:
    """What each cell gives to the particles. `write_motion` and `write_contents` fill a row."""

    # (C, 8) the velocity of travel, the change of the velocity, the pressure and 1, all times the
    # cell's weight. That is 1 in liquid, less in a sliver, and 0 in air.
    values: Octets
    # (C, 8) for the first six of those, half the upper face's value less the lower one's. Then the
    # cell's mass as a share of a full one's, and its room.
    slopes: Octets
    means: Octets  # (C, 8) its mean velocity, that times its blend, and the blend

    @classmethod
    def with_room_for(cls, cells: int, device: torch.device) -> "Updates":
        return cls(*(torch.zeros((cells, LANES), device=device) for _ in range(3)))


@func
def write_motion(
    updates: Updates, cell: int, travel: Vec6, change: Vec6, pressure: float, weight: float
) -> None:
    """Write what the pressure does in a cell. The first two have a value for each face."""
    lower = pack_row(travel[:3], change[:3], pressure, weight)
    upper = pack_row(travel[3:], change[3:], pressure, weight)
    updates.values[cell] = 0.5 * (upper + lower)
    updates.slopes[cell] = 0.5 * (upper - lower)


@func
def write_contents(
    updates: Updates, cell: int, filled: float, room: float, mean: Vec, blend: float
) -> None:
    """Write what a cell holds, after `write_motion`.

    A particle loses the share `blend` of what sets its velocity apart from the `mean`.
    """
    updates.slopes[cell][_FILLED] = filled
    updates.slopes[cell][_ROOM] = room
    updates.means[cell] = pack_row(mean, blend * mean, blend, 0.0)


@func
def _weight(place: list[Any], hidden_corners: Any, corner: Static) -> Any:
    """Return a batch's weights for one corner of its bin."""
    x, y, z = [
        place[axis] if qd.static(corner >> axis & 1) else 1.0 - place[axis]
        for axis in qd.static(range(3))
    ]
    weight = x * y * z
    return qd.select((hidden_corners & (1 << corner)) == 0, weight, 0.0 * weight)


@func
def _sum(
    rows: Octets, column: Static, corners: Any, weights: list[Any], among: Static = 255
) -> Any:
    """Sum a column of the corners' rows by their weights. `among` has a bit for each to count."""
    total = 0.0 * weights[0]
    for corner in qd.static(range(LANES)):
        if qd.static(among >> corner & 1):
            total += weights[corner] * rows[corners[corner]][column]
    return total


def _upper_corners(axis: int) -> int:
    """Return a bit for each corner on the upper side of a bin."""
    return sum(1 << corner for corner in range(LANES) if corner >> axis & 1)


@func
def _spline(updates: Updates, column: Static, corners: Any, weights: list[Any], place: Any) -> Any:
    """Sum a component of a velocity, with each corner's slope up to a `place` along its axis."""
    upper = qd.static(_upper_corners(column % 3))
    on_upper = _sum(updates.slopes, column, corners, weights, upper)
    on_lower = _sum(updates.slopes, column, corners, weights, qd.static(255 - upper))
    means = _sum(updates.values, column, corners, weights)
    return means + place * on_lower + (place - 1.0) * on_upper


@func
def _update_batch(
    particles: BinnedParticles,
    updates: Updates,
    corners: Any,
    place: list[Any],
    dt: float,
    new_pressure: Floats,
    drift: Vectors,
    first: int,
    end: int,
) -> None:
    """Update a batch of particles from their bin's `corners`."""
    hidden_corners = load_batch(particles.hidden_corners, first)
    weights = [_weight(place, hidden_corners, corner) for corner in qd.static(range(LANES))]

    # Only liquid corners count for what the pressure does. Their slopes extend it to the surface
    # and to the walls, by as far as a particle lies beyond their mean place.
    contact = _sum(updates.values, _CELL_WEIGHT, corners, weights)
    scale = 1.0 / greater(contact, _TINY)
    beyond = [0.0 * contact for _ in qd.static(range(3))]
    travel = [0.0 * contact for _ in qd.static(range(3))]
    change = [0.0 * contact for _ in qd.static(range(3))]
    for axis in qd.static(range(3)):
        upper = qd.static(_upper_corners(axis))
        mean_place = scale * _sum(updates.values, _CELL_WEIGHT, corners, weights, upper)
        beyond[axis] = place[axis] - mean_place
        extended = place[axis] + beyond[axis]
        travel[axis] = scale * _spline(updates, _TRAVEL + axis, corners, weights, extended)
        change[axis] = scale * _spline(updates, _CHANGE + axis, corners, weights, extended)
    pressure = scale * _sum(updates.values, _PRESSURE, corners, weights)
    pressure = pressure - dot_batches(change, beyond) * (CELL_WIDTH / dt)

    # Spray feels none of that, and travels with its neighbours.
    room = greater(_sum(updates.slopes, _ROOM, corners, weights), _TINY)
    fill = _sum(updates.slopes, _FILLED, corners, weights) / room
    immersion = smoothstep(fill, _AIRBORNE, _IMMERSED) * lesser(contact * (1 / LEAST_CONTACT), 1.0)
    seen = weights[0]
    for corner in qd.static(range(1, LANES)):
        seen += weights[corner]
    airborne = (1.0 - immersion) / greater(seen, _TINY)

    kept = 1.0 - _sum(updates.means, _BLEND, corners, weights)
    for axis in qd.static(range(3)):
        mean = _sum(updates.means, _MEAN + axis, corners, weights)
        blended_mean = _sum(updates.means, _BLENDED_MEAN + axis, corners, weights)
        travel[axis] = immersion * travel[axis] + airborne * mean
        change[axis] = immersion * change[axis] + blended_mean
    pressure = immersion * pressure

    i = first
    while i < end:
        k = i - first
        velocity = kept[k] * read_vec(particles.velocities, i)
        velocity += vec(change[0][k], change[1][k], change[2][k])
        write_vec(particles.velocities, i, velocity)
        write_vec(drift, i, vec(travel[0][k], travel[1][k], travel[2][k]) - velocity)
        new_pressure[i] = pressure[k]
        i += 1


@kernel
@simd
def _update_particles(
    grid: BlockGrid,
    particles: BinnedParticles,
    columns: Columns,
    updates: Updates,
    dt: float,
    new_pressure: Floats,
    drift: Vectors,
) -> None:
    """Update each bin's particles, batch by batch."""
    schedule(Cost.MEDIUM)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        first = particles.starts[cell]
        while first < particles.starts[cell + 1]:
            end = qd.min(first + qd.static(batch_lanes()), particles.starts[cell + 1])
            x, y, z = places_in_bin(columns, bin_origin(grid, cell), first)
            corners = bin_corners(grid, cell)
            _update_batch(
                particles, updates, corners, [x, y, z], dt, new_pressure, drift, first, end
            )
            first = end


def grid_to_particles(
    grid: BlockGrid, particles: BinnedParticles, columns: Columns, updates: Updates, dt: float
) -> tuple[Tensor, Tensor]:
    """Change the particles' velocities in place.

    Return their (N,) new pressure, and the (N, 3) drift by which they travel faster than that.
    """
    pressure = recycled_empty(particles.pressure, particles.pressure.shape)
    drift = recycled_empty(particles.positions, particles.positions.shape)
    _update_particles(grid, particles, columns, updates, dt, pressure, drift)
    return pressure, drift
