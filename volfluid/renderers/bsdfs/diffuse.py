"""The Lambertian BSDF, which is also the base of every kind that has one."""

import math

from volfluid.core.runtime import Static, Vec, func, vec
from volfluid.renderers.bsdfs.bsdf import BSDF, BSDFKind, Lobes
from volfluid.renderers.samplers.directions import sample_cosine_hemisphere
from volfluid.renderers.shapes.hit import RAY_OFFSET, Hit, Ray


@func
def sample_diffuse(ray: Ray, hit: Hit, u: float, v: float) -> Ray:
    """Map two uniform numbers to a ray that leaves the base. Its weight is the albedo."""
    origin = hit.point + RAY_OFFSET * hit.normal
    return Ray(origin, sample_cosine_hemisphere(hit.normal, u, v), ray.medium)


@func
def evaluate_diffuse(albedo: Vec, normal: Vec, toward_light: Vec) -> Vec:
    """Return the BSDF times the cosine at the light. It is negative for a light behind."""
    return albedo * (toward_light.dot(normal) / math.pi)


@func
def _sample(features: Static, bsdf: BSDF, direction: Vec, u: float, v: float) -> Lobes:
    """Reflect nothing specularly, so that all light reaches the base."""
    return Lobes(0.0, direction, vec(0.0), direction, vec(0.0))


@func
def _evaluate(bsdf: BSDF, direction: Vec, toward_light: Vec, angular_radius: float) -> Vec:
    return vec(0.0)


KIND = BSDFKind(_sample, _evaluate, has_diffuse=True)
