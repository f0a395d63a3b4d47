"""Solids on smoke's grid: the faces that they cover, and the cells that may hold smoke.

The obstacles are in cells, from the grid's low corner. A 2D grid is one cell deep.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR, greater
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import (
    EITHER,
    Cost,
    Floats,
    Sextets,
    Static,
    Vec,
    Vectors,
    func,
    ivec,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.solids.distance_kernels import ROW, Boundaries, boundaries_of, solid_distance
from volfluid.solids.obstacles import OPEN, Obstacles
from volfluid.solids.transforms import Array, spin_between
from volfluid.solvers.grid.blocks import LANES, BlockGrid, cell_coordinates, finest_blocks
from volfluid.solvers.grid.cut_cells import (
    NO_WALL,
    CutCells,
    Placement,
    cut_cells,
    solid_velocity,
)
from volfluid.solvers.smoke.regions import Regions
from volfluid.solvers.smoke.staggered import (
    FaceVelocity,
    StaggeredGrid,
    average_along,
    interior_faces,
)

_DISTANCE_ERROR = 0.05  # allows for a mesh's distance, which is interpolated
_BOUNDS_MARGIN = 2  # cells around the solids' bounds, beyond which all is air


@dataclass(frozen=True, eq=False)
class GridSolids:
    """The solids at the end of a step, with their motion during it."""

    open_shares: FaceVelocity  # of each face, from 0 to 1. The box's walls have 0
    wall_velocity: FaceVelocity  # of what covers each face
    # 1 in each cell that may hold smoke, and else 0. No two such cells touch, even at a corner, if
    # a solid lies between them.
    air: Tensor
    travel: Tensor  # (cells, 3) how far a solid nearby has carried each cell's centre
    bounds: Array  # (2, 3) the first and the end of the cells that they came near

    @functools.cached_property
    def closed_faces(self) -> FaceVelocity:
        """1 on each face that is wholly covered, and else 0."""
        return [1 - shares.sign() for shares in self.open_shares]

    @functools.cached_property
    def open_cells(self) -> Tensor:
        """1 in each cell that has an open face, and so a pressure, and else 0."""
        total = average_along(self.open_shares[0], 0)
        for axis in range(1, self.air.ndim):
            total += average_along(self.open_shares[axis], axis)
        return total.sign_()

    @functools.cached_property
    def regions(self) -> Regions:
        return Regions(self.open_shares)

    @functools.cached_property
    def faces_within_air(self) -> FaceVelocity:
        """1 on each face between two cells that may hold smoke, and else 0."""
        faces = [torch.zeros_like(shares) for shares in self.open_shares]
        for axis, across in enumerate(faces):
            interior_faces(across, axis).copy_(average_along(self.air, axis).floor_())
        return faces


@kernel(axis=(0, 1, 2))
def _copy_faces(
    grid: BlockGrid,
    cuts: CutCells,
    sides: Vec,
    axis: Static,
    open_shares: Floats,
    wall_velocity: Floats,
) -> None:
    """Copy what solids cover of the interior faces across an `axis` into dense tensors."""
    schedule(Cost.TINY)
    for block in range(1, finest_blocks(grid)):
        for cell in range(LANES * block, LANES * (block + 1)):
            if cuts.walls[cell] != NO_WALL:
                at = cell_coordinates(grid, cell)
                if at[axis] > 0 and (sides - at).min() > 0:
                    counts = qd.cast(sides, qd.i32) + qd.Vector.unit(3, axis, qd.i32)
                    face = (at.x * counts.y + at.y) * counts.z + at.z
                    open_shares[face] = cuts.open_shares[cell][axis]
                    wall_velocity[face] = cuts.wall_velocities[cell][axis]


@func
def _is_clear_of(walls: Boundaries, has_meshes: Static, solid: int, centre: Vec) -> int:
    """Tell whether a cell's `centre` is outside a solid, and touches no such cell through it."""
    distance, normal = solid_distance(walls, has_meshes, solid, centre)
    is_clear = int(distance >= 0.0)
    # Along the normal, its farthest neighbour lies this far away. Of two that face each other
    # through a thin solid, at least one is within half of that.
    reach = greater(qd.abs(normal).sum(), 1.0)
    if is_clear and distance < 0.5 * reach + _DISTANCE_ERROR:
        far_side, _ = solid_distance(walls, has_meshes, solid, centre - reach * normal)
        is_clear = int(far_side < -_DISTANCE_ERROR)
    return is_clear


@kernel(has_meshes=EITHER)
def _find_air(
    walls: Boundaries,
    has_meshes: Static,
    displacements: Sextets,
    sides: Vec,
    low: Vec,
    high: Vec,
    air: Floats,
    travel: Vectors,
) -> None:
    """Fill `GridSolids.air` and `travel`, in the box of cells from `low` to `high`.

    The solids' (S, 6) `displacements` are their twists times the step.
    """
    shape = qd.cast(sides, qd.i32)
    size = qd.cast(high - low, qd.i32)
    schedule(Cost.LIGHT)
    for row in range(size.x * size.y * size.z):
        at = int(low) + ivec(row // (size.y * size.z), row // size.z % size.y, row % size.z)
        centre = at + 0.5
        is_air = 1
        nearest = FAR
        carried = vec(0.0)
        for solid in range(walls.rows.shape[0] // ROW):
            distance, _ = solid_distance(walls, has_meshes, solid, centre)
            if distance < 1.0:
                is_air &= _is_clear_of(walls, has_meshes, solid, centre)

            # Far from meshes their distances are equal, and then one that moves counts.
            moved = solid_velocity(walls, displacements, solid, centre)
            is_nearer = distance < nearest or (distance == nearest and moved.norm_sqr() > 0.0)
            if is_nearer and distance < moved.norm() + _BOUNDS_MARGIN:
                nearest = distance
                carried = moved

        cell = (at.x * shape.y + at.y) * shape.z + at.z
        air[cell] = float(is_air)
        travel[cell] = carried


def _cells_near(sides: tuple[int, ...], *states: Obstacles) -> Array:
    """Return `GridSolids.bounds`, for solids in several poses on a grid with these `sides`."""
    corners = np.vstack([solid.bounds(one.spacing) for one in states for solid in one.solids])
    low = np.floor(corners.min(0)) - _BOUNDS_MARGIN
    high = np.ceil(corners.max(0)) + _BOUNDS_MARGIN
    return np.asarray(np.clip([low, high], 0, sides))


def place_solids(grid: StaggeredGrid, before: Obstacles, now: Obstacles, dt: float) -> GridSolids:
    """Return the solids as they are `now`, having come from `before` in `dt` seconds."""
    device = grid.device
    sides = (*grid.shape, 1)[:3]
    has_meshes = now.has_meshes
    # The grid's own walls stand for the tank's, which may be up to half a cell from them.
    walls = boundaries_of(replace(now, tank=np.array([[-OPEN] * 3, [OPEN] * 3])), device)
    displacements = np.zeros((len(now.solids), 6))
    for row, start, end in zip(displacements, before.solids, now.solids, strict=True):
        if end.moves:
            row[:3] = end.position - start.position
            row[3:] = spin_between(start.rotation, end.rotation)

    blocks = grid.blocks.grid
    cuts = CutCells.with_room_for(LANES * blocks.capacity, device)
    placement = Placement(origin=(0.0, 0.0, 0.0), width=1.0)
    cut_cells(blocks, placement, walls, has_meshes, upload(displacements / dt, device), cuts)
    open_shares = grid.zero_velocity()
    wall_velocity = grid.zero_velocity()
    for axis, (shares, speeds) in enumerate(zip(open_shares, wall_velocity, strict=True)):
        interior_faces(shares, axis).fill_(1)
        _copy_faces(blocks, cuts, sides, axis, shares.view(-1), speeds.view(-1))

    air = torch.ones(grid.shape, device=device)
    travel = air.new_zeros((math.prod(sides), 3))
    bounds = _cells_near(sides, before, now)
    low, high = bounds.tolist()
    moved = upload(displacements, device)
    _find_air(walls, has_meshes, moved, sides, low, high, air.view(-1), travel)
    return GridSolids(open_shares, wall_velocity, air, travel, bounds)
