"""Solids on the grid, voxelised: each cell is either wholly solid or wholly fluid."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.tensors import lattice
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.grid.staggered import StaggeredGrid, average_along

# An open mesh has no inside, so a mesh also fills the cells whose centres are this near to it.
_MESH_MARGIN = 0.4


@dataclass(frozen=True, eq=False)
class SolidCells:
    """Which cells and faces solids block. The lists have the interior faces across each axis."""

    fluid_cells: Tensor  # 1 where a cell is fluid, and 0 where it is solid
    open_faces: list[Tensor]  # 1 between two fluid cells, and else 0
    face_velocity: list[Tensor]  # the solids' own on the other faces, and 0 on the open ones

    @classmethod
    def from_mask(cls, is_solid: Tensor, velocity: Sequence[Tensor] = ()) -> "SolidCells":
        """Take a boolean for each cell and, if the solids move, their velocity at the centres."""
        fluid_cells = (~is_solid).float()
        open_faces = [average_along(fluid_cells, axis).floor() for axis in range(is_solid.ndim)]
        if not velocity:
            return cls(fluid_cells, open_faces, [fluid_cells.new_zeros(())] * is_solid.ndim)

        face_velocity = []
        for axis, component in enumerate(velocity):  # the mean over a face's solid neighbours
            solid_share = average_along(is_solid.float(), axis).clamp_min(0.5)
            face_velocity.append(average_along(component * is_solid, axis) / solid_share)
        return cls(fluid_cells, open_faces, face_velocity)


def voxelise_solids(grid: StaggeredGrid, now: Obstacles, later: Obstacles, dt: float) -> SolidCells:
    """Return the cells that the solids fill `now`, with the velocity that takes them to `later`.

    The obstacles are in cells, from the grid's low corner. A 2D grid is one cell deep.
    """
    centres = lattice((*grid.shape, 1)[:3], grid.device) + 0.5
    is_solid = torch.zeros_like(centres[:, 0], dtype=torch.bool)
    velocity = torch.zeros_like(centres)
    for solid, moved in zip(now.solids, later.solids, strict=True):
        distance, _ = solid.distance(centres)
        is_inside = distance < (0.0 if solid.grid is None else _MESH_MARGIN)
        is_solid |= is_inside
        own_velocity = (moved.from_own(solid.to_own(centres)) - centres) / dt
        velocity = own_velocity.where(is_inside[:, None], velocity)

    components = []
    if any(solid.moves for solid in now.solids):
        components = [velocity[:, axis].reshape(grid.shape) for axis in grid.axes]
    return SolidCells.from_mask(is_solid.view(grid.shape), components)
