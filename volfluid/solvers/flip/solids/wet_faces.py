"""The pressure on solids, and their answer to it (Batty, Bertails and Bridson, 2007).

A patch's *unit wrench* J sums the normals of the faces that its solid covers, with their moments.
A twist t of the solid takes the flow J·t out of the cell. The cell's impulse q gives the solid the
impulse m q J, where m is a full cell's mass. So free solids add m J M⁻¹ Jᵀ to the matrix.
"""

from dataclasses import dataclass

import torch

from volfluid.core.runtime import (
    Bytes,
    Cost,
    Floats,
    Sextets,
    Table,
    Vec,
    Vec6,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
)
from volfluid.solvers.flip.bins import FULL_CELL
from volfluid.solvers.flip.solids.solid_sums import (
    SolidSums,
    add_to_chunk,
    cells_of_chunk,
    sum_chunks,
)
from volfluid.solvers.flip.surface import Liquid, faces_of
from volfluid.solvers.flip.transfer import Moments
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cut_cells import NO_PATCH, CutCells, Patches


@dataclass
class WetFaces:
    """What each of the `Patches` has beyond its cover."""

    arms: Vectors  # (P, 3) from the solid's position to the cell's centre, in spacings
    # (P, 3) from that centre to the nearest point of the solid's true surface, in cells.
    to_surface: Vectors
    levers: Vectors  # (P, 3) with which the pressure turns the solid: the arm, or 0 for a free ball
    true_areas: Floats  # (P,) of that surface, for a unit of the thickened one
    wrenches: Sextets  # (P, 6) the unit wrench, which is 0 unless the cell is liquid

    @classmethod
    def with_room_for(cls, patches: int, device: torch.device) -> "WetFaces":
        shapes = (patches, 3), (patches, 3), (patches, 3), (patches,), (patches, 6)
        return cls(*(torch.empty(shape, device=device) for shape in shapes))


@func
def patch_count(patches: Patches) -> int:
    return int(qd.min(patches.count[0], patches.cells.shape[0]))


@func
def wrench_of(force: Vec, arm: Vec) -> Vec6:
    return Vec6(force, arm.cross(force))


@kernel
def find_wrenches(
    grid: BlockGrid,
    cuts: CutCells,
    moments: Moments,
    liquid: Liquid,
    patches: Patches,
    wet: WetFaces,
) -> None:
    """Find the unit wrenches, for the cells that are liquid."""
    schedule(Cost.LIGHT)
    for patch in range(patch_count(patches)):
        cell = patches.cells[patch]
        covered = Vec6(0.0)
        if liquid.is_liquid[cell]:
            open_shares = faces_of(grid, cuts, moments, liquid, cell).open_shares
            if open_shares.max() > 0.0:
                covered = patches.weights[patch] * (1.0 - open_shares)
        # A face's normal passes through the cell's centre, so that serves as its arm.
        wet.wrenches[patch] = wrench_of(covered[3:] - covered[:3], wet.levers[patch])


@kernel
def sum_pressure(
    grid: BlockGrid, patches: Patches, wet: WetFaces, impulse: Floats, sums: SolidSums
) -> None:
    """Sum the impulse that each solid gets from the cells' (C,) `impulse`."""
    schedule(Cost.ROW)
    for chunk in range(sums.chunks.shape[0]):
        first, end = cells_of_chunk(grid, sums, chunk)
        for cell in range(first, end):
            patch = patches.first[cell]
            while patch != NO_PATCH:
                pushed = FULL_CELL * impulse[cell] * wet.wrenches[patch]
                add_to_chunk(sums, chunk, patches.solids[patch], pushed)
                patch = patches.following[patch]
    sum_chunks(sums)


@kernel
def find_changes(inverse_mass: Table, joined: Bytes, impulses: Sextets, changes: Sextets) -> None:
    """Find the (S, 6) `changes` of the solids' twists by their (S, 6) `impulses`.

    `joined` is the flat `BodyResponse.joined`.
    """
    solid_count = changes.shape[0]
    schedule(Cost.HEAVY)
    for solid in range(solid_count):
        change = Vec6(0.0)
        for other in range(solid_count):
            if joined[solid * solid_count + other]:
                for i in range(6):
                    for k in qd.static(range(6)):
                        change[i] += inverse_mass[6 * solid + i, 6 * other + k] * impulses[other][k]
        changes[solid] = change


@kernel
def find_outflow(
    grid: BlockGrid, patches: Patches, wet: WetFaces, changes: Sextets, outflow: Floats
) -> None:
    """Find the (C,) `outflow` from each cell, by (S, 6) `changes` of the solids' twists."""
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        flow = 0.0
        patch = patches.first[cell]
        while patch != NO_PATCH:
            flow += wet.wrenches[patch].dot(changes[patches.solids[patch]])
            patch = patches.following[patch]
        outflow[cell] = flow


@kernel
def speed_up_walls(patches: Patches, wet: WetFaces, changes: Sextets, cuts: CutCells) -> None:
    """Add (S, 6) `changes` of the solids' twists to the walls' velocities."""
    schedule(Cost.LIGHT)
    for first in range(patch_count(patches)):
        cell = patches.cells[first]
        patch = qd.select(patches.first[cell] == first, first, NO_PATCH)  # one task for each cell
        while patch != NO_PATCH:
            change = changes[patches.solids[patch]]
            velocity = change[:3] + change[3:].cross(wet.levers[patch])
            added = patches.weights[patch] * Vec6(velocity, velocity)
            cuts.wall_velocities[cell] = cuts.wall_velocities[cell] + added
            patch = patches.following[patch]
