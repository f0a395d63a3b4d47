"""Accelerations that a caller gives the particles. Lengths are in particle spacings.

Steps take no notice of when the caller changes them. A step gets their mean over its length.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Push(NamedTuple):
    """An acceleration between two times."""

    start: float
    end: float
    ids: Tensor | None  # (M,) rising; None if all particles share one row
    rows: Tensor  # (M, 3)
    most: float  # of their lengths

    def on(self, ids: Tensor) -> Tensor:
        """Return the rows of some particles. One that was born since has none."""
        if self.ids is None:
            return self.rows
        at = torch.searchsorted(self.ids, ids).clamp_max(len(self.ids) - 1)
        return self.rows.index_select(0, at) * (self.ids[at] == ids)[:, None]


def mean_acceleration(pushes: list[Push], ids: Tensor, start: float, end: float) -> Tensor | None:
    """Return what the `pushes` give the particles between two times, or None if nothing."""
    shares = ((min(push.end, end) - max(push.start, start)) / (end - start) for push in pushes)
    parts = [share * push.on(ids) for push, share in zip(pushes, shares, strict=True) if share > 0]
    return sum(parts[1:], parts[0]) if parts else None
