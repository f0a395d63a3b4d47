"""A sparse set of 8³ bricks.

Voxel (i, j, k) has its centre at (i + ½, j + ½, k + ½) and lies in the brick (i, j, k) // 8. Values
on a set of n bricks are (n, 8, 8, 8) tensors.
"""

import functools

import torch
from torch import Tensor

from volfluid.core.runtime import Ints, Long, Longs, func, kernel, qd
from volfluid.core.tensors import lattice

BRICK = 8
KEY_BITS = 21
_RUN = 64
REACH = 1 << (KEY_BITS - 1)  # brick coordinates lie within ±REACH
_CORNERS = [x << 2 * KEY_BITS | y << KEY_BITS | z for x in (0, 1) for y in (0, 1) for z in (0, 1)]


def _keys(coords: Tensor) -> Tensor:
    x, y, z = (coords + REACH).unbind(-1)
    return x << 2 * KEY_BITS | y << KEY_BITS | z


@func
def search_keys(keys: Longs, key: Long) -> int:
    """Return the place of the last of the sorted `keys` that is not above `key`, or else 0."""
    first, count = 0, keys.shape[0]
    while count > 1:
        half = count >> 1
        first += qd.select(keys[first + half] <= key, half, 0)
        count -= half
    return first


@kernel
def _around(keys: Longs, others: Longs, runs: int, out: Ints) -> None:
    """Both are sorted, so within a run each search goes on from where the last one ended."""
    qd.loop_config(block_dim=16)
    for run in range(runs):
        last = keys.shape[0] - 1
        for row in range(9):
            step = ((qd.i64(row // 3 - 1) << KEY_BITS) + (row % 3 - 1) << KEY_BITS) - 1
            slot = search_keys(keys, others[run * _RUN] + step)
            for other in range(run * _RUN, qd.min((run + 1) * _RUN, others.shape[0])):
                key = others[other] + step
                while slot < last and keys[slot] < key:
                    slot += 1
                at = slot
                for k in qd.static(range(3)):  # neighbours along z follow each other
                    there = keys[at] == key + k
                    out[27 * other + 3 * row + k] = qd.select(there, at, last + 1)
                    at = qd.min(at + int(there), last)


class Bricks:
    """Distinct bricks, sorted by a key that packs their coordinates."""

    def __init__(self, keys: Tensor) -> None:
        keys = keys.reshape(-1).unique_consecutive()
        self.keys = keys if bool((keys[1:] > keys[:-1]).all()) else keys.unique()

    @classmethod
    def at(cls, coords: Tensor) -> "Bricks":
        return cls(_keys(coords))

    @classmethod
    def near(cls, points: Tensor) -> "Bricks":
        """Return the bricks that lie within half a brick of (N, 3) points, given in voxels."""
        after = cls.at((points.detach() / BRICK).add_(0.5).floor_().long())
        return after.with_those_before()

    @classmethod
    def covering(cls, low: Tensor, high: Tensor) -> "Bricks":
        """Return the bricks that (N, 3) boxes overlap, given in voxels."""
        first, last = ((corner.detach() / BRICK).floor().long() for corner in (low, high))
        found, spans = cls.at(first), last - first
        # Of the boxes that start in one brick, few differ in their spans.
        widest = int(spans.max()) + 1 if len(first) else 1
        offsets = lattice((widest,) * 3, low.device)
        shape = (spans[:, 0] * widest + spans[:, 1]) * widest + spans[:, 2]
        boxes = (found.find(first) * len(offsets) + shape).unique()
        steps = _keys(offsets.minimum(offsets[:, None]) - REACH)
        return cls(found.keys[boxes // len(offsets), None] + steps[boxes % len(offsets)])

    def with_those_before(self) -> "Bricks":
        """Add the seven bricks that meet each one's low corner."""
        return Bricks(self.keys - self.keys.new_tensor(_CORNERS)[:, None])

    def __len__(self) -> int:
        return len(self.keys)

    @functools.cached_property
    def coords(self) -> Tensor:
        """(n, 3) int64."""
        shifts = torch.tensor([2 * KEY_BITS, KEY_BITS, 0], device=self.keys.device)
        keys: Tensor = self.keys[:, None]
        return (keys >> shifts & 2 * REACH - 1) - REACH

    def find(self, coords: Tensor) -> Tensor:
        """Return the slots of (..., 3) brick coordinates, and `len(self)` where there is none."""
        keys = _keys(coords)
        slot = torch.searchsorted(self.keys, keys.contiguous())
        padded = torch.cat([self.keys, self.keys.new_full((1,), -1)])
        return torch.where(padded[slot] == keys, slot, len(self))

    def around(self, others: "Bricks") -> Tensor:
        """Return the (len(others), 3, 3, 3) int32 slots of the bricks around the `others`."""
        found = torch.zeros((len(others), 3, 3, 3), dtype=torch.int32, device=self.keys.device)
        if len(self) and len(others):
            _around(self.keys, others.keys, -(-len(others) // _RUN), found.view(-1))
        return found

    @functools.cached_property
    def neighbours(self) -> Tensor:
        return self.around(self)

    def centres(self) -> Tensor:
        """Return the voxels' centres along each axis, as (n, 3, 8) float32."""
        return self.coords[:, :, None] * BRICK + torch.arange(BRICK, device=self.keys.device) + 0.5


def with_constants(values: Tensor, *constants: float) -> Tensor:
    """Append one brick for each constant, for the slots of absent bricks to point at."""
    return torch.cat([values, *(values.new_full((1, *values.shape[1:]), c) for c in constants)])
