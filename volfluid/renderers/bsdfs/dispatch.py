"""The calls that choose among the kinds of BSDF. A new kind needs a line in `SOLID_BSDFS`."""

import pkgutil

from volfluid.core.runtime import Static, Vec, func, qd, vec
from volfluid.renderers.bsdfs import diffuse
from volfluid.renderers.bsdfs.bsdf import BSDF, BSDFKind, Lobes
from volfluid.renderers.features import Features
from volfluid.scene.registries import SOLID_BSDFS

# By the value of a solid's `material`.
KINDS: dict[str, BSDFKind] = {
    material: pkgutil.resolve_name(name) for material, name in SOLID_BSDFS.items()
}


def kind_index(material: str) -> int:
    return list(KINDS).index(material)


DIFFUSE = kind_index("diffuse")
DIELECTRIC = kind_index("glass")
HOLDOUT = kind_index("holdout")


def feature_of(kind: BSDFKind) -> Features:
    """Return the flag that a solid of this kind needs. It follows from the kind's lobes."""
    if not kind.has_reflection:
        return Features.NONE
    if kind.has_transmission:
        return Features.GLASS
    if kind.has_diffuse:
        return Features.COAT
    return Features.METAL


def specular_kinds(features: Features) -> list[tuple[int, BSDFKind]]:
    """Return the index and the kind of each specular BSDF that is compiled for these `features`.

    The dielectric always is, since the liquid has it.
    """
    return [
        (index, kind)
        for index, kind in enumerate(KINDS.values())
        if kind.has_reflection and (index == DIELECTRIC or feature_of(kind) in features)
    ]


@func
def lobes_of_kind(features: Static, kind_index: int) -> tuple[int, int, int]:
    """Return whether a kind has a reflection, a transmission and a diffuse base.

    A kind that the `features` leave out is diffuse.
    """
    has_reflection = 0
    has_transmission = 0
    has_diffuse = 1
    for index, kind in qd.static(specular_kinds(features)):
        if kind_index == index:
            has_reflection = 1
            has_transmission = int(kind.has_transmission)
            has_diffuse = int(kind.has_diffuse)
    return has_reflection, has_transmission, has_diffuse


@func
def sample_bsdf(features: Static, bsdf: BSDF, direction: Vec, u: float, v: float) -> Lobes:
    """Return the specular lobes for a ray along `direction`.

    The two uniform numbers choose a microfacet of a rough surface.
    """
    lobes = diffuse.KIND.sample(features, bsdf, direction, u, v)
    for index, kind in qd.static(specular_kinds(features)):
        if bsdf.kind == index:
            lobes = kind.sample(features, bsdf, direction, u, v)
    return lobes


@func
def evaluate_bsdf(
    features: Static, bsdf: BSDF, direction: Vec, toward_light: Vec, angular_radius: float
) -> Vec:
    """Return the radiance that a rough surface reflects back along a ray, per unit of irradiance.

    It leaves out the diffuse base. The light's `angular_radius` widens its highlight.
    """
    value = vec(0.0)
    for index, kind in qd.static(specular_kinds(features)):
        if bsdf.kind == index:
            value = kind.evaluate(bsdf, direction, toward_light, angular_radius)
    return value
