"""A colour ramp for scalar values."""

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import constant

# sRGB stops whose lightness rises evenly, so that the ramp also reads in grey.
_STOPS = (
    (0.04, 0.05, 0.22),
    (0.13, 0.32, 0.72),
    (0.15, 0.68, 0.75),
    (0.96, 0.8, 0.3),
    (1.0, 1.0, 0.95),
)


def ramp(values: Tensor) -> Tensor:
    """Return the (..., 3) sRGB colours of values from 0 to 1."""
    stops = constant(_STOPS, values.device)
    position = values.float().clamp(0, 1) * (len(stops) - 1)
    below = position.long().clamp_max(len(stops) - 2)
    return torch.lerp(stops[below], stops[below + 1], (position - below)[..., None])
