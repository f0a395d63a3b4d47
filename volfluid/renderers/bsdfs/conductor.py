"""A metal, which only reflects. `BSDF.color` is its reflectance at normal incidence."""

from volfluid.core.runtime import Static, Vec, func, vec
from volfluid.renderers.bsdfs.bsdf import BSDF, BSDFKind, Lobes
from volfluid.renderers.bsdfs.fresnel import fresnel_schlick, reflect
from volfluid.renderers.bsdfs.microfacet import fold_to_side, rough_reflection, sample_facet


@func
def _reflectance(bsdf: BSDF, direction: Vec, facet: Vec) -> Vec:
    return fresnel_schlick(bsdf.color, -direction.dot(facet))


@func
def _sample(features: Static, bsdf: BSDF, direction: Vec, u: float, v: float) -> Lobes:
    facet = sample_facet(features, bsdf, direction, u, v)
    return Lobes(
        reflectance=1.0,
        reflected=fold_to_side(features, reflect(direction, facet), bsdf.normal),
        reflected_tint=_reflectance(bsdf, direction, facet),
        transmitted=direction,
        transmitted_tint=vec(0.0),
    )


@func
def _evaluate(bsdf: BSDF, direction: Vec, toward_light: Vec, angular_radius: float) -> Vec:
    return rough_reflection(bsdf, direction, toward_light, angular_radius, _reflectance)


KIND = BSDFKind(_sample, _evaluate, has_reflection=True)
