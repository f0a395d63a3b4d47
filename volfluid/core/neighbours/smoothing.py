"""SPH smoothing kernels, as torch functions and as their compiled counterparts.

Each has a support of 2 and takes the distance r in particle spacings. It returns the weight W(r),
which integrates to 1, and the *slope* W'(r) / r, so that the gradient is slope * (x_i - x_j).
Note the division by r: the slope is not the derivative itself.
"""

import enum
import math
from typing import Any

from torch import Tensor

from volfluid.core.runtime import Static, func, qd

SUPPORT = 2.0
NEAREST = 1e-3  # closer pairs count as this far apart, which keeps their slopes finite

# The factors that normalise the kernels, for a support of 2.
_POLY6 = 315 / (64 * math.pi * 2**9)
_SPIKY = 45 / (math.pi * 2**6)  # of its derivative
_NEAR = 105 / (4 * math.pi * 2**7)
_VISCOUS = 45 / (2 * math.pi * 2**6)  # of half its Laplacian


class Smoothing(enum.IntEnum):
    """The smoothing kernels."""

    CUBIC = 0  # the cubic spline
    MULLER = 1  # poly6 for the weight and spiky for the slope (Müller and others, 2003)
    NEAR = 2  # a sharper spike, for the near density of the double-density scheme
    VISCOUS = 3  # no weight; the slope is minus half the Laplacian of Müller's viscosity kernel


def smoothing(kind: Smoothing, r: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weight and the slope at the distances `r`."""
    r = r.clamp_min(NEAREST)
    outer = (2 - r).clamp_min(0)
    if kind == Smoothing.CUBIC:
        inner = (1 - r).clamp_min(0)
        weight = (outer**3 / 4 - inner**3) / math.pi
        slope = (3 * inner**2 - 0.75 * outer**2) / (math.pi * r)
    elif kind == Smoothing.MULLER:
        weight = _POLY6 * (outer * (2 + r)) ** 3
        slope = -_SPIKY * outer**2 / r
    elif kind == Smoothing.NEAR:
        weight = _NEAR * outer**4
        slope = -4 * _NEAR * outer**3 / r
    else:
        weight = r * 0
        slope = -_VISCOUS * outer
    return weight, slope


@func
def compiled_smoothing(kind: Static, distance: Any) -> tuple[Any, Any]:
    """`smoothing` inside a kernel, for one distance or for lanes of them."""
    r = qd.max(distance, NEAREST)
    outer = qd.max(2.0 - r, 0.0)
    square = outer * outer
    weight = 0.0 * r
    slope = -_VISCOUS * outer
    if qd.static(kind == Smoothing.CUBIC):
        inner = qd.max(1.0 - r, 0.0)
        weight = (0.25 * square * outer - inner * inner * inner) * (1 / math.pi)
        slope = (3.0 * inner * inner - 0.75 * square) * (1 / math.pi) / r
    elif qd.static(kind == Smoothing.MULLER):
        base = outer * (2.0 + r)
        weight = _POLY6 * base * base * base
        slope = -_SPIKY * square / r
    elif qd.static(kind == Smoothing.NEAR):
        weight = _NEAR * square * square
        slope = -4 * _NEAR * square * outer / r
    return weight, slope


@func
def compiled_derivatives(kind: Static, distance: float) -> tuple[float, float, float]:
    """Return W'(r) / r, the slope s, and s'(r) / r, for the backward passes."""
    r = qd.max(distance, NEAREST)
    outer = qd.max(2.0 - r, 0.0)
    _, slope = compiled_smoothing(kind, distance)

    weight_slope = slope
    second_derivative = 0.0  # (r s)', which is W'' where the slope is the weight's own
    if qd.static(kind == Smoothing.CUBIC):
        second_derivative = (1.5 * outer - 6.0 * qd.max(1.0 - r, 0.0)) * (1 / math.pi)
    elif qd.static(kind == Smoothing.MULLER):
        weight_slope = -6 * _POLY6 * (outer * (2.0 + r)) ** 2
        second_derivative = 2 * _SPIKY * outer
    elif qd.static(kind == Smoothing.NEAR):
        second_derivative = 12 * _NEAR * outer * outer
    else:
        second_derivative = slope + qd.select(outer > 0.0, _VISCOUS * r, 0.0)
    curvature = (second_derivative - slope) / (r * r)

    # Below `NEAREST` the distance is clamped, so nothing changes with it.
    is_clamped = distance <= NEAREST
    return qd.select(is_clamped, 0.0, weight_slope), slope, qd.select(is_clamped, 0.0, curvature)
