"""The surface of the liquid or of glass, which reflects and refracts by Fresnel's equations.

`BSDF.color` is what passes through a pane of it, and so through two such surfaces.
"""

from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs.bsdf import BSDF, BSDFKind, Lobes
from volfluid.renderers.bsdfs.fresnel import fresnel_dielectric
from volfluid.renderers.bsdfs.microfacet import fold_to_side, rough_reflection, sample_facet


@func
def _sample(features: Static, bsdf: BSDF, direction: Vec, u: float, v: float) -> Lobes:
    """Reflect and refract a ray at one facet."""
    facet = sample_facet(features, bsdf, direction, u, v)
    reflectance, reflected, refracted = fresnel_dielectric(direction, facet, bsdf.eta)

    tint = vec(1.0)  # the liquid has its colour from absorption within
    if qd.static(features.has_glass):
        tint = qd.sqrt(bsdf.color)

    return Lobes(
        reflectance=reflectance,
        reflected=fold_to_side(features, reflected, bsdf.normal),
        reflected_tint=vec(1.0),
        transmitted=fold_to_side(features, refracted, -bsdf.normal),
        transmitted_tint=tint,
    )


@func
def _reflectance(bsdf: BSDF, direction: Vec, facet: Vec) -> Vec:
    reflectance, _reflected, _refracted = fresnel_dielectric(direction, facet, bsdf.eta)
    return vec(reflectance)


@func
def _evaluate(bsdf: BSDF, direction: Vec, toward_light: Vec, angular_radius: float) -> Vec:
    return rough_reflection(bsdf, direction, toward_light, angular_radius, _reflectance)


KIND = BSDFKind(_sample, _evaluate, has_reflection=True, has_transmission=True)
