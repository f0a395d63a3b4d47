"""The whitewater particles, and the random numbers that each one keeps for life."""

import enum
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.rows import take_rows

# The kinds, in the order of how much liquid surrounds them.
SPRAY = 0
FOAM = 1
BUBBLE = 2


class RandomDraw(enum.IntEnum):
    """What a random number is for. It is a hash of this and an id, so no generator is saved."""

    RISE_SPEED = 0
    LIFETIME = 1
    SPAWN_COUNT = 2
    FIRST_OFFSET = 3  # and the next two, for x, y and z
    SECOND_OFFSET = 6  # likewise
    RADIUS = 9
    PARENT = 10


class WhitewaterState(NamedTuple):
    """N particles, in the tank's frame."""

    positions: Tensor  # (N, 3)
    velocities: Tensor  # (N, 3)
    life: Tensor  # (N,) the share of its lifetime that is left
    ids: Tensor  # (N,) int64: the frame that spawned it times 2³², plus its number in that frame
    kinds: Tensor  # (N,) int32

    @classmethod
    def empty(cls, device: torch.device) -> "WhitewaterState":
        vectors = torch.empty((0, 3), dtype=torch.float32, device=device)
        ids = torch.empty(0, dtype=torch.int64, device=device)
        return cls(vectors, vectors, vectors[:, 0], ids, ids.int())

    def selected(self, mask: Tensor) -> "WhitewaterState":
        rows = mask.nonzero()[:, 0]
        return WhitewaterState._make(take_rows(column, rows) for column in self)

    def joined(self, other: "WhitewaterState") -> "WhitewaterState":
        return WhitewaterState._make(torch.cat(pair) for pair in zip(self, other, strict=True))
