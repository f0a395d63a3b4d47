"""Rough surfaces: the GGX distribution of microfacets (Walter and others, 2007).

A ray that a facet would send to the wrong side of the surface is mirrored back. That stands for
its further bounces between facets, so a rough surface loses no light.
"""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

import math

from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs.bsdf import BSDF
from volfluid.renderers.samplers.directions import direction_about


@func
def _stretch(direction: Vec, normal: Vec, alpha: float) -> Vec:
    """Scale the part of `direction` that lies in the surface by α, and normalise it."""
    return (alpha * direction + (1.0 - alpha) * direction.dot(normal) * normal).normalized(1e-20)


@func
def sample_facet(features: Static, bsdf: BSDF, direction: Vec, u: float, v: float) -> Vec:
    """Map two uniform numbers to the normal of a facet that a ray along `direction` can see.

    It samples a spherical cap, as Dupuy and Benyoub (2023) do. A smooth surface has one facet.
    """
    facet = bsdf.normal
    if qd.static(features.has_roughness):
        if bsdf.alpha > 0.0:
            viewer = _stretch(-direction, bsdf.normal, bsdf.alpha)
            cos_viewer = qd.max(viewer.dot(bsdf.normal), 0.0)
            on_cap = direction_about(bsdf.normal, (1.0 - u) * (1.0 + cos_viewer) - cos_viewer, v)
            facet = _stretch(on_cap + viewer, bsdf.normal, bsdf.alpha)
    return facet


@func
def fold_to_side(features: Static, direction: Vec, normal: Vec) -> Vec:
    """Return `direction`, mirrored in the surface if it is not on the side of `normal`."""
    folded = direction
    if qd.static(features.has_roughness):
        folded -= 2.0 * qd.min(direction.dot(normal), 0.0) * normal
    return folded


@func
def _half_vector(direction: Vec, toward_light: Vec) -> Vec:
    """Return the normal of the facet that mirrors a ray along `direction` toward the light."""
    return (toward_light - direction).normalized(1e-20)


@func
def _scaled_ggx(cos_facet: float, alpha: float) -> float:
    """Return π times GGX's density of facets, at the cosine between a facet and the surface."""
    density = alpha**2 / (1.0 + (alpha**2 - 1.0) * cos_facet**2) ** 2
    return float(qd.select(cos_facet > 0.0, density, 0.0))


@func
def rough_reflection(
    bsdf: BSDF, direction: Vec, toward_light: Vec, angular_radius: float, reflectance: Static
) -> Vec:
    """Return the reflection lobe times the cosine at a light.

    It is the density per steradian with which sampled facets send a ray that way, each weighted by
    its `reflectance`: a `@func` of (bsdf, direction, facet). The light's `angular_radius` widens
    the lobe, which stands for an integral over the light.
    """
    alpha = qd.min(qd.sqrt(bsdf.alpha**2 + 0.25 * angular_radius**2), 1.0)
    cos_light = toward_light.dot(bsdf.normal)
    cos_viewer = qd.max(-direction.dot(bsdf.normal), 0.0)

    # A ray gets there directly, or by `fold_to_side` from below the surface, off another facet.
    below = toward_light - 2.0 * cos_light * bsdf.normal
    total = vec(0.0)
    for is_folded in qd.static((False, True)):
        facet = _half_vector(direction, qd.select(is_folded, below, toward_light))
        total += reflectance(bsdf, direction, facet) * _scaled_ggx(facet.dot(bsdf.normal), alpha)

    # 4π cos θ / G₁, with Smith's masking function G₁.
    masking = 2 * math.pi * (cos_viewer + qd.sqrt(alpha**2 + (1 - alpha**2) * cos_viewer**2))
    return qd.select(cos_light > 0.0, total / masking, 0.0)
