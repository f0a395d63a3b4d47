"""Make the part of a shape that has not melted yet a solid to the pressure solve."""

from torch import Tensor

from volfluid.core.maths.inline import clamped, greater
from volfluid.core.runtime import Cost, Quads, Vec6, kernel, qd, schedule
from volfluid.solvers.control import Driven
from volfluid.solvers.flip.stencils import Stencils, scatter
from volfluid.solvers.flip.surface import depth_at
from volfluid.solvers.grid.blocks import FACES, LANES, BlockGrid, cell_beyond
from volfluid.solvers.grid.cut_cells import NO_WALL, TANK, CutCells, open_shares_of

_FROZEN, _ALL = 0, 3  # the lanes of a cell's masses
# What the softening particles leave of a face is no way through, if it is less than this.
_LEAST_OPEN_SHARE = 0.05


@kernel
def _cover_faces(grid: BlockGrid, masses: Quads, cuts: CutCells) -> None:
    """Close each face by the frozen particles' share of all that are near it.

    They stay among the particles, so a cell's room and its fill are as they would be otherwise.
    """
    schedule(Cost.LIGHT)
    for cell in range(LANES, masses.shape[0]):
        left_open = Vec6(1.0)
        frozen_beyond = Vec6(0.0)
        for face in qd.static(range(FACES)):
            beyond = masses[cell_beyond(grid, cell, face)]
            near_face = masses[cell] + beyond
            frozen_share = near_face[_FROZEN] / greater(near_face[_ALL], 1e-12)
            left_open[face] = clamped(0.5 - depth_at(frozen_share), 0.0, 1.0)
            frozen_beyond[face] = beyond[_FROZEN]

        if left_open.min() < 1.0:
            shares = open_shares_of(cuts, cell) * left_open
            cuts.open_shares[cell] = qd.select(shares < _LEAST_OPEN_SHARE, 0.0, shares)
            if cuts.walls[cell] == NO_WALL:
                cuts.walls[cell] = TANK  # which is at rest too
                cuts.distances[cell] = 0.5
                cuts.wall_velocities[cell] = Vec6(0.0)
                cuts.normals[cell] = (frozen_beyond[:3] - frozen_beyond[3:]).normalized(1e-12)


def cover_frozen_faces(grid: BlockGrid, stencils: Stencils, driven: Driven, cuts: CutCells) -> None:
    """Take what is held at rest off the open shares of the faces. A nozzle's liquid is not."""
    frozen: Tensor = driven.share * (driven.velocities == 0).all(1)
    _cover_faces(grid, scatter(stencils, frozen[:, None].expand(-1, 3), 1.0), cuts)
