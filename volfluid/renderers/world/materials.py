"""The tables of materials and media, and the BSDF and the medium that a ray finds in them."""

# ruff: noqa: SIM102 - an `if qd.static(...)` must stand alone, or its body is always compiled

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from volfluid.core.maths.inline import load_vec
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import Floats, Static, Vec, func, qd
from volfluid.renderers.bsdfs.bsdf import BSDF
from volfluid.renderers.bsdfs.dispatch import (
    DIELECTRIC,
    DIFFUSE,
    HOLDOUT,
    KINDS,
    kind_index,
    lobes_of_kind,
)
from volfluid.renderers.media.medium import Medium, load_ior, load_medium, media_table, medium_row
from volfluid.renderers.media.mixture import Mixture, is_mixed, mean_medium
from volfluid.renderers.media.turbidity import SHORTEST_DECAY_LENGTH, turbidity_of
from volfluid.renderers.shapes.hit import LIQUID, Hit, Ray
from volfluid.scene.settings import FloorSettings, MaterialSettings, SolidSettings

# The columns of `Materials.surfaces`.
_KIND = 0
_COLOR = 1
_ALPHA = 4
_IOR = 5  # read only for an opaque surface. Liquid and glass have theirs in `Materials.media`
_ROW = 6

_BLACK = 0.0, 0.0, 0.0
_WHITE = 1.0, 1.0, 1.0
_FLOOR_QUARTERS = 4


@dataclass
class Materials:
    """What a `Hit` and a `Ray` refer to by row. `shapes/hit.py` names the rows."""

    surfaces: Floats  # a kind of BSDF, a colour, GGX's α, and an index of refraction
    media: Floats  # a `media_table`. For a mixture, the liquid's row is its mean
    mixture: Mixture


def _surface_row(kind: int, color: Vec, alpha: float = 0.0, ior: float = 1.0) -> list[float]:
    return [kind, *color, alpha, ior]


def is_rough(solid: SolidSettings) -> bool:
    """Tell whether a solid has microfacets. One with no specular lobe ignores its roughness."""
    return solid.roughness > 0 and KINDS[solid.material].has_reflection


def _solid_row(solid: SolidSettings) -> list[float]:
    alpha = solid.roughness**2 if is_rough(solid) else 0.0
    return _surface_row(kind_index(solid.material), solid.color, alpha, solid.ior)


def _liquid_medium_row(liquid: MaterialSettings, spacing: float) -> list[float]:
    """Return the liquid's row, with its coefficients per spacing.

    A liquid in which diffuse light would decay within `SHORTEST_DECAY_LENGTH` is thinned until it
    does not. That keeps its albedo.
    """
    scattering = np.array(liquid.scattering) * spacing
    extinction = np.array(liquid.absorption) * spacing + scattering
    thinning = 1.0
    if liquid.has_surface and liquid.scatters:
        thinning = max(turbidity_of(liquid, spacing).decay.min() * SHORTEST_DECAY_LENGTH, 1.0)
    return medium_row(liquid.ior, extinction / thinning, scattering / thinning, liquid.anisotropy)


def material_tables(
    floor: FloorSettings | None,
    liquid: MaterialSettings,
    mixture: Mixture,
    solids: Sequence[SolidSettings],
    spacing: float,
    device: torch.device,
) -> Materials:
    """Return the tables for a scene in which these `solids` are drawn."""
    tints = floor.colors if floor else (_BLACK,)
    surfaces = [
        _surface_row(DIFFUSE, _BLACK),  # for a miss
        _surface_row(DIELECTRIC, _WHITE),  # the liquid
        _surface_row(DIFFUSE, _BLACK),  # dissolve cubes, whose colours are on their vertices
        *(_surface_row(DIFFUSE, tints[k % len(tints)]) for k in range(_FLOOR_QUARTERS)),
        *(_solid_row(solid) for solid in solids),
    ]
    media = [
        medium_row(1.0),  # air
        _liquid_medium_row(liquid, spacing),
        *(medium_row(solid.ior) for solid in solids),
    ]
    return Materials(upload(np.ravel(surfaces), device), media_table(media, device), mixture)


@func
def medium_of(materials: Materials, index: int) -> Medium:
    return load_medium(materials.media, index)


@func
def ior_of(materials: Materials, medium: int) -> float:
    return load_ior(materials.media, medium)


@func
def is_in_mixture(materials: Materials, ray: Ray) -> int:
    return int(ray.medium == LIQUID and is_mixed(materials.mixture))


@func
def medium_along(materials: Materials, features: Static, ray: Ray, distance: float) -> Medium:
    """Return the medium that a ray is in. For a mixture it is the mean over a `distance`."""
    medium = medium_of(materials, ray.medium)
    if qd.static(features.has_mixture):
        if is_in_mixture(materials, ray):
            medium = mean_medium(materials.mixture, medium, ray, distance)
    return medium


@func
def color_of(materials: Materials, material: int) -> Vec:
    return load_vec(materials.surfaces, material * _ROW + _COLOR)


@func
def _kind_at(materials: Materials, hit: Hit) -> int:
    return int(materials.surfaces[hit.material * _ROW + _KIND])


@func
def is_holdout(materials: Materials, hit: Hit) -> int:
    return int(_kind_at(materials, hit) == HOLDOUT)


@func
def bsdf_at(materials: Materials, features: Static, ray: Ray, hit: Hit) -> BSDF:
    """Return the BSDF where `ray` meets a surface. A miss has a black, diffuse one."""
    row = hit.material * _ROW
    kind = _kind_at(materials, hit)
    has_reflection, has_transmission, has_diffuse = lobes_of_kind(features, kind)

    # An opaque surface has the ray's own medium on both sides, and is only met from outside.
    is_from_inside = ray.medium == hit.inside and hit.inside != hit.outside
    medium_behind = qd.select(is_from_inside, hit.outside, hit.inside)
    ior_behind = ior_of(materials, medium_behind)
    if qd.static(features.has_specular_solids):
        if not has_transmission:
            ior_behind = materials.surfaces[row + _IOR]

    alpha = 0.0
    if qd.static(features.has_roughness):
        alpha = materials.surfaces[row + _ALPHA]

    return BSDF(
        kind=kind,
        has_reflection=has_reflection,
        has_transmission=has_transmission,
        has_diffuse=has_diffuse,
        normal=qd.select(is_from_inside, -hit.normal, hit.normal),
        color=color_of(materials, hit.material),
        alpha=alpha,
        eta=ior_of(materials, ray.medium) / ior_behind,
        medium_behind=medium_behind,
    )
