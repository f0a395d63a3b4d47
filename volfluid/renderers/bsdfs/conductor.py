"""A metal, which only reflects. `BSDF.color` is its reflectance at normal incidence."""

from volfluid.core.runtime import Static, Vec, func, vec
from volfluid.renderers.bsdfs.bsdf import BSDF, BSDFKind, Lobes
from volfluid.renderers.bsdfs.fresnel import fresnel_schlick, reflect
from volfluid.renderers.bsdfs.microfacet import (
    fold_to_side,
    half_vector,
    reflection_pdf,
    sample_facet,
)


@func
def _sample(features: Static, bsdf: BSDF, direction: Vec, u: float, v: float) -> Lobes:
    facet = sample_facet(features, bsdf, direction, u, v)
    return Lobes(
        reflectance=1.0,
        reflected=fold_to_side(features, reflect(direction, facet), bsdf.normal),
        reflected_tint=fresnel_schlick(bsdf.color, -direction.dot(facet)),
        transmitted=direction,
        transmitted_tint=vec(0.0),
    )


@func
def _evaluate(bsdf: BSDF, direction: Vec, toward_light: Vec, angular_radius: float) -> Vec:
    facet = half_vector(direction, toward_light)
    reflectance = fresnel_schlick(bsdf.color, toward_light.dot(facet))
    return reflectance * reflection_pdf(bsdf, direction, toward_light, angular_radius)


KIND = BSDFKind(_sample, _evaluate, has_reflection=True)
