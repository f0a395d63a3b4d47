"""Find particles that share one place."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_CROWDED
from volfluid.core.transfer import constant

Place = Sequence[float]
_COUNTED, _SLOTS, _BY_CHANCE = 1 << 15, 65521, 32
# A solver that clamps its particles to a box leaves a few in a corner, but not this many.
_LEAST_PARKED, _MOST_PLACES = 16, 8


def parked_places(points: NDArray[Any]) -> list[Place]:
    """Return the points at which a simulator has parked the particles that it does not use."""
    x, y, z = points.T.astype(float)
    ordered = np.sort(keys := x + math.pi * y + math.e * z)
    repeated = ordered[_LEAST_PARKED - 1 :]
    if len(repeated := np.unique(repeated[repeated == ordered[: len(repeated)]])) == 0:
        return []
    places, counts = np.unique(points[np.isin(keys, repeated)], axis=0, return_counts=True)
    found: list[Place] = places[counts >= _LEAST_PARKED].tolist()
    return found if len(found) <= _MOST_PLACES else []


def is_at(points: NDArray[Any], places: Sequence[Place]) -> NDArray[np.bool_]:
    there = np.zeros(len(points), bool)
    for place in places:
        there |= (points == place).all(1)
    return there


def describe_parked(points: NDArray[Any], places: Sequence[Place]) -> str:
    where = " and ".join(f"({', '.join(f'{value:g}' for value in place)})" for place in places)
    return f"{is_at(points, places).sum()} particles lie at the one point {where}"


def require_uncrowded(positions: Tensor, spacing: float) -> None:
    """Refuse particles of which thousands share one place, since each would visit all the others.

    It counts a sample of them by a hash of their cells.
    """
    if len(positions) <= MOST_CROWDED:
        return
    stride = 1 + len(positions) // _COUNTED
    primes = constant((73856093, 19349663, 83492791), positions.device, torch.int64)
    slots = ((positions.detach()[::stride] / spacing).floor_().long() * primes).sum(1) % _SLOTS
    most = int(slots.new_zeros(_SLOTS).index_add_(0, slots, torch.ones_like(slots)).max())
    if most > _BY_CHANCE and most * stride > MOST_CROWDED:
        raise InputError(
            f"about {most * stride:,} particles lie within one spacing of each other, and the "
            f"limit is {MOST_CROWDED:,}; remove the duplicates, or lower fluid.spacing"
        )
