"""Find particles that share one place: those that a simulator has parked, and duplicates."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_CROWDED
from volfluid.core.pytorch.transfer import constant

Place = Sequence[float]

# A solver that clamps its particles to a box leaves a few in a corner, but not this many.
_MIN_PARKED = 16
_MAX_PARKING_PLACES = 8  # more are a pattern in the data

_SAMPLE_SIZE = 1 << 15
_HASH_PRIMES = 73856093, 19349663, 83492791  # the usual spatial hash (Teschner and others, 2003)
_HASH_SLOTS = 65521  # a prime, and twice the sample
_CHANCE_COLLISIONS = 32  # far more than different cells put in one slot


def parked_places(points: NDArray[Any]) -> list[Place]:
    """Return the points at which a simulator has parked the particles that it does not use."""
    # Sorting one number for each point rules out nearly all files, faster than comparing rows.
    x, y, z = points.T.astype(float)
    keys = x + math.pi * y + math.e * z
    ordered = np.sort(keys)
    run_ends = ordered[_MIN_PARKED - 1 :]
    repeated_keys = np.unique(run_ends[run_ends == ordered[: len(run_ends)]])
    if len(repeated_keys) == 0:
        return []

    candidates = points[np.isin(keys, repeated_keys)]
    places, counts = np.unique(candidates, axis=0, return_counts=True)
    parked: list[Place] = places[counts >= _MIN_PARKED].tolist()
    return parked if len(parked) <= _MAX_PARKING_PLACES else []


def is_at(points: NDArray[Any], places: Sequence[Place]) -> NDArray[np.bool_]:
    """Tell for each of (N, 3) points whether it is exactly at one of the `places`."""
    is_there = np.zeros(len(points), bool)
    for place in places:
        is_there |= (points == place).all(1)
    return is_there


def _describe_place(place: Place) -> str:
    return "(" + ", ".join(f"{value:g}" for value in place) + ")"


def describe_parked(points: NDArray[Any], places: Sequence[Place]) -> str:
    where = " and ".join(map(_describe_place, places))
    return f"{is_at(points, places).sum()} particles lie at the one point {where}"


def require_uncrowded(positions: Tensor, spacing: float) -> None:
    """Refuse particles of which thousands share one place, since each would visit all the others.

    It counts a sample of them by a hash of their cells.
    """
    if len(positions) <= MOST_CROWDED:
        return
    stride = 1 + len(positions) // _SAMPLE_SIZE
    cells = (positions.detach()[::stride] / spacing).floor_().long()
    primes = constant(_HASH_PRIMES, positions.device, torch.int64)
    slots = (cells * primes).sum(1) % _HASH_SLOTS
    counts = slots.new_zeros(_HASH_SLOTS).index_add_(0, slots, torch.ones_like(slots))

    fullest = int(counts.max())
    if fullest > _CHANCE_COLLISIONS and fullest * stride > MOST_CROWDED:
        raise InputError(
            f"about {fullest * stride:,} particles lie within one spacing of each other, and the "
            f"limit is {MOST_CROWDED:,}; remove the duplicates, or lower fluid.spacing"
        )
