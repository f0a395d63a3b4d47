"""Free flights in a homogeneous medium, and their weights.

A path samples all its flights by the scattering of one colour channel. The three channels are
combined by multiple importance sampling over the whole path, so no channel's weight can grow.
"""

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Vec, func, qd, struct
from volfluid.renderers.media.medium import Medium, transmittance


@struct
class FreeFlight:
    """How far a ray goes before it scatters."""

    distance: float  # FAR if it never does
    medium: Medium  # the mean along the way
    scattering_at_end: Vec


@func
def endless_flight(medium: Medium) -> FreeFlight:
    return FreeFlight(FAR, medium, medium.scattering)


@func
def homogeneous_flight(medium: Medium, channel: Vec, optical_depth: float) -> FreeFlight:
    """Return the flight over which the scattering, weighted by `channel`, adds up to that depth."""
    rate = medium.scattering.dot(channel)
    distance = qd.select(rate > 0.0, optical_depth / qd.max(rate, 1e-20), FAR)
    return FreeFlight(distance, medium, medium.scattering)


@func
def without_forward_scattering(medium: Medium) -> Medium:
    """Return the isotropic medium that diffuses light alike, by the similarity relation."""
    forward = medium.scattering * medium.anisotropy
    return Medium(medium.ior, medium.extinction - forward, medium.scattering - forward, 0.0)


@func
def free_flight_weight(
    medium: Medium, mis_weights: Vec, distance: float, scattering_at_end: Vec
) -> tuple[Vec, Vec]:
    """Return the factor on a path's throughput after a flight, and its new MIS weights.

    The MIS weights add up to 1, and say how likely each channel is to have sampled the path so far.
    For a flight that a surface ends, `scattering_at_end` is 1.
    """
    pdfs = transmittance(medium.scattering, distance) * scattering_at_end
    relative_pdfs = pdfs / qd.max(pdfs.dot(mis_weights), 1e-30)
    absorption = medium.extinction - medium.scattering
    return relative_pdfs * transmittance(absorption, distance), relative_pdfs * mis_weights
