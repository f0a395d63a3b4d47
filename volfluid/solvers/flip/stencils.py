"""Plain trilinear transfers between particles and the cells' centres, which are here called nodes.

They serve what needs many transfers in a step, so the weights are kept. A node's value is four
numbers, which are one SIMD vector. Sums over a node's eight bins go through *slots*: each bin
writes to a slot of its own at each of its corners, and the node then adds them up in one order.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from volfluid.core.maths.inline import clamped
from volfluid.core.maths.lanes import read_vec
from volfluid.core.runtime import (
    Bytes,
    Cost,
    IntOctets,
    Ints,
    Octets,
    Quads,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    simd,
)
from volfluid.solvers.flip.bins import bin_corners, in_bins
from volfluid.solvers.flip.transfer import BinnedParticles
from volfluid.solvers.grid.blocks import LANES, BlockGrid, cell_coordinates, lane_offset
from volfluid.solvers.grid.cut_cells import Placement

# A particle is taken to lie this far inside its bin, so that it gives each corner some weight.
_MARGIN = 1e-4
_LEAST_WEIGHT = 1e-20


@dataclass
class Stencils:
    """P particles in the order of their bins, among C nodes."""

    starts: Ints  # (C + 1,) the first particle of each bin
    corners: IntOctets  # (C, 8) the nodes of each bin that holds any
    bins: Ints  # (P,)
    weights: Octets  # (P, 8) for the corners of its bin


@func
def zero_quad() -> Any:
    return qd.Vector([0.0] * 4)


@kernel
def _find_weights(
    grid: BlockGrid, placement: Placement, positions: Vectors, stencils: Stencils
) -> None:
    """Write each bin's corners, and each particle's bin and trilinear weights."""
    schedule(Cost.LIGHT)
    for cell in range(stencils.corners.shape[0]):
        if stencils.starts[cell + 1] > stencils.starts[cell]:
            stencils.corners[cell] = bin_corners(grid, cell)
            origin = cell_coordinates(grid, cell)
            for i in range(stencils.starts[cell], stencils.starts[cell + 1]):
                place = clamped(in_bins(placement, positions[i]) - origin, _MARGIN, 1.0 - _MARGIN)
                stencils.bins[i] = cell
                for lane in qd.static(range(LANES)):
                    shares = qd.select(lane_offset(lane), place, 1.0 - place)
                    stencils.weights[i][lane] = shares.x * shares.y * shares.z


def find_stencils(
    grid: BlockGrid, placement: Placement, particles: BinnedParticles, nodes: int
) -> Stencils:
    """Return the particles' stencils. The grid's finest level has so many `nodes`."""
    starts = particles.starts
    positions = particles.positions
    stencils = Stencils(
        starts=starts[: nodes + 1],
        corners=starts.new_empty((nodes, LANES)),
        bins=starts.new_empty(len(positions)),
        weights=positions.new_empty((len(positions), LANES)),
    )
    _find_weights(grid, placement, positions, stencils)
    return stencils


def stencils_of_rows(stencils: Stencils, rows: Tensor) -> Stencils:
    """Return the stencils of some int32 `rows` in rising order. A row may be repeated."""
    return Stencils(
        starts=torch.searchsorted(rows, stencils.starts, out_int32=True),
        corners=stencils.corners,
        bins=stencils.bins.index_select(0, rows),
        weights=stencils.weights.index_select(0, rows),
    )


@kernel
def _hide(hidden_corners: Bytes, weights: Octets) -> None:
    """Zero each particle's weights for its hidden corners."""
    schedule(Cost.TINY)
    for i in range(weights.shape[0]):
        for lane in qd.static(range(LANES)):
            if (int(hidden_corners[i]) >> lane) & 1:
                weights[i][lane] = 0.0


def without_corners(stencils: Stencils, hidden_corners: Tensor) -> Stencils:
    """Return stencils with no weight where the (P,) `hidden_corners` have a bit set."""
    weights = stencils.weights.clone()
    _hide(hidden_corners, weights)
    return replace(stencils, weights=weights)


@kernel
@simd
def _interpolate(stencils: Stencils, field: Quads, values: Quads) -> None:
    """Write a field's trilinear value at each particle."""
    schedule(Cost.TINY)
    for i in range(values.shape[0]):
        corners = stencils.corners[stencils.bins[i]]
        weights = stencils.weights[i]
        value = zero_quad()
        for lane in qd.static(range(LANES)):
            value += weights[lane] * field[corners[lane]]
        values[i] = value


def interpolate(stencils: Stencils, field: Tensor) -> Tensor:
    """Return the (P, 4) values of a (C, 4) `field` at the particles."""
    values = field.new_empty((len(stencils.bins), 4))
    _interpolate(stencils, field, values)
    return values


def empty_slots(stencils: Stencils) -> Tensor:
    """Return (8 C, 4) zeros. The slot 8 n + k is for the bin that has the node n as corner k."""
    slots: Tensor = stencils.weights.new_zeros((LANES * len(stencils.corners), 4))
    return slots


@kernel
@simd
def add_to_slots(stencils: Stencils, vectors: Vectors, fourth: float, slots: Quads) -> None:
    """Add the particles' (P, 3) `vectors`, and a `fourth` number, by their weights."""
    schedule(Cost.LIGHT)
    for cell in range(stencils.corners.shape[0]):
        i = stencils.starts[cell]
        if i < stencils.starts[cell + 1]:
            corners = stencils.corners[cell]
            sums = [slots[LANES * corners[k] + k] for k in qd.static(range(LANES))]
            while i < stencils.starts[cell + 1]:
                vector = read_vec(vectors, i)
                value = qd.Vector([vector.x, vector.y, vector.z, fourth])
                weights = stencils.weights[i]
                for lane in qd.static(range(LANES)):
                    sums[lane] += weights[lane] * value
                i += 1
            for lane in qd.static(range(LANES)):
                slots[LANES * corners[lane] + lane] = sums[lane]


@kernel
@simd
def _sum_slots(slots: Quads, field: Quads) -> None:
    """Sum the eight slots of each node, one for each bin around it."""
    schedule(Cost.TINY)
    for node in range(field.shape[0]):
        total = zero_quad()
        for lane in qd.static(range(LANES)):
            total += slots[LANES * node + lane]
        field[node] = total


def sum_slots(slots: Tensor) -> Tensor:
    """Return each node's sum, as (C, 4)."""
    field = slots.new_empty((len(slots) // LANES, 4))
    _sum_slots(slots, field)
    return field


def scatter(stencils: Stencils, vectors: Tensor, fourth: float = 0.0) -> Tensor:
    """Return the nodes' (C, 4) weighted sums of (P, 3) `vectors`, and of a `fourth` number."""
    slots = empty_slots(stencils)
    add_to_slots(stencils, vectors.contiguous(), fourth, slots)
    return sum_slots(slots)


def node_means(stencils: Stencils, vectors: Tensor) -> Tensor:
    """Return the nodes' (C, 4) weighted means of (P, 3) `vectors`, and 1. Empty nodes have 0."""
    sums = scatter(stencils, vectors, 1.0)
    return sums / sums[:, 3:].clamp_min(_LEAST_WEIGHT)
