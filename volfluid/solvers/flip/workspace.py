"""The FLIP solver's buffers. They have a fixed capacity, and all counts are on the device."""

import torch

from volfluid.solvers.flip.bins import Bins
from volfluid.solvers.flip.projection import Equations
from volfluid.solvers.flip.separation import SURVEY_SIZE
from volfluid.solvers.flip.surface import Liquid
from volfluid.solvers.flip.transfer import Moments
from volfluid.solvers.flip.updates import Updates
from volfluid.solvers.grid.blocks import LANES
from volfluid.solvers.grid.cut_cells import CutCells
from volfluid.solvers.grid.poisson import PoissonSolver

_HEADROOM = 1.25  # a workspace that has become too small is replaced by one with this much to spare
_LEAST_TILES = 256
_LEAST_BLOCKS = 1024
# Liquid in bulk has 512 and 56. These allow for its surface.
_PARTICLES_PER_TILE = 400
_PARTICLES_PER_BLOCK = 50


class Workspace:
    """A grid with room for so many tiles and blocks, and all that a step keeps on its cells."""

    def __init__(self, tiles: int, blocks: int, device: torch.device) -> None:
        most_tiles = 1 << (max(tiles, _LEAST_TILES) - 1).bit_length()
        most_blocks = max(blocks, _LEAST_BLOCKS)
        cells = LANES * most_blocks

        self.device = device
        self.bins = Bins(most_tiles, most_blocks, device)
        self.grid = self.bins.grid
        self.cuts = CutCells.with_room_for(cells, device)
        self.moments = Moments.with_room_for(cells, device)
        self.liquid = Liquid.with_room_for(cells, device)
        self.equations = Equations.with_room_for(cells, device)
        self.updates = Updates.with_room_for(cells, device)
        self.survey = torch.zeros(SURVEY_SIZE, device=device)
        self.poisson = PoissonSolver(self.grid)

    @staticmethod
    def likely_need(particles: int) -> tuple[int, int]:
        """Return about the least numbers of tiles and of blocks that so many particles need."""
        return particles // _PARTICLES_PER_TILE, particles // _PARTICLES_PER_BLOCK

    def holds(self, tiles: int, blocks: int) -> bool:
        return tiles <= self.bins.most_tiles and blocks <= self.grid.capacity

    def size_for(self, tiles: int, blocks: int) -> tuple[int, int]:
        """Return the room for a workspace in place of this one, which does not hold so many."""
        if blocks > self.grid.capacity:
            blocks = int(_HEADROOM * blocks)
        return max(tiles, self.bins.most_tiles), max(blocks, self.grid.capacity)
