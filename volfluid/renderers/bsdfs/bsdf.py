"""What every kind of BSDF is given, and what it returns.

A BSDF has up to three lobes: a reflection, a transmission, and a Lambertian base. The first two
are specular, off a smooth surface or off one microfacet of a rough one. Sampling returns both at
once, since the Whitted integrator follows both. Light that a surface with a base does not reflect
reaches that base, whose albedo is a texture.

A `direction` is always that of the arriving ray, and so points toward the surface.
"""

from collections.abc import Callable
from typing import NamedTuple

from volfluid.core.runtime import Vec, func, struct
from volfluid.renderers.shapes.hit import RAY_OFFSET, Hit, Ray


@struct
class BSDF:
    """A material at one hit, as seen from the side that the ray comes from."""

    kind: int  # its place in `dispatch.KINDS`
    has_reflection: int
    has_transmission: int
    has_diffuse: int
    normal: Vec  # the shading normal, on the ray's side
    color: Vec  # linear RGB; each kind says what it means
    alpha: float  # GGX's α, the square of a solid's `roughness`; 0 for a smooth surface
    eta: float  # the index of refraction on the ray's side, over that behind the surface
    medium_behind: int


@struct
class Lobes:
    """A sample of a BSDF's specular lobes."""

    reflectance: float  # the share that is reflected; 1 for a metal and under total reflection
    reflected: Vec  # a unit direction
    reflected_tint: Vec  # a further factor on the reflected light
    transmitted: Vec
    transmitted_tint: Vec


class BSDFKind(NamedTuple):
    """One kind of BSDF. Each kind's module defines one, as `KIND`.

    Attributes:
        sample: a `@func` of (features, bsdf, direction, u, v) that returns `Lobes`. The two
            uniform numbers choose a microfacet.
        evaluate: a `@func` of (bsdf, direction, toward_light, angular_radius) that returns the
            reflection lobe times the cosine at the light. Only rough surfaces are evaluated.
    """

    sample: "Callable[..., Lobes]"  # in quotes, since a fingerprint cannot describe these types
    evaluate: "Callable[..., Vec]"
    has_reflection: bool = False
    has_transmission: bool = False
    has_diffuse: bool = False

    @property
    def casts_caustics(self) -> bool:
        """Whether photons go on from it. They end on any diffuse base, even under a coat."""
        return self.has_reflection and not self.has_diffuse


@func
def reflected_ray(ray: Ray, hit: Hit, bsdf: BSDF, lobes: Lobes) -> Ray:
    return Ray(hit.point + RAY_OFFSET * bsdf.normal, lobes.reflected, ray.medium)


@func
def transmitted_ray(hit: Hit, bsdf: BSDF, lobes: Lobes) -> Ray:
    origin = hit.point - (RAY_OFFSET + hit.gap) * bsdf.normal
    return Ray(origin, lobes.transmitted, bsdf.medium_behind)


@func
def reflected_weight(lobes: Lobes) -> Vec:
    """Return the factor on the radiance that comes back along the reflected ray."""
    return lobes.reflected_tint * lobes.reflectance


@func
def transmitted_weight(bsdf: BSDF, lobes: Lobes) -> Vec:
    """Return the factor on the radiance that comes back along the transmitted ray.

    It includes η², since refraction squeezes the same light into a narrower cone.
    """
    return lobes.transmitted_tint * ((1.0 - lobes.reflectance) * bsdf.eta**2)
