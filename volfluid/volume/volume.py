"""The public `Volume`: a caller's handle on a `SparseGrid`, which the package itself works on."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.particles import Values, as_tensor, is_number, plain_number
from volfluid.core.pytorch.modes import own_torch_modes, wants_gradient
from volfluid.core.pytorch.retained_graph import RetainedGraph
from volfluid.core.pytorch.snapshots import Derived
from volfluid.core.pytorch.transfer import to_device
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


@own_torch_modes()
def grid_of(volume: Volume) -> SparseGrid:
    """Return a volume's grid as it is now.

    It is the very same grid until a tensor that the volume follows is changed in place.
    """
    if isinstance(volume._grid, Derived):
        return volume._grid.current()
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
