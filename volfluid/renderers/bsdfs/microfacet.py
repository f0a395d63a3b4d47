"""Rough surfaces: the GGX distribution of microfacets (Walter and others, 2007).

A ray that a facet would send to the wrong side of the surface is mirrored back. That stands for
its further bounces between facets, so a rough surface loses no light.
"""

import math

from volfluid.core.runtime import Vec, func, qd
from volfluid.renderers.samplers.sampling import about


@func
def _stretched(direction: Vec, normal: Vec, alpha: float) -> Vec:
    return (alpha * direction + (1.0 - alpha) * direction.dot(normal) * normal).normalized(1e-20)


@func
def visible_normal(normal: Vec, back: Vec, alpha: float, u: float, v: float) -> Vec:
    """Map two uniform numbers to a facet's normal, as it is seen from the direction `back`.

    It samples a spherical cap, as Dupuy and Benyoub (2023) do.
    """
    seen = _stretched(back, normal, alpha)
    rise = qd.max(seen.dot(normal), 0.0)
    return _stretched(about(normal, (1.0 - u) * (1.0 + rise) - rise, v) + seen, normal, alpha)


@func
def to_side(direction: Vec, normal: Vec) -> Vec:
    """Return `direction`, or its mirror image if that is on the side of `normal`."""
    return direction - 2.0 * qd.min(direction.dot(normal), 0.0) * normal


@func
def reflection_density(normal: Vec, back: Vec, way: Vec, alpha: float) -> float:
    """Return the density per steradian with which a `visible_normal` reflects into `way`."""
    cosine, total = qd.max(back.dot(normal), 0.0), 0.0
    for sign in qd.static((0.0, 2.0)):
        rise = (back + way - sign * way.dot(normal) * normal).normalized(1e-20).dot(normal)
        total += qd.select(rise > 0.0, alpha**2 / (1.0 + (alpha**2 - 1.0) * rise**2) ** 2, 0.0)
    return float(total / (2 * math.pi * (cosine + qd.sqrt(alpha**2 + (1 - alpha**2) * cosine**2))))
