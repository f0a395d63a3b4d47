"""The sparse grid of fill fractions that the splat makes, and that meshing and rendering read."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import lattice
from volfluid.core.pytorch.modes import wants_gradient
from volfluid.core.pytorch.transfer import constant, to_host, upload, upload_like
from volfluid.volume.bricks import BRICK, BRICK_SHAPE, BRICK_VOXELS, Bricks, keys_of
from volfluid.volume.channels import Channels
from volfluid.volume.narrow_band import NarrowBand, find_narrow_band

_MAX_DENSE_VOXELS = 1 << 30  # 4 GB of float32


@dataclass(frozen=True, eq=False, repr=False)
class SparseGrid:
    """The fill fraction of space, 1 inside the liquid and 0 outside, stored in bricks of 8³ voxels.

    Only the bricks in which the fill varies store values. Bricks that are 1 throughout are listed
    in `full`, and all others are 0. Nothing changes a grid's tensors once it is made.
    """

    cell_size: float  # a voxel's edge, in metres
    level: float  # the liquid is where the fill is above this
    anchor: Tensor  # (3,) float64: the low corner of voxel (0, 0, 0), in metres in the world
    bricks: Bricks  # the n bricks in which the fill varies
    values: Tensor  # (n, 8, 8, 8) their fill, which may carry a gradient
    full: Bricks
    dense_shape: tuple[int, ...] | None = None  # of the array that the grid was made from, if any
    channels: Channels | None = None  # the velocity and the attributes, if made from particles

    @classmethod
    def from_dense(
        cls, dense: Tensor, cell_size: float, level: float, anchor: Tensor
    ) -> "SparseGrid":
        """Cut an (X, Y, Z) tensor into bricks. Its first value becomes voxel (0, 0, 0)."""
        counts = _brick_counts(list(dense.shape))
        margins = [end for size in reversed(dense.shape) for end in (0, -size % BRICK)]
        whole = torch.nn.functional.pad(dense, margins) if any(margins) else dense
        split = whole.reshape(counts[0], BRICK, counts[1], BRICK, counts[2], BRICK)
        blocks = split.permute(0, 2, 4, 1, 3, 5).reshape(-1, BRICK_VOXELS)

        lowest, highest = to_host(blocks.amin(1), blocks.amax(1))
        if not np.isfinite([lowest, highest]).all():
            raise InputError("the array holds values that are not finite; replace them with 0")
        is_full = (lowest == 1) & (highest == 1)
        is_empty = (lowest == 0) & (highest == 0)
        if wants_gradient(dense):  # a constant brick has a gradient too, so it keeps its values
            is_full[:] = False
            is_empty[:] = False
        varying = np.flatnonzero(~(is_full | is_empty))

        keys = keys_of(lattice(counts)).numpy()
        rows = upload(varying, dense.device, torch.int64)
        return cls(
            cell_size,
            level,
            anchor,
            bricks=Bricks(upload(keys[varying], dense.device, torch.int64)),
            values=blocks.index_select(0, rows).view(-1, *BRICK_SHAPE),
            full=Bricks(upload(keys[is_full], dense.device, torch.int64)),
            dense_shape=tuple(dense.shape),
        )

    @property
    def device(self) -> torch.device:
        return self.values.device

    @functools.cached_property
    def narrow_band(self) -> NarrowBand:
        """The bricks that the surface crosses. Marching cubes and the ray marcher share them."""
        return find_narrow_band(self.bricks, self.values, self.full, self.level)

    @property
    def placement(self) -> Tensor:
        """(4,) float64: the anchor and then the cell size, as `voxel_in_world` takes them."""
        cell_size = constant((self.cell_size,), self.anchor.device, self.anchor.dtype)
        return torch.cat([self.anchor, cell_size])

    @property
    def origin(self) -> Tensor:
        """(3,) float64: where the first value of `dense()` lies in the world."""
        first_brick, _ = self._bounding_box()
        return self.anchor + (first_brick.double() * BRICK + 0.5) * self.cell_size

    def dense(self) -> Tensor:
        """Return the fill as an (X, Y, Z) tensor over the liquid's bounding box."""
        first_brick, shape = self._bounding_box()
        if math.prod(shape) > _MAX_DENSE_VOXELS:
            raise InputError(
                f"the liquid spans {' x '.join(map(str, shape))} voxels, too many for a dense "
                "array; remove stray particles first"
            )
        counts = _brick_counts(shape)
        blocks = self.values.new_zeros((*counts, *BRICK_SHAPE))
        blocks[(self.full.coords - first_brick).unbind(1)] = blocks.new_ones(())
        blocks[(self.bricks.coords - first_brick).unbind(1)] = self.values
        whole = blocks.permute(0, 3, 1, 4, 2, 5).reshape([count * BRICK for count in counts])
        return whole[: shape[0], : shape[1], : shape[2]].contiguous()

    def cropped(self, bounds: ArrayLike) -> "SparseGrid":
        """Return a grid of only those bricks that reach into (2, 3) `bounds` in the world."""
        from_anchor = upload_like(bounds, self.anchor) - self.anchor
        low, high = (from_anchor / (BRICK * self.cell_size)).floor()

        def is_within(bricks: Bricks) -> Tensor:
            return (bricks.coords.ge(low) & bricks.coords.le(high)).all(1)

        kept = is_within(self.bricks)
        return SparseGrid(
            self.cell_size,
            self.level,
            self.anchor,
            bricks=Bricks(self.bricks.keys[kept]),
            values=self.values[kept],
            full=Bricks(self.full.keys[is_within(self.full)]),
        )

    def fill_at(self, points: Tensor) -> Tensor:
        """Interpolate the fill trilinearly at (..., 3) float64 points in the world.

        Their bounding box is made dense, so they should lie close together.
        """
        flat = points.reshape(-1, 3)
        low, high = flat.aminmax(dim=0)
        part = self.cropped([(low - self.cell_size).tolist(), (high + self.cell_size).tolist()])
        dense = torch.nn.functional.pad(part.dense().float(), [1] * 6)

        in_voxels = (flat.to(part.origin) - part.origin) / part.cell_size + 1
        # `grid_sample` takes z first, and coordinates from -1 to 1.
        normalised = 2 * in_voxels / (upload_like(dense.shape, in_voxels) - 1) - 1
        where = normalised.flip(1).float().view(1, 1, 1, -1, 3)
        fill = torch.nn.functional.grid_sample(dense[None, None], where, align_corners=True)
        return fill.view(points.shape[:-1]).to(points.device)

    def brick_corners(self) -> Tensor:
        """Return the low and the high corner of each brick that is not empty, in the world."""
        coords = self._occupied_coords().double()
        return self.anchor + torch.cat([coords, coords + 1]) * (BRICK * self.cell_size)

    def _occupied_coords(self) -> Tensor:
        return torch.cat([self.bricks.coords, self.full.coords])

    def _bounding_box(self) -> tuple[Tensor, list[int]]:
        """Return the coordinates of the first brick of `dense()`, and its shape in voxels."""
        coords = self._occupied_coords()
        if self.dense_shape is not None:
            return coords.new_zeros(3), list(self.dense_shape)
        if len(coords) == 0:
            return coords.new_zeros(3), [0, 0, 0]
        first_brick = coords.amin(0)
        return first_brick, ((coords.amax(0) - first_brick + 1) * BRICK).tolist()


def _brick_counts(shape: list[int]) -> list[int]:
    """Return how many bricks along each axis hold an array of this shape."""
    return [math.ceil(size / BRICK) for size in shape]
