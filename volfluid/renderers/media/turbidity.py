"""A scattering liquid's bulk optics: how much light it sends back, and how far light spreads in it.

All values are per colour channel, and lengths are in particle spacings.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from volfluid.scene.materials import Material
from volfluid.solids.shapes import Array

# A liquid is dense if its light forgets its direction within about a spacing, or scatters twice
# within one. A grid can then not resolve where the light first scatters, and need not.
_DENSE_TRANSPORT, _DENSE_SCATTERING = 0.75, 2.0
# A liquid in which light goes less far is thinned until it does. It looks the same, and its flights
# stay longer than the error of a hit.
LEAST_REACH = 0.08
_STREAMS, _THINNEST, _DOUBLINGS = 10, 2.0**-16, 36


class Turbidity(NamedTuple):
    """The constants of the diffusion equation, ∇²φ = κ²φ, and of its boundary."""

    is_dense: bool
    absorption: Array
    transport: Array  # absorption, plus scattering times 1 - anisotropy
    trapped: float  # the share of diffuse light from within that the surface reflects
    albedo: Array  # the share of the entering light that a deep body sends out again
    # For a ray that runs at a cosine μ to the normal within, that is times 1 + slope (cosine - μ).
    slope: Array
    cosine: float

    @property
    def leak(self) -> float:
        """The flux out through a surface in the dark, over the fluence there (Marshak)."""
        return (1 - self.trapped) / (2 * (1 + self.trapped))

    @property
    def decay(self) -> Array:
        """κ. It is √(3 σa σtr) where scattering dominates, and σa where absorption does."""
        absorbed = self.absorption / self.transport
        return np.asarray(self.transport * np.sqrt(3 * absorbed / (1 + 2 * absorbed)))

    @property
    def conductance(self) -> Array:
        """The flux into a deep body over the fluence at its surface, which gives its `albedo`."""
        share = (1 - self.albedo) * (1 + self.trapped) / 2
        return np.asarray(self.leak * share / (1 - share))

    def skin_albedo(self, depth: float) -> Array:
        """Return the part of `albedo` that comes back before it has reached a `depth`."""
        inward = self.conductance / np.tanh(self.decay * depth)
        return np.asarray(1 - 2 * inward / ((1 + self.trapped) * (self.leak + inward))).clip(0)


def _reflectances(inner: Array, ior: float) -> Array:
    """Return Fresnel's reflectance for rays from within, at these cosines."""
    outer = np.sqrt((1 - ior**2 * (1 - inner**2)).clip(0))
    s, p = (
        (outer - ior * inner) / (outer + ior * inner),
        (ior * outer - inner) / (ior * outer + inner),
    )
    return np.asarray((s * s + p * p) / 2)


def _half_space(albedo: Array, g: float, mu: Array, weights: Array) -> Array:
    """Return the (channels, n, n) matrices from the radiance into a deep body to that out of it.

    They come from doubling a thin layer (van de Hulst, 1963), averaged over the azimuth.
    """
    sines = np.outer(*[np.sqrt(1 - mu**2)] * 2)[..., None] * np.cos(
        (np.arange(64) + 0.5) * math.pi / 64
    )
    forward, backward = (
        (
            (1 - g * g) / (1 + g * g - 2 * g * (sign * np.outer(mu, mu)[..., None] + sines)) ** 1.5
        ).mean(2)
        * (weights / 2)
        for sign in (1, -1)
    )
    forward += np.diag(1 - (forward + backward).sum(1))  # what the few streams miss of its peak
    one, step = np.eye(len(mu)), _THINNEST / mu[:, None]
    reflected = step * albedo[:, None, None] * backward
    passed = one + step * (albedo[:, None, None] * forward - one)
    for _ in range(_DOUBLINGS):
        echoes = passed @ np.linalg.inv(one - reflected @ reflected)
        reflected, passed = reflected + echoes @ reflected @ passed, echoes @ passed
    return np.asarray(reflected)


def deep_body(single: Array, g: float, ior: float) -> tuple[float, Array, Array, float]:
    """Return the last four fields of a `Turbidity`, for any number of single-scattering albedos."""
    nodes, parts = np.polynomial.legendre.leggauss(_STREAMS)
    edges = 0.0, max(math.sqrt(1 - ior**-2), 0.3), 1.0  # apart at the critical angle
    mu = np.concatenate([a + (b - a) * (nodes + 1) / 2 for a, b in itertools.pairwise(edges)])
    weights = np.outer(np.diff(edges), parts / 2).ravel()
    mirrored = _reflectances(mu, ior)
    deep = _half_space(single, g, mu, weights)
    radiance = np.linalg.solve(np.eye(len(mu)) - deep * mirrored, deep) @ (1 - mirrored)
    leaving = 2 * weights * mu * (1 - mirrored)  # each stream's share of diffuse light from within
    albedo, cosine = np.average(radiance, 1, leaving), float(np.average(mu, 0, leaving))
    slope = radiance @ (leaving * (cosine - mu)) / (leaving @ (cosine - mu) ** 2) / (albedo + 1e-12)
    trapped = 1 - float(leaving.sum())
    return trapped, albedo, slope, cosine


@functools.lru_cache(maxsize=8)
def turbidity_of(material: Material, spacing: float) -> Turbidity:
    """Return the bulk optics of a resolved `material`."""
    scattering, ior = np.array(material.scattering) * spacing, material.ior or 1.0
    absorption = np.array(material.absorption) * spacing
    transport = np.maximum(absorption + scattering * (1 - material.anisotropy), 1e-6)
    absorption = np.maximum(absorption, 1e-6 * transport)
    is_dense = transport.min() > _DENSE_TRANSPORT
    is_dense |= scattering.min() > _DENSE_SCATTERING

    bulk = deep_body(scattering / (scattering + absorption), material.anisotropy, ior)
    return Turbidity(bool(is_dense), absorption, transport, *bulk)
