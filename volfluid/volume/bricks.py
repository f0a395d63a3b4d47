"""A sparse set of 8³ bricks, and the filters that work across them.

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
_CHUNK, _RUN = 512, 64
REACH = 1 << (KEY_BITS - 1)  # brick coordinates lie within ±REACH


def _keys(coords: Tensor) -> Tensor:
    x, y, z = (coords + REACH).unbind(-1)
    return x << 2 * KEY_BITS | y << KEY_BITS | z


def _steps(offsets: Tensor) -> Tensor:
    return _keys(offsets) - _keys(offsets.new_zeros(3))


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
    def covering(cls, low: Tensor, high: Tensor) -> "Bricks":
        """Return the bricks that (N, 3) boxes overlap, given in voxels."""
        first, last = ((corner.detach() / BRICK).floor().long() for corner in (low, high))
        widest = int((last - first).max()) + 1 if len(first) else 1
        shape = ((last - first) * torch.tensor([widest**2, widest, 1], device=low.device)).sum(1)
        corners, offsets = _keys(first), lattice((widest,) * 3, low.device)
        found = [corners[:0]]
        for code in shape.unique().tolist():  # boxes that span alike differ only by their corner
            steps = _steps(offsets[(offsets <= offsets[code]).all(1)])
            found.append((corners[shape == code].unique()[:, None] + steps).view(-1))
        return cls(torch.cat(found))

    def with_those_before(self) -> "Bricks":
        """Add the seven bricks that meet each one's low corner."""
        keys = self.keys
        for axis in range(3):
            keys = torch.cat([keys, keys - (1 << axis * KEY_BITS)]).unique()
        return Bricks(keys)

    def __len__(self) -> int:
        return len(self.keys)

    @functools.cached_property
    def coords(self) -> Tensor:
        """(n, 3) int64."""
        shifts = torch.tensor([2 * KEY_BITS, KEY_BITS, 0], device=self.keys.device)
        keys: Tensor = self.keys[:, None]
        return (keys >> shifts & 2 * REACH - 1) - REACH

    def _find(self, keys: Tensor) -> Tensor:
        slot = torch.searchsorted(self.keys, keys.contiguous())
        padded = torch.cat([self.keys, self.keys.new_full((1,), -1)])
        return torch.where(padded[slot] == keys, slot, len(self))

    def find(self, coords: Tensor) -> Tensor:
        """Return the slots of (..., 3) brick coordinates, and `len(self)` where there is none."""
        return self._find(_keys(coords))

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


def filter_axes(values: Tensor, matrix: Tensor) -> Tensor:
    """Apply an (outputs, inputs) matrix along each of the three axes of every brick."""
    count, (outputs, inputs) = len(values), matrix.shape
    matrix = matrix.to(values)
    along_x = matrix @ values.reshape(count, inputs, inputs**2)
    plane = torch.kron(matrix, matrix).T  # one large product is faster than two with a transpose
    return (along_x.view(-1, inputs**2) @ plane).view(count, outputs, outputs, outputs)


def blur(bricks: Bricks, values: Tensor, sigma: float) -> Tensor:
    """Blur by a Gaussian of `sigma` voxels, cut off at one brick. Absent bricks count as 0."""
    if sigma < 0.1:
        return values
    offset = torch.arange(-BRICK, 2 * BRICK)[:, None] - torch.arange(BRICK).double()
    matrix = (-0.5 * (offset / sigma) ** 2).exp() * (offset.abs() <= BRICK)
    matrix = (matrix / matrix.sum(0)).to(values)
    around = bricks.neighbours
    for line in (around[:, :, 1, 1], around[:, 1, :, 1], around[:, 1, 1, :]):
        whole = with_constants(values, 0.0)
        # A few bricks at a time stay in the cache.
        rows = (whole.index_select(0, part.reshape(-1)) for part in line.split(_CHUNK))
        # The blurred axis comes out last, so three turns bring the axes back in order.
        values = torch.cat(
            [
                torch.bmm(
                    part.view(-1, 3 * BRICK, BRICK**2).mT, matrix.expand(len(part) // 3, -1, -1)
                )
                for part in rows
            ]
        ).view_as(values)
    return values
