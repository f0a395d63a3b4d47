"""SPH smoothing kernels, as torch functions and as their compiled counterparts.

Each has a support of 2 and takes the distance r in particle spacings. It returns the weight W(r),
which integrates to 1, and the slope W'(r) / r, so that the gradient is slope * (x_i - x_j).
"""

import enum
import math
from typing import Any

from torch import Tensor

from volfluid.core.runtime import Static, func, qd

SUPPORT = 2.0
NEAREST = 1e-3  # closer pairs count as this far apart, which keeps their slopes finite


class Smoothing(enum.IntEnum):
    """The smoothing kernels."""

    CUBIC = 0  # the cubic spline
    MULLER = 1  # poly6 for the weight and spiky for the slope (Müller and others, 2003)
    NEAR = 2  # a sharper spike, for the near density of the double-density scheme
    VISCOUS = 3  # no weight; the slope is minus half the Laplacian of Müller's viscosity kernel


def smoothing(kind: Smoothing, r: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weight and the slope at the distances `r`."""
    r = r.clamp_min(NEAREST)
    outer, inner = (2 - r).clamp_min(0), (1 - r).clamp_min(0)
    if kind == Smoothing.CUBIC:
        return (outer**3 / 4 - inner**3) / math.pi, (3 * inner**2 - 0.75 * outer**2) / (math.pi * r)
    if kind == Smoothing.MULLER:
        poly6 = 315 / (64 * math.pi * 2**9) * (outer * (2 + r)) ** 3
        return poly6, -45 / (math.pi * 2**6) * outer**2 / r
    if kind == Smoothing.NEAR:
        scale = 105 / (4 * math.pi * 2**7)
        return scale * outer**4, -4 * scale * outer**3 / r
    return r * 0, -45 / (2 * math.pi * 2**6) * outer


@func
def compiled_smoothing(kind: Static, distance: Any) -> tuple[Any, Any]:
    """`smoothing` inside a kernel, for one distance or for lanes of them."""
    r = qd.max(distance, NEAREST)
    outer = qd.max(2.0 - r, 0.0)
    square, weight, slope = outer * outer, 0.0 * r, -45 / (2 * math.pi * 2**6) * outer
    if qd.static(kind == Smoothing.CUBIC):
        inner = qd.max(1.0 - r, 0.0)
        weight = (0.25 * square * outer - inner * inner * inner) * (1 / math.pi)
        slope = (3.0 * inner * inner - 0.75 * square) * (1 / math.pi) / r
    elif qd.static(kind == Smoothing.MULLER):
        root = outer * (2.0 + r)
        weight = 315 / (64 * math.pi * 2**9) * root * root * root
        slope = -45 / (math.pi * 2**6) * square / r
    elif qd.static(kind == Smoothing.NEAR):
        weight = 105 / (4 * math.pi * 2**7) * square * square
        slope = -105 / (math.pi * 2**7) * square * outer / r
    return weight, slope


@func
def compiled_derivatives(kind: Static, distance: float) -> tuple[float, float, float]:
    """Return the weight's derivative over r, the slope, and the slope's derivative over r."""
    r, slope = qd.max(distance, NEAREST), compiled_smoothing(kind, distance)[1]
    outer, rise = qd.max(2.0 - r, 0.0), slope
    steepening = slope + 45 / (2 * math.pi * 2**6) * r * float(outer > 0.0)  # of r times the slope
    if qd.static(kind == Smoothing.CUBIC):
        steepening = (1.5 * outer - 6.0 * qd.max(1.0 - r, 0.0)) * (1 / math.pi)
    elif qd.static(kind == Smoothing.MULLER):
        rise = -6 * 315 / (64 * math.pi * 2**9) * (outer * (2.0 + r)) ** 2
        steepening = 90 / (math.pi * 2**6) * outer
    elif qd.static(kind == Smoothing.NEAR):
        steepening = 315 / (math.pi * 2**7) * outer * outer
    moves = float(distance > NEAREST)
    return moves * rise, slope, moves * (steepening - slope) / (r * r)
