"""How much wall there is in each cell, and at what angle the liquid meets it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from volfluid.core.maths.inline import lesser
from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import Cost, Floats, Vec, Vectors, func, kernel, qd, schedule
from volfluid.solids.distance_kernels import Boundaries
from volfluid.solvers.grid.blocks import LANES, BlockGrid, finest_blocks
from volfluid.solvers.grid.cover import FLUSH
from volfluid.solvers.grid.cut_cells import NO_WALL, TANK, CutCells, Placement, cell_centre
from volfluid.solvers.model import Model

_TRACE = 1e-6  # an area that a cell's nearest wall is taken to have in it, if it has none


@dataclass
class Wetting:
    """The walls in each cell. Where the cell has `NO_WALL`, these hold nothing."""

    areas: Floats  # (C,) in faces of a cell
    solid_shares: Floats  # (C,) of that area, which the cell's solid has and not the tank
    cosines: Floats  # (C,) of the contact angle, as a mean over that area
    velocities: Vectors  # (C, 3) that liquid has before the pressure acts, if it rests on the wall

    @classmethod
    def with_room_for(cls, cells: int, device: torch.device) -> "Wetting":
        areas, solid_shares, cosines = (torch.zeros(cells, device=device) for _ in range(3))
        return cls(areas, solid_shares, cosines, torch.zeros((cells, 3), device=device))


def contact_cosines(model: Model) -> Tensor:
    """Return the (1 + S,) cosines of the contact angles of the tank and of the solids."""
    obstacles = model.obstacles
    of_solids = [obstacle.solid.contact_angle for obstacle in obstacles.solids]
    angles = [obstacles.tank_contact_angle, *of_solids]
    return constant(tuple(math.cos(math.radians(angle)) for angle in angles), model.device)


@func
def area_vector(cuts: CutCells, cell: int) -> Vec:
    """Return the walls' normal times their area. With the open faces, they enclose the cell."""
    shares = cuts.open_shares[cell]
    return shares[3:] - shares[:3]


@kernel
def find_wetting(
    grid: BlockGrid,
    placement: Placement,
    walls: Boundaries,
    cuts: CutCells,
    cosines: Floats,
    slips: Vectors,
    wetting: Wetting,
) -> None:
    """Fill `wetting`, from the `contact_cosines`.

    Liquid that rests on a wall is faster than that wall's cells say, by the (1 + S, 3) `slips`.
    """
    schedule(Cost.TINY)
    for cell in range(LANES, LANES * finest_blocks(grid)):
        if cuts.walls[cell] != NO_WALL:
            centre = cell_centre(grid, placement, cell)
            to_tank = lesser(centre - walls.low, walls.high - centre) / placement.width
            areas = qd.abs(area_vector(cuts, cell))
            of_tank = qd.select(to_tank <= 0.5 + FLUSH, areas, 0.0)
            of_solid = (areas - of_tank).norm() + _TRACE
            area = of_tank.sum() + of_solid

            solid_share = of_solid / area
            nearest = cuts.walls[cell] - TANK
            wetting.areas[cell] = area
            wetting.solid_shares[cell] = solid_share
            wetting.cosines[cell] = cosines[0] + solid_share * (cosines[nearest] - cosines[0])

            at_faces = cuts.wall_velocities[cell]
            slip = slips[0] + solid_share * (slips[nearest] - slips[0])
            wetting.velocities[cell] = 0.5 * (at_faces[:3] + at_faces[3:]) + slip
