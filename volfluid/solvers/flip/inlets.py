"""Nozzles as sources of volume in the pressure solve. Lengths are in particle spacings.

Liquid that leaves a nozzle opens a gap, which new particles fill after the step. With a wall or
liquid behind the nozzle, the pressure would close that gap first, and so stop the jet. So the cells
before the nozzle expand at its rate. At a wall, that flow comes through the wall. With air behind
the nozzle, the jet flows freely and needs no source.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import clamped
from volfluid.core.runtime import Cost, Floats, Ints, Vec, Vectors, func, kernel, qd, schedule
from volfluid.solvers.control import Inlet
from volfluid.solvers.flip.bins import CELL_WIDTH, bin_corners, in_bins
from volfluid.solvers.flip.surface import Liquid, faces_of
from volfluid.solvers.flip.transfer import Moments
from volfluid.solvers.flip.workspace import Workspace
from volfluid.solvers.grid.blocks import (
    FACES,
    LANES,
    BlockGrid,
    cell_coordinates,
    finest_blocks,
    lane_offset,
)
from volfluid.solvers.grid.cut_cells import CutCells, Placement, open_shares_of

_WHOLE = 1 << 16  # a particle's weight, in the fixed point that makes its sums repeatable
_LEAST_WEIGHT = 1e-3  # along an axis, by which the other corners stand in for those in a wall
# From any cell that an inlet reaches, this many lead past a nozzle that stands askew to the grid.
_CELLS_UPSTREAM = 4
_MOSTLY = 0.5  # the share of a face that a wall must cover to count as lying behind it


@dataclass
class _InletParticles:
    """The particles in the order of their bins, and those of them that an inlet may hold."""

    starts: Ints  # (C + 1,) the first particle of each bin
    positions: Vectors
    rows: Ints  # (M,)
    is_within: Floats  # (M,) 1 or 0


@func
def _bin_of_row(grid: BlockGrid, particles: _InletParticles, row: int) -> int:
    """Return the bin that holds a particle, by bisection."""
    first = LANES
    end = LANES * finest_blocks(grid)
    while end - first > 1:
        middle = (first + end) >> 1
        if particles.starts[middle] <= row:
            first = middle
        else:
            end = middle
    return first


@kernel
def _spread(
    grid: BlockGrid,
    placement: Placement,
    particles: _InletParticles,
    direction: Vec,
    liquid: Liquid,
    counts: Ints,
) -> None:
    """Share each of an inlet's particles among the liquid corners at its bin's upstream end.

    That puts the source at the nozzle's plane. Further on, the jet would reach it too slowly.
    """
    schedule(Cost.LIGHT)
    for k in range(particles.rows.shape[0]):
        if particles.is_within[k] > 0.0:
            row = particles.rows[k]
            cell = _bin_of_row(grid, particles, row)
            corners = bin_corners(grid, cell)
            point = in_bins(placement, particles.positions[row])
            upstream = point - cell_coordinates(grid, cell) - direction
            place = clamped(upstream, _LEAST_WEIGHT, 1.0 - _LEAST_WEIGHT)

            weights = qd.Vector([0.0] * LANES)
            for lane in qd.static(range(LANES)):
                along = 1.0 - qd.abs(place - lane_offset(lane))
                weights[lane] = along.x * along.y * along.z * liquid.is_liquid[corners[lane]]
            scale = _WHOLE / qd.max(weights.sum(), _LEAST_WEIGHT**3)
            for lane in qd.static(range(LANES)):
                qd.atomic_add(counts[corners[lane]], int(scale * weights[lane]))


@func
def _has_air_upstream(
    grid: BlockGrid, cuts: CutCells, moments: Moments, liquid: Liquid, start: int, face: int
) -> bool:
    """Tell whether the way from a liquid cell through this `face` of each soon leads to air."""
    has_air = False
    cell = start
    for _ in range(_CELLS_UPSTREAM):
        faces = faces_of(grid, cuts, moments, liquid, cell)
        if faces.open_shares[face] > 1.0 - _MOSTLY:
            if faces.is_wet[face] > 0.0:
                cell = faces.cells[face]
            else:
                has_air = True
    return has_air


@func
def _let_through_wall(cuts: CutCells, cell: int, face: int, inflow: float) -> None:
    """Give the wall at a cell's `face` the velocity that brings an `inflow` through it."""
    open_shares = cuts.open_shares[cell]
    velocity = qd.select(face < 3, inflow, -inflow) / (1.0 - open_shares[face])
    velocities = cuts.wall_velocities[cell]
    velocities[face] += velocity

    # The flow's slip along the wall is judged by both faces. An open one lets no more through.
    opposite = (face + 3) % FACES
    if open_shares[opposite] == 1.0:
        velocities[opposite] += velocity
    cuts.wall_velocities[cell] = velocities


@kernel
def _add_sources(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    counts: Ints,
    upstream_face: int,
    inflow_per_count: float,
    sources: Floats,
) -> None:
    """Add each cell's flow to its source, or to the velocity of the wall behind it."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if counts[cell] > 0:
            inflow = inflow_per_count * counts[cell]
            if open_shares_of(cuts, cell)[upstream_face] < 1.0 - _MOSTLY:
                _let_through_wall(cuts, cell, upstream_face, inflow)
            elif not _has_air_upstream(grid, cuts, moments, liquid, cell, upstream_face):
                sources[cell] = sources[cell] + inflow


def inlet_sources(
    work: Workspace, placement: Placement, positions: Tensor, inlets: Sequence[Inlet]
) -> Tensor:
    """Return the (C,) flow that nozzles add to each cell, as a velocity through one face.

    What comes through a wall is added to the workspace's wall velocities instead.
    """
    sources = torch.zeros_like(work.equations.inflow)
    for inlet in inlets:
        rows = inlet.rows
        if isinstance(rows, slice):
            rows = torch.arange(len(positions), device=positions.device)
        if len(rows) == 0:
            continue

        counts = torch.zeros_like(sources, dtype=torch.int32)
        is_within = inlet.is_within.float()
        particles = _InletParticles(work.bins.starts, positions, rows.int(), is_within)
        _spread(work.grid, placement, particles, inlet.direction.tolist(), work.liquid, counts)

        axis = int(np.abs(inlet.direction).argmax())
        upstream_face = axis if inlet.direction[axis] > 0 else axis + 3
        cells = work.grid, work.cuts, work.moments, work.liquid
        inflow_per_count = inlet.expansion / CELL_WIDTH**2 / _WHOLE
        _add_sources(*cells, counts, upstream_face, inflow_per_count, sources)
    return sources
