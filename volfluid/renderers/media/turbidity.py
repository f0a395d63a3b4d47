"""A scattering liquid's bulk optics: how much light it sends back, and how far light spreads in it.

The arrays have a value for each colour channel.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from volfluid.scene.settings import MaterialSettings
from volfluid.solids.transforms import Array

# A liquid is dense if its light forgets its direction within about a spacing, or scatters twice
# within one. A grid can then not resolve where the light first scatters, and need not.
_DENSE_TRANSPORT = 0.75
_DENSE_SCATTERING = 2.0
# A liquid in which light goes less far is thinned until it does. It looks the same, and its flights
# stay longer than the error of a hit.
SHORTEST_DECAY_LENGTH = 0.08

# The doubling method. Its last layer has an optical depth of 2^20, which is as good as endless.
_STREAMS = 10  # directions on each side of the critical angle
_AZIMUTHS = 64
_FIRST_DEPTH = 2.0**-16
_DOUBLINGS = 36
_NEGLIGIBLE = 1e-100  # a transmittance whose square is still a float


class HalfSpaceOptics(NamedTuple):
    """How an endlessly deep liquid returns diffuse light. `Turbidity` explains the fields."""

    trapped: float
    albedo: Array
    slope: Array
    deep_slope: Array
    cosine: float


class Turbidity(NamedTuple):
    """The constants of the diffusion equation, ∇²φ = κ²φ, and of its boundary.

    Attributes:
        is_dense: whether light diffuses within about a spacing. If not, the liquid is a haze.
        absorption: σa.
        transport: σtr, the absorption plus the scattering times (1 - anisotropy).
        trapped: the share of diffuse light from within that the surface reflects back.
        albedo: the share of the entering light that a half space sends out again.
        slope, cosine: along a ray that runs at a cosine μ to the normal within the liquid, the
            radiance is the mean times 1 + slope x (cosine - μ).
        deep_slope: takes the place of `slope` for light that comes up from deep within (Milne's
            problem). It is negative: that light leaves most readily straight out, and by
            reciprocity light that enters straight in goes deepest.
    """

    is_dense: bool
    absorption: Array
    transport: Array
    trapped: float
    albedo: Array
    slope: Array
    deep_slope: Array
    cosine: float

    @property
    def leak(self) -> float:
        """The flux out through an unlit surface, over the fluence there (Marshak's condition)."""
        return (1 - self.trapped) / (2 * (1 + self.trapped))

    @property
    def decay(self) -> Array:
        """κ. It is √(3 σa σtr) where scattering dominates, and σa where absorption does."""
        absorbed = self.absorption / self.transport
        return np.asarray(self.transport * np.sqrt(3 * absorbed / (1 + 2 * absorbed)))

    @property
    def conductance(self) -> Array:
        """The flux into a half space over the fluence at its surface, which gives its `albedo`."""
        share = (1 - self.albedo) * (1 + self.trapped) / 2
        return np.asarray(self.leak * share / (1 - share))

    def skin_albedo(self, depth: float) -> Array:
        """Return the part of `albedo` that comes back before it has reached a `depth`."""
        inward = self.conductance / np.tanh(self.decay * depth)
        return np.asarray(1 - 2 * inward / ((1 + self.trapped) * (self.leak + inward))).clip(0)


def _internal_reflectances(cos_inside: Array, ior: float) -> Array:
    """Return Fresnel's reflectance for rays that meet the surface from within."""
    cos_outside = np.sqrt((1 - ior**2 * (1 - cos_inside**2)).clip(0))
    r_s = (cos_outside - ior * cos_inside) / (cos_outside + ior * cos_inside)
    r_p = (ior * cos_outside - cos_inside) / (ior * cos_outside + cos_inside)
    return np.asarray((r_s * r_s + r_p * r_p) / 2)


def _streams(ior: float) -> tuple[Array, Array]:
    """Return the cosines and the weights of two Gauss rules that meet at the critical angle."""
    nodes, weights = np.polynomial.legendre.leggauss(_STREAMS)
    critical_cosine = max(math.sqrt(1 - ior**-2), 0.3)  # an index near 1 would leave no interval
    edges = 0.0, critical_cosine, 1.0
    cosines = [low + (high - low) * (nodes + 1) / 2 for low, high in itertools.pairwise(edges)]
    return np.concatenate(cosines), np.outer(np.diff(edges), weights / 2).ravel()


def _phase_matrices(g: float, cosines: Array, weights: Array) -> tuple[Array, Array]:
    """Return the shares that scatter from stream to stream, forward and backward.

    They are the Henyey-Greenstein function, averaged over the azimuth.
    """
    sines = np.sqrt(1 - cosines**2)
    azimuths = (np.arange(_AZIMUTHS) + 0.5) * math.pi / _AZIMUTHS
    sideways = np.outer(sines, sines)[..., None] * np.cos(azimuths)
    vertical = np.outer(cosines, cosines)[..., None]

    def shares(cos_theta: Array) -> Array:
        phase = (1 - g * g) / (1 + g * g - 2 * g * cos_theta) ** 1.5
        return np.asarray(phase.mean(2) * (weights / 2))

    forward = shares(vertical + sideways)
    backward = shares(-vertical + sideways)
    forward += np.diag(1 - (forward + backward).sum(1))  # what the few streams miss of its peak
    return forward, backward


def _doubled_layer(albedos: Array, g: float, cosines: Array, weights: Array) -> tuple[Array, Array]:
    """Double a thin layer again and again, until it is a half space (van de Hulst, 1963).

    Returns:
        The (channels, n, n) matrices from the radiance into it to that out of it, and the
        (channels, n, 1) radiance that a source far within sends out, up to a factor.
    """
    forward, backward = _phase_matrices(g, cosines, weights)
    identity = np.eye(len(cosines))
    slant_depth = _FIRST_DEPTH / cosines[:, None]
    reflection = slant_depth * albedos[:, None, None] * backward
    transmission = identity + slant_depth * (albedos[:, None, None] * forward - identity)

    from_deep = np.ones((len(albedos), len(cosines), 1))
    for _ in range(_DOUBLINGS):
        with_interreflection = transmission @ np.linalg.inv(identity - reflection @ reflection)
        reflection = reflection + with_interreflection @ reflection @ transmission
        transmission = with_interreflection @ transmission

        passed_on = with_interreflection @ from_deep
        peak = passed_on.max(1, keepdims=True)
        np.divide(passed_on, peak, out=from_deep, where=peak > _NEGLIGIBLE)
    return reflection, from_deep


@functools.lru_cache(maxsize=8)
def half_space_optics(albedos: tuple[float, ...], g: float, ior: float) -> HalfSpaceOptics:
    """Solve for a half space under a flat surface, for any number of single-scattering albedos."""
    cosines, weights = _streams(ior)
    reflected_back = _internal_reflectances(cosines, ior)
    passed = 1 - reflected_back
    reflection, from_deep = _doubled_layer(np.array(albedos), g, cosines, weights)

    # What arrives at the surface from within, after any number of reflections there.
    echoes = np.linalg.inv(np.eye(len(cosines)) - reflection * reflected_back)
    returned = echoes @ reflection @ passed
    risen = (echoes @ from_deep)[..., 0]

    leaving = 2 * weights * cosines * passed
    mean_cosine = float(np.average(cosines, 0, leaving))
    offsets = mean_cosine - cosines

    def fitted_slope(radiance: Array) -> Array:
        """Fit a line to it against the cosine, weighted by what each stream lets out."""
        mean = np.average(radiance, 1, leaving)
        return np.asarray(radiance @ (leaving * offsets) / (leaving @ offsets**2) / (mean + 1e-12))

    return HalfSpaceOptics(
        trapped=1 - float(leaving.sum()),
        albedo=np.average(returned, 1, leaving),
        slope=fitted_slope(returned),
        deep_slope=fitted_slope(risen),
        cosine=mean_cosine,
    )


def turbidity_of(material: MaterialSettings, spacing: float) -> Turbidity:
    """Return the bulk optics of a `material`."""
    scattering = np.array(material.scattering) * spacing
    absorption = np.array(material.absorption) * spacing
    transport = np.maximum(absorption + scattering * (1 - material.anisotropy), 1e-6)
    absorption = np.maximum(absorption, 1e-6 * transport)
    is_dense = transport.min() > _DENSE_TRANSPORT or scattering.min() > _DENSE_SCATTERING

    albedos = tuple(scattering / (scattering + absorption))
    half_space = half_space_optics(albedos, material.anisotropy, material.ior)
    return Turbidity(bool(is_dense), absorption, transport, *half_space)
