"""Balls that are kept full of smoke, and that may blow."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import smoothstep
from volfluid.scene.settings import SmokeSourceSettings
from volfluid.solids.transforms import Array
from volfluid.solvers.smoke.staggered import FaceVelocity, StaggeredGrid, average_along

_CORE = 0.7  # the share of its radius within which a source is at full strength
_MIN_TRANSMITTANCE = 1e-3  # gives black ink a finite optical depth


@dataclass(frozen=True, eq=False)
class PlacedSource:
    """A source on the grid."""

    start: float  # seconds
    stop: float
    cells: tuple[slice, ...]  # a box around it
    coverage: Tensor  # of each cell in that box, from 0 to 1
    scalars: tuple[float, ...]  # what it holds each of `SmokeState.scalars` to, at least
    velocity: tuple[float, ...]  # in cells per second along each axis; empty if the air is free

    def emit(self, velocity: FaceVelocity, scalars: list[Tensor]) -> None:
        """Fill the source with smoke, and blend the air in it toward its velocity, in place."""
        for field, value in zip(scalars, self.scalars, strict=True):
            field[self.cells] = field[self.cells].maximum(value * self.coverage)

        for axis, speed in enumerate(self.velocity):
            between_cells = list(self.cells)
            between_cells[axis] = slice(self.cells[axis].start + 1, self.cells[axis].stop)
            faces = velocity[axis][tuple(between_cells)]
            faces.lerp_(torch.full_like(faces, speed), average_along(self.coverage, axis))


def place_source(
    source: SmokeSourceSettings, index: int, grid: StaggeredGrid, corner: Array, cell_size: float
) -> PlacedSource:
    """Put the scene's source of this `index` on a grid whose low `corner` is given in metres."""
    dimensions = len(grid.shape)
    radius = max(source.radius / cell_size, 1.0)
    centre = ((source.center - corner) / cell_size)[:dimensions]
    if (centre < -radius).any() or (centre > np.add(grid.shape, radius)).any():
        raise InputError(f"smoke.source[{index}] lies outside the tank; move its center")

    cells = []
    offsets = []
    for middle, count in zip(centre, grid.shape, strict=True):
        first = max(int(middle - radius) - 1, 0)
        end = min(int(middle + radius) + 2, count)
        cells.append(slice(first, end))
        offsets.append(torch.arange(first, end) + 0.5 - middle)
    distance = torch.stack(torch.meshgrid(*offsets, indexing="ij")).square().sum(0).sqrt()
    coverage = 1 - smoothstep(distance, _CORE * radius - 0.5, radius + 0.5)

    scalars = [1.0]
    if dimensions == 2:
        scalars += [-math.log(max(channel, _MIN_TRANSMITTANCE)) for channel in source.color]
    velocity = [speed / cell_size for speed in source.velocity or ()]
    return PlacedSource(
        source.start,
        source.stop,
        tuple(cells),
        coverage.float().to(grid.device),
        tuple(scalars),
        tuple(velocity[:dimensions]),
    )
