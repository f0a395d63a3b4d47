"""What never changes in a simulation of smoke, and what does. On the grid, lengths are in cells."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.limits import require_memory
from volfluid.core.runtime import Backend
from volfluid.scene.settings import SmokeSettings
from volfluid.solids.motion import scripted_poses
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.smoke.solids import GridSolids, place_solids
from volfluid.solvers.smoke.sources import PlacedSource, place_source
from volfluid.solvers.smoke.staggered import FaceVelocity, StaggeredGrid

# For the check of memory: room for forty float32 fields at once. Solids add about fifty values for
# each cell of the blocks, which in 2D have twice as many cells as the grid.
_BYTES_PER_CELL = 160
_BYTES_FOR_SOLIDS = {2: 400, 3: 200}


@dataclass(frozen=True, eq=False)
class SmokeModel:
    """A grid that fills the tank, with the sources and the solids in it."""

    settings: SmokeSettings
    backend: Backend
    grid: StaggeredGrid
    corner: Array  # (3,) the grid's low corner in the world, in metres
    sources: tuple[PlacedSource, ...]
    obstacles: Obstacles  # in cells, from the `corner`

    @classmethod
    def of(cls, settings: SmokeSettings, device: torch.device, backend: Backend) -> "SmokeModel":
        """Lay out the grid. A 2D one is a layer one cell deep, in the middle of the tank."""
        per_cell = _BYTES_PER_CELL
        if settings.solids:
            per_cell += _BYTES_FOR_SOLIDS[settings.dimensions]
        size = per_cell * math.prod(settings.shape)
        require_memory(size, "that grid", "lower smoke.cells", device)
        tank = settings.tank
        grid = StaggeredGrid(settings.shape, device, slip=tank.slip)
        corner = np.array(tank.min)
        if settings.dimensions == 2:
            corner[2] = (tank.min[2] + tank.max[2] - settings.cell) / 2

        obstacles = Obstacles.of(settings.boundaries, settings.cell, corner)
        sources = tuple(
            place_source(source, index, grid, corner, settings.cell)
            for index, source in enumerate(settings.sources)
        )
        return cls(settings, backend, grid, corner, sources, obstacles)

    @property
    def solids_move(self) -> bool:
        return any(solid.moves for solid in self.obstacles.solids)

    def solids_at(self, time: float, dt: float) -> GridSolids | None:
        """Return the solids at a `time`, with their motion over the `dt` seconds before it."""
        if not self.obstacles.solids:
            return None
        before = self.obstacles.posed(scripted_poses(self.settings.boundaries, time - dt))
        now = self.obstacles.posed(scripted_poses(self.settings.boundaries, time))
        return place_solids(self.grid, before, now, dt)


@dataclass(eq=False)
class SmokeState:
    """The air and the smoke at one time."""

    velocity: FaceVelocity  # in cells per second
    # At the cells' centres: the smoke's density from 0 to 1, and in 2D then its ink's optical depth
    # in red, green and blue.
    scalars: list[Tensor]
    solids: GridSolids | None = None  # as the last step left them. They follow from the time
    max_speed: float = 0.0  # along any axis at the last frame, which sets the next frame's steps

    @classmethod
    def still(cls, model: SmokeModel) -> "SmokeState":
        """Return clear air at rest."""
        count = 4 if model.settings.dimensions == 2 else 1
        scalars = [model.grid.zero_scalar() for _ in range(count)]
        return cls(model.grid.zero_velocity(), scalars)

    @property
    def density(self) -> Tensor:
        return self.scalars[0]
