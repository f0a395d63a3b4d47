"""The FLIP solver's grid. Its buffers have a fixed capacity, and all counts are on the device."""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solvers.flip.bins import Bins
from volfluid.solvers.flip.projection import Equations
from volfluid.solvers.flip.separation import SURVEY_SIZE
from volfluid.solvers.flip.surface import Liquid
from volfluid.solvers.flip.transfer import Moments
from volfluid.solvers.flip.updates import Updates
from volfluid.solvers.grid.blocks import LANES
from volfluid.solvers.grid.cut_cells import CutCells, Placement
from volfluid.solvers.grid.poisson import PoissonSolver

_HEADROOM = 1.25  # a workspace that has become too small is replaced by one with this much to spare
_LEAST_TILES = 256
_LEAST_BLOCKS = 1024
# Liquid in bulk has 512 and 56. These allow for its surface.
_PARTICLES_PER_TILE = 400
_PARTICLES_PER_BLOCK = 50


class GridSize(NamedTuple):
    """How many tiles a grid has or has room for, and how many blocks on all its levels."""

    tiles: int
    blocks: int

    @classmethod
    def likely_for(cls, particles: int) -> "GridSize":
        """Return about the least that so many particles need."""
        tiles = max(particles // _PARTICLES_PER_TILE, _LEAST_TILES)
        return cls(tiles, max(particles // _PARTICLES_PER_BLOCK, _LEAST_BLOCKS))

    def holds(self, needed: "GridSize") -> bool:
        return needed.tiles <= self.tiles and needed.blocks <= self.blocks

    def grown_for(self, needed: "GridSize") -> "GridSize":
        """Return a size that holds both this one and the `needed` one."""
        blocks = int(_HEADROOM * needed.blocks) if needed.blocks > self.blocks else self.blocks
        return GridSize(max(needed.tiles, self.tiles), blocks)


class Workspace:
    """A grid, and all that every step keeps on its cells.

    Attributes:
        size: what it has room for.
        cell_count: the end of the finest level's cells, since the last `sort`.
    """

    def __init__(self, size: GridSize, device: torch.device) -> None:
        self.size = size._replace(tiles=1 << (size.tiles - 1).bit_length())
        self.device = device
        self.cell_count = 0

        cells = LANES * size.blocks
        self.bins = Bins(*self.size, device)
        self.grid = self.bins.grid
        self.cuts = CutCells.with_room_for(cells, device)
        self.moments = Moments.with_room_for(cells, device)
        self.liquid = Liquid.with_room_for(cells, device)
        self.equations = Equations.with_room_for(cells, device)
        self.updates = Updates.with_room_for(cells, device)
        self.survey = torch.zeros(SURVEY_SIZE, device=device)
        self.poisson = PoissonSolver(self.grid)

    def sort(
        self, placement: Placement, positions: Tensor, margin: int, batch: ReadBackBatch
    ) -> tuple[Tensor | None, GridSize]:
        """Make the grid for (N, 3) `positions`, with a `margin` as `Bins.count` takes it.

        Return the order of the particles in its bins, or None if it has overflowed, and its size.
        """
        counted, size = self.bins.count(placement, positions, margin)
        read_size = batch.add(size)
        read_first_blocks = batch.add(self.grid.first_blocks)
        needed = GridSize(*read_size().tolist())
        if not self.size.holds(needed):
            return None, needed

        first_blocks = read_first_blocks().tolist()
        self.poisson.expect(first_blocks)
        self.cell_count = LANES * first_blocks[1]
        return self.bins.order(counted), needed
