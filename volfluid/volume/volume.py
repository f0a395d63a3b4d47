"""The fill fraction of space: 1 inside the liquid and 0 outside, stored in sparse bricks."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.host import own_torch_modes, wants_gradient
from volfluid.core.maths.tensors import lattice
from volfluid.core.particles import Values, as_tensor, is_number, plain_number
from volfluid.core.retained import RetainedGraph
from volfluid.core.runtime import Doubles, Long, Vec, func, qd
from volfluid.core.snapshots import Derived
from volfluid.core.transfer import constant, to_device, to_host, upload, upload_like
from volfluid.volume.brick_kernels import coords_of
from volfluid.volume.bricks import BRICK, Bricks, keys_of
from volfluid.volume.channels import Channels
from volfluid.volume.narrow_band import NarrowBand, find_narrow_band

_MOST_DENSE = 1 << 30


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """A fill fraction on a grid. The liquid is where it is above `level`.

    Make one with `splat` or `Volume.from_dense`. One that is made from a tensor that requires a
    gradient follows that tensor as an optimiser changes it. Any other is a copy.
    """

    cell_size: float  # a voxel's edge, metres
    level: float
    _anchor: Tensor  # (3,) float64: the low corner of voxel (0, 0, 0) in the world
    _bricks: Bricks  # those that vary
    _values: Tensor  # (n, 8, 8, 8)
    _full: Bricks  # those that are 1 throughout; all others are 0
    _box: tuple[int, ...] | None = None  # the shape of the dense array that it was made from
    _channels: Channels | None = None  # where it was made from particles
    _source: "Derived[Volume] | None" = None  # where it follows a tensor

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
        arguments = as_tensor(values), cell_size, origin, level
        if wants_gradient(values):
            return following(cls._from_tensor, *arguments)
        return cls._from_tensor(*arguments)

    @classmethod
    def _from_tensor(
        cls, values: Tensor, cell_size: float, origin: Sequence[float] | Tensor, level: float
    ) -> "Volume":
        graph = RetainedGraph()
        dense = graph.enter(values)
        dense = dense if dense.dtype == torch.float64 else dense.float()
        if dense.ndim != 3 or dense.numel() == 0:
            raise InputError(f"expected an (X, Y, Z) array, got the shape {tuple(dense.shape)}")
        are_numbers = is_number(cell_size) and is_number(level)
        if not (are_numbers and 0 < cell_size < math.inf and 0 <= level < math.inf):
            raise InputError(
                f"expected one cell_size above 0 and a level from 0, got {cell_size} and {level}"
            )
        if as_tensor(origin).shape != (3,):
            raise InputError(f"expected an origin of three numbers, got {origin}")
        counts = [-(-size // BRICK) for size in dense.shape]
        margins = [end for size in reversed(dense.shape) for end in (0, -size % BRICK)]
        whole = torch.nn.functional.pad(dense, margins) if any(margins) else dense
        split = whole.reshape(counts[0], BRICK, counts[1], BRICK, counts[2], BRICK)
        blocks = split.permute(0, 2, 4, 1, 3, 5).reshape(-1, BRICK**3)
        low, high = to_host(blocks.amin(1), blocks.amax(1))
        if not np.isfinite([low, high]).all():
            raise InputError("the array holds values that are not finite; replace them with 0")
        full, keys = (low == 1) & (high == 1), keys_of(lattice(counts)).numpy()
        full &= not wants_gradient(dense)  # for which even constant bricks need their values
        varies = np.flatnonzero(((low != 0) | (high != 0) | wants_gradient(dense)) & ~full)
        own_keys, rows, full_keys = (
            upload(part, dense.device, torch.int64) for part in (keys[varies], varies, keys[full])
        )
        first_value = to_device(torch.as_tensor(origin, dtype=torch.float64), dense.device)
        return cls(
            plain_number("cell_size", cell_size),
            plain_number("level", level),
            first_value - cell_size / 2,
            Bricks(own_keys),
            graph.leave(blocks.index_select(0, rows).view(-1, BRICK, BRICK, BRICK)),
            Bricks(full_keys),
            tuple(dense.shape),
        )

    def _span(self) -> tuple[Tensor, list[int]]:
        """Return the first brick of `dense()`, and its shape."""
        coords = torch.cat([self._bricks.coords, self._full.coords])
        if self._box is not None or len(coords) == 0:
            return coords.new_zeros(3), list(self._box or (0, 0, 0))
        return coords.amin(0), ((coords.amax(0) - coords.amin(0) + 1) * BRICK).tolist()

    @property
    def origin(self) -> Tensor:
        """Where the first value of `dense()` lies in the world: (3,) float64."""
        if self._source is not None:
            return up_to_date(self).origin
        return self._anchor + (self._span()[0].double() * BRICK + 0.5) * self.cell_size

    def dense(self) -> Tensor:
        """Return the fill as an (X, Y, Z) tensor over the liquid's bounding box."""
        if self._source is not None:
            return up_to_date(self).dense()
        first, shape = self._span()
        if math.prod(shape) > _MOST_DENSE:
            raise InputError(
                f"the liquid spans {' x '.join(map(str, shape))} voxels, too many for a dense "
                "array; remove stray particles first"
            )
        counts = [-(-size // BRICK) for size in shape]
        blocks = self._values.new_zeros((*counts, BRICK, BRICK, BRICK))
        blocks[(self._full.coords - first).unbind(1)] = blocks.new_ones(())
        blocks[(self._bricks.coords - first).unbind(1)] = self._values
        whole = blocks.permute(0, 3, 1, 4, 2, 5).reshape([count * BRICK for count in counts])
        return whole[: shape[0], : shape[1], : shape[2]].contiguous()

    def __repr__(self) -> str:
        return f"Volume(cell_size={self.cell_size:g}, level={self.level:g})"

    @functools.cached_property
    def _narrow_band(self) -> tuple[Bricks, NarrowBand]:
        return find_narrow_band(self._bricks, self._values, self._full, self.level)


def following(make: Callable[..., Volume], *arguments: object) -> Volume:
    """Return `make(*arguments)`, as a volume that is made again when they change in place."""
    source = Derived(make, *arguments)
    return replace(source.current(), _source=source)


@own_torch_modes()
def up_to_date(volume: Volume) -> Volume:
    """Return a caller's volume as its tensors now have it. The result follows them no further."""
    return volume if volume._source is None else volume._source.current()


def with_retained_graph(volume: Volume, graph: RetainedGraph) -> Volume:
    """Return a volume that was computed within `graph`, for any number of backward passes."""
    return replace(volume, _values=graph.leave(volume._values))


def within(volume: Volume, bounds: Any) -> Volume:
    """Return the volume's bricks that reach into (2, 3) world `bounds`."""
    anchor = volume._anchor
    low, high = ((upload_like(bounds, anchor) - anchor) / (BRICK * volume.cell_size)).floor()
    own, full = (
        ((b.coords >= low) & (b.coords <= high)).all(1) for b in (volume._bricks, volume._full)
    )
    bricks = Bricks(volume._bricks.keys[own]), volume._values[own], Bricks(volume._full.keys[full])
    return Volume(volume.cell_size, volume.level, anchor, *bricks)


def channels_of(volume: Volume) -> Channels | None:
    """Return the velocity and the attributes of a volume that was made from particles."""
    return volume._channels


def sparse_parts(volume: Volume) -> list[Any]:
    """Return as arrays the anchor, the bricks that vary, their values, and the full bricks."""
    parts = volume._anchor, volume._bricks.coords, volume._values.detach(), volume._full.coords
    return [part.cpu().numpy() for part in parts]


def fill_at(volume: Volume, points: Tensor) -> Tensor:
    """Interpolate the fill at (..., 3) float64 points in the world, which lie close together."""
    flat = points.reshape(-1, 3)
    low, high = flat.aminmax(dim=0)
    part = within(volume, [(low - volume.cell_size).tolist(), (high + volume.cell_size).tolist()])
    dense = torch.nn.functional.pad(part.dense().float(), [1] * 6)
    at = (flat.to(part.origin) - part.origin) / part.cell_size + 1
    where = (2 * at / (upload_like(dense.shape, at) - 1) - 1).flip(1).float().view(1, 1, 1, -1, 3)
    fill = torch.nn.functional.grid_sample(dense[None, None], where, align_corners=True)
    return fill.view(points.shape[:-1]).to(points.device)


def brick_corners(volume: Volume) -> Tensor:
    """Return the low and the high corner in the world of each brick that holds anything."""
    coords = torch.cat([volume._bricks.coords, volume._full.coords]).double()
    return volume._anchor + torch.cat([coords, coords + 1]) * (BRICK * volume.cell_size)


def narrow_band_of(volume: Volume) -> tuple[Bricks, NarrowBand, Tensor]:
    """Return the volume's narrow band, and its `grid` for `voxel_in_world`."""
    anchor = volume._anchor
    grid = torch.cat([anchor, constant((volume.cell_size,), anchor.device, anchor.dtype)])
    return *volume._narrow_band, grid


@func
def voxel_in_world(grid: Doubles, key: Long, p: Vec) -> Any:
    """Return where `p` lies, given in voxels from the centre of a brick's first one.

    The result is float64, so that a far droplet keeps its shape.
    """
    voxel = qd.cast(coords_of(key) * BRICK, qd.f64) + qd.cast(p, qd.f64) + 0.5
    return qd.Vector([grid[0], grid[1], grid[2]]) + grid[3] * voxel
