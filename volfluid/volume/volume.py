"""The public `Volume`: a caller's handle on a `SparseGrid`, which the package itself works on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.particles import Values, as_tensor, is_number, plain_number
from volfluid.core.pytorch.modes import own_torch_modes, wants_gradient
from volfluid.core.pytorch.retained_graph import RetainedGraph
from volfluid.core.pytorch.snapshots import Derived
from volfluid.core.pytorch.transfer import to_device
from volfluid.volume.channels import Channels
from volfluid.volume.sparse_grid import SparseGrid


class Volume:
    """A fill fraction on a grid. The liquid is where it is above `level`.

    Make one with `splat` or `Volume.from_dense`. One that is made from a tensor that requires a
    gradient follows that tensor as an optimiser changes it. Any other is a copy.
    """

    def __init__(self, grid: SparseGrid | Derived[SparseGrid]) -> None:
        self._grid = grid

    @classmethod
    @own_torch_modes()
    def from_dense(
        cls,
        values: Values,
        cell_size: float,
        origin: Sequence[float] | Tensor = (0.0, 0.0, 0.0),
        level: float = 0.5,
    ) -> "Volume":
        """Make a volume from an (X, Y, Z) array whose first value lies at `origin`.

        Beyond the array the fill is 0, so its surface is always closed.
        """
        tensor = as_tensor(values)
        if wants_gradient(values):
            return cls(Derived(_grid_from_dense, tensor, cell_size, origin, level))
        return cls(_grid_from_dense(tensor, cell_size, origin, level))

    @property
    def cell_size(self) -> float:
        """A voxel's edge, in metres."""
        return grid_of(self).cell_size

    @property
    def level(self) -> float:
        """The fill at the liquid's surface."""
        return grid_of(self).level

    @property
    def origin(self) -> Tensor:
        """Where the first value of `dense()` lies in the world: (3,) float64."""
        return grid_of(self).origin

    def dense(self) -> Tensor:
        """Return the fill as an (X, Y, Z) tensor over the liquid's bounding box."""
        return grid_of(self).dense()

    def __repr__(self) -> str:
        return f"Volume(cell_size={self.cell_size:g}, level={self.level:g})"

    @property
    def _values(self) -> Tensor:  # TEMPORARY
        return grid_of(self).values

    @property
    def _box(self) -> tuple[int, ...] | None:  # TEMPORARY
        return grid_of(self).dense_shape


@own_torch_modes()
def grid_of(volume: Volume) -> SparseGrid:
    """Return a volume's grid as it is now.

    It is the very same grid until a tensor that the volume follows is changed in place.
    """
    if isinstance(volume, SparseGrid):  # TEMPORARY
        return volume
    if isinstance(volume._grid, Derived):
        made = volume._grid.current()
        return grid_of(made) if isinstance(made, Volume) else made  # TEMPORARY
    return volume._grid


def _grid_from_dense(
    values: Tensor, cell_size: float, origin: Sequence[float] | Tensor, level: float
) -> SparseGrid:
    """Check the arguments of `Volume.from_dense`, and make its grid."""
    if values.ndim != 3 or values.numel() == 0:
        raise InputError(f"expected an (X, Y, Z) array, got the shape {tuple(values.shape)}")
    are_numbers = is_number(cell_size) and is_number(level)
    if not (are_numbers and 0 < cell_size < math.inf and 0 <= level < math.inf):
        raise InputError(
            f"expected one cell_size above 0 and a level from 0, got {cell_size} and {level}"
        )
    if as_tensor(origin).shape != (3,):
        raise InputError(f"expected an origin of three numbers, got {origin}")

    # The grid is kept and used again, so its graph must survive any number of backward passes.
    graph = RetainedGraph()
    dense = graph.enter(values)
    if dense.dtype != torch.float64:
        dense = dense.float()
    first_centre = to_device(torch.as_tensor(origin, dtype=torch.float64), dense.device)
    grid = SparseGrid.from_dense(
        dense,
        plain_number("cell_size", cell_size),
        plain_number("level", level),
        anchor=first_centre - cell_size / 2,
    )
    return replace(grid, values=graph.leave(grid.values))


def following(make: Callable[..., Any], *arguments: object) -> Volume:  # TEMPORARY
    return Volume(Derived(make, *arguments))


def up_to_date(volume: Volume) -> Volume:  # TEMPORARY
    if isinstance(volume, SparseGrid) or not isinstance(volume._grid, Derived):
        return volume
    found: Volume = vars(grid_of(volume)).setdefault("_volume", Volume(grid_of(volume)))
    return found


def with_retained_graph(volume: Volume, graph: RetainedGraph) -> Volume:  # TEMPORARY
    return Volume(replace(grid_of(volume), values=graph.leave(grid_of(volume).values)))


def within(volume: Volume, bounds: Any) -> SparseGrid:  # TEMPORARY
    return grid_of(volume).cropped(bounds)


def channels_of(volume: Volume) -> Channels | None:  # TEMPORARY
    return grid_of(volume).channels


def sparse_parts(volume: Volume) -> list[Any]:  # TEMPORARY
    grid = grid_of(volume)
    parts = grid.anchor, grid.bricks.coords, grid.values.detach(), grid.full.coords
    return [part.cpu().numpy() for part in parts]


def fill_at(volume: Volume, points: Tensor) -> Tensor:  # TEMPORARY
    return grid_of(volume).fill_at(points)


def brick_corners(volume: Volume) -> Tensor:  # TEMPORARY
    return grid_of(volume).brick_corners()


def narrow_band_of(volume: Volume) -> tuple[Any, Any, Tensor]:  # TEMPORARY
    grid = grid_of(volume)
    return grid.narrow_band.bricks, grid.narrow_band.voxels, grid.placement
