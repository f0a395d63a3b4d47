"""The ranges of particles' attributes, for colouring them alike in every frame of a run."""

import torch
from torch import Tensor

from volfluid.core.particles import Particles

Ranges = dict[str, list[float]]  # the low and the high end, by the attribute's name

_OUTLIERS = 0.002  # the share at each end that is left out
_SAMPLE_SIZE = 20_000


def magnitudes(rows: Tensor) -> Tensor:
    """Return (N,) float32: a scalar attribute as it is, and a vector's length. NaN becomes 0."""
    values = rows.detach().float().reshape(len(rows), -1)
    is_scalar = values.shape[1] == 1
    scalars = values[:, 0] if is_scalar else values.norm(dim=1)
    return scalars.nan_to_num(0, 0, 0)


def range_of(rows: Tensor) -> list[float]:
    """Return the range of an attribute. Only that of floats leaves outliers out."""
    if not rows.is_floating_point():
        return torch.stack(magnitudes(rows).aminmax()).tolist()
    stride = 1 + len(rows) // _SAMPLE_SIZE
    ordered = magnitudes(rows[::stride]).sort().values
    outliers = int(_OUTLIERS * len(ordered))
    return ordered[[outliers, -1 - outliers]].tolist()


def widen_ranges(ranges: Ranges, particles: Particles) -> None:
    """Change `ranges` in place, to span one more frame."""
    for name, rows in ({"id": particles.ids} | particles.attributes).items():
        if rows.numel():
            low, high = range_of(rows)
            old_low, old_high = ranges.get(name, (low, high))
            ranges[name] = [min(low, old_low), max(high, old_high)]
