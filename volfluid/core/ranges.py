"""The ranges of particles' attributes, for colouring them alike in every frame of a run."""

import torch
from torch import Tensor

from volfluid.core.particles import Particles

Ranges = dict[str, list[float]]  # the low and the high end, by the attribute's name
_OUTLIERS = 0.002  # the share at each end that is left out
_SAMPLED = 20_000


def magnitudes(rows: Tensor) -> Tensor:
    """Return (N,) float32: a scalar attribute as it is, and a vector's length."""
    values = rows.detach().float().reshape(len(rows), -1)
    return (values[:, 0] if values.shape[1] == 1 else values.norm(dim=1)).nan_to_num(0, 0, 0)


def range_of(rows: Tensor) -> list[float]:
    """Return the range of an attribute. Only that of floats leaves outliers out."""
    if not rows.is_floating_point():
        return torch.stack(magnitudes(rows).aminmax()).tolist()
    values = magnitudes(rows[:: 1 + len(rows) // _SAMPLED]).sort().values
    skip = int(_OUTLIERS * len(values))
    return values[[skip, -1 - skip]].tolist()


def widen(ranges: Ranges, particles: Particles) -> None:
    """Make `ranges` span one more frame."""
    for name, rows in ({"id": particles.ids} | particles.attributes).items():
        if rows.numel():
            low, high = range_of(rows)
            before = ranges.get(name, (low, high))
            ranges[name] = [min(low, before[0]), max(high, before[1])]
