"""A sparse set of bricks, which are blocks of 8³ voxels.

Voxel (i, j, k) has its centre at (i + ½, j + ½, k + ½) and lies in the brick (i, j, k) // 8. A
brick's *slot* is its index in the set, and values on a set of n bricks are (n, 8, 8, 8) tensors. A
*row* is the eight voxels of a brick along z, which are consecutive and fill one SIMD register.

Kernels take such tensors flat, and split an index by shifts and masks: `>> 3` and `& 7` stand for
`// BRICK` and `% BRICK`, which cost more for signed numbers.
"""

import functools

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import IntVec, func, ivec
from volfluid.volume.brick_keys import (
    COORDINATE_MASK,
    KEY_BITS,
    MAX_COORDINATE,
    keys_in_boxes,
    slots_around,
)

BRICK = 8  # voxels along an edge
BRICK_SHAPE = (BRICK, BRICK, BRICK)
BRICK_ROWS = BRICK**2
BRICK_VOXELS = BRICK**3
NEIGHBOURHOOD = 27  # a brick and those around it, as a flat 3 x 3 x 3 block
OWN_PLACE = 13  # of the brick itself in that block
NEIGHBOUR_STRIDES = (9, 3, 1)  # in that block, along x, y and z


@func
def voxel_index(i: int, j: int, k: int) -> int:
    """Return the flat index of a voxel within its brick."""
    return i * BRICK**2 + j * BRICK + k


@func
def voxel_coords(index: int) -> IntVec:
    """Return (i, j, k) within its brick for a voxel's flat index, which may include a slot."""
    return ivec(index >> 6, index >> 3, index) & 7


@func
def neighbour_index(brick: int, dx: int, dy: int, dz: int) -> int:
    """Return the index, in flat (n, 3, 3, 3) slots, of a neighbour at offsets of -1, 0 or 1."""
    return NEIGHBOURHOOD * brick + OWN_PLACE + 9 * dx + 3 * dy + dz


def keys_of(coords: Tensor) -> Tensor:
    """Pack (..., 3) int64 coordinates of bricks into keys."""
    x, y, z = (coords + MAX_COORDINATE).unbind(-1)
    return z.add(y, alpha=1 << KEY_BITS).add_(x, alpha=1 << (2 * KEY_BITS))


class Bricks:
    """Distinct bricks, sorted by a key that packs their coordinates."""

    def __init__(self, keys: Tensor) -> None:
        """Take int64 `keys` that are sorted and distinct."""
        self.keys = keys

    @classmethod
    def empty(cls, device: torch.device) -> "Bricks":
        return cls(torch.empty(0, dtype=torch.int64, device=device))

    @classmethod
    def near(cls, points: Tensor) -> "Bricks":
        """Return the bricks that lie within half a brick of (N, 3) points, given in voxels."""
        return cls(keys_in_boxes(points, points, 1 / BRICK, shift=0.5, grow_down=True))

    @classmethod
    def covering(cls, low: Tensor, high: Tensor) -> "Bricks":
        """Return the bricks that boxes overlap, whose (N, 3) corners are given in voxels."""
        return cls(keys_in_boxes(low, high, 1 / BRICK))

    def __len__(self) -> int:
        return len(self.keys)

    @functools.cached_property
    def coords(self) -> Tensor:
        """The bricks' (n, 3) int64 coordinates."""
        shifts = constant((2 * KEY_BITS, KEY_BITS, 0), self.keys.device, torch.int64)
        keys: Tensor = self.keys[:, None]
        return ((keys >> shifts) & COORDINATE_MASK) - MAX_COORDINATE

    def slots(self, keys: Tensor) -> Tensor:
        """Return the slots of bricks by their keys, and `len(self)` for one that is absent."""
        slots = torch.searchsorted(self.keys, keys)
        with_sentinel = torch.cat([self.keys, self.keys.new_full((1,), -1)])
        return slots.masked_fill_(with_sentinel.take(slots) != keys, len(self))

    def find(self, coords: Tensor) -> Tensor:
        """As `slots`, by (..., 3) coordinates."""
        return self.slots(keys_of(coords).contiguous())

    def around(self, others: "Bricks") -> Tensor:
        """Return the (len(others), 3, 3, 3) int32 `slots` of the bricks around each other one."""
        return slots_around(self.keys, others.keys)

    @functools.cached_property
    def neighbours(self) -> Tensor:
        """The (n, 3, 3, 3) int32 `slots` of the bricks around each of these."""
        return self.around(self)

    def centres(self) -> Tensor:
        """Return the voxels' centres along each axis, in voxels, as (n, 3, 8) float32."""
        return self.coords[:, :, None] * BRICK + torch.arange(BRICK, device=self.keys.device) + 0.5


def with_constants(values: Tensor, *constants: float) -> Tensor:
    """Append one brick for each constant, for the slots of absent bricks to point at."""
    filled = [values.new_full((1, *values.shape[1:]), value) for value in constants]
    return torch.cat([values, *filled])
