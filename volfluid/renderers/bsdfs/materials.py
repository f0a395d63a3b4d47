"""The tables of materials and media, and what happens to a ray at a surface.

Every method takes its optics from here, so pictures differ by method and never by formula.
"""

from dataclasses import dataclass

import numpy as np
import torch

from volfluid.core.maths.inline import load_vec
from volfluid.core.runtime import Floats, Static, Vec, func, qd, struct, vec
from volfluid.core.transfer import upload
from volfluid.renderers.bsdfs.microfacet import reflection_density, to_side, visible_normal
from volfluid.renderers.features import EXTRAS
from volfluid.renderers.media.medium import Medium
from volfluid.renderers.media.mixture import Mixture, one_material
from volfluid.renderers.media.turbidity import LEAST_REACH, turbidity_of
from volfluid.renderers.samplers.sampling import cosine_direction
from volfluid.renderers.shapes.hit import Hit, Ray, hit_point
from volfluid.scene.look import Floor
from volfluid.scene.materials import Material
from volfluid.scene.physics import Solid, is_shiny, solid_color

RAY_OFFSET = 0.02  # spacings by which a new ray starts off its surface, so as not to hit it again
_DIFFUSE, _DIELECTRIC, _METAL, _PLASTIC, _HOLDOUT = range(5)
_KINDS = {
    "diffuse": _DIFFUSE,
    "glass": _DIELECTRIC,
    "metal": _METAL,
    "plastic": _PLASTIC,
    "holdout": _HOLDOUT,  # which is black and diffuse, unless it shows a plate
}
_KIND, _COLOR, _ALPHA, _INDEX, _SURFACE_ROW = 0, 1, 4, 5, 6
_IOR, _EXTINCTION, _SCATTERING, _ANISOTROPY, _MEDIUM_ROW = 0, 1, 4, 7, 8
# Rows of `Materials.surfaces`. The floor has four, one for each tint. Then come the visible solids.
NO_MATERIAL, LIQUID_MATERIAL, DEBRIS_MATERIAL, FLOOR_MATERIAL, SOLID_MATERIAL = 0, 1, 2, 3, 7


@dataclass
class Materials:
    """What a `Hit` and a `Ray` refer to by row."""

    surfaces: Floats  # a kind, a colour, GGX's α, and an index of refraction
    media: Floats  # the fields of a `Medium`. For a mixture, the liquid's are its mean
    mixture: Mixture


@struct
class Branches:
    """The two ways onward from a surface that reflects like a mirror, or like many small ones."""

    reflectance: float  # 1 under total internal reflection
    eta: float  # the index of refraction before the surface, over that behind it
    reflected: Ray
    refracted: Ray  # under plastic's coat, that light is diffuse instead
    sheen: Vec  # multiplies what is reflected: a metal's Fresnel reflectance
    tint: Vec  # and this what is refracted


def make_materials(
    floor: Floor | str, liquid: Material, solids: list[Solid], spacing: float, device: torch.device
) -> Materials:
    """Return the tables of a resolved scene, of which these `solids` are drawn."""
    black = 0.0, 0.0, 0.0
    tints = (floor if isinstance(floor, Floor) else Floor()).colors
    colors = [black, (1.0, 1.0, 1.0), black, *(tints[quarter % len(tints)] for quarter in range(4))]
    surfaces = [(int(row == LIQUID_MATERIAL), *color, 0.0, 1.0) for row, color in enumerate(colors)]
    surfaces += [
        (_KINDS[s.material], *solid_color(s), s.roughness**2 * is_shiny(s), s.ior) for s in solids
    ]
    scattering = np.array(liquid.scattering) * spacing
    extinction = np.array(liquid.absorption) * spacing + scattering
    if liquid.has_surface and liquid.scatters:
        thinning = max(turbidity_of(liquid, spacing).decay.min() * LEAST_REACH, 1.0)
        scattering, extinction = scattering / thinning, extinction / thinning
    media = [(1.0, *black, *black, 0.0), (liquid.ior, *extinction, *scattering, liquid.anisotropy)]
    media += [(solid.ior, *black, *black, 0.0) for solid in solids]
    tables = upload(np.ravel(surfaces), device), upload(np.array(media).ravel(), device)
    return Materials(*tables, one_material(device))


@func
def medium_of(materials: Materials, index: int) -> Medium:
    row = index * _MEDIUM_ROW
    return Medium(
        materials.media[row + _IOR],
        load_vec(materials.media, row + _EXTINCTION),
        load_vec(materials.media, row + _SCATTERING),
        materials.media[row + _ANISOTROPY],
    )


@func
def ior_of(materials: Materials, medium: int) -> float:
    return float(materials.media[medium * _MEDIUM_ROW + _IOR])


@func
def color_of(materials: Materials, material: int) -> Vec:
    return load_vec(materials.surfaces, material * _SURFACE_ROW + _COLOR)


@func
def is_dielectric(materials: Materials, hit: Hit) -> int:
    """Tell whether a hit is on liquid or glass."""
    return int(materials.surfaces[hit.material * _SURFACE_ROW + _KIND] == _DIELECTRIC)


@func
def is_specular(materials: Materials, shapes: Static, hit: Hit) -> int:
    """Tell whether all light goes on from `hit` by `branches`."""
    found = is_dielectric(materials, hit)
    if qd.static(shapes >= EXTRAS):
        found |= int(materials.surfaces[hit.material * _SURFACE_ROW + _KIND] == _METAL)
    return found


@func
def is_coated(materials: Materials, hit: Hit) -> int:
    """Tell whether a hit is on plastic, which reflects by `branches` and is diffuse otherwise."""
    return int(materials.surfaces[hit.material * _SURFACE_ROW + _KIND] == _PLASTIC)


@func
def is_holdout(materials: Materials, hit: Hit) -> int:
    return int(materials.surfaces[hit.material * _SURFACE_ROW + _KIND] == _HOLDOUT)


@func
def roughness_of(materials: Materials, hit: Hit) -> float:
    """Return GGX's α."""
    return float(materials.surfaces[hit.material * _SURFACE_ROW + _ALPHA])


@func
def fresnel_dielectric(direction: Vec, normal: Vec, eta: float) -> tuple[float, Vec, Vec]:
    """Return the Fresnel reflectance, the mirror direction and the direction by Snell's law.

    `normal` faces the arriving ray, and `eta` is the index before the surface over that behind it.
    The reflectance is exact for unpolarised light, (r_s² + r_p²) / 2, and is 1 under total internal
    reflection.
    """
    cos_in = qd.math.clamp(-direction.dot(normal), 1e-3, 1.0)
    along = direction - direction.dot(normal) * normal
    cos_out_squared = 1.0 - eta * eta * (1.0 - cos_in * cos_in)
    reflectance, refracted = 1.0, direction
    if cos_out_squared > 0.0:
        cos_out = qd.sqrt(cos_out_squared)
        s = (eta * cos_in - cos_out) / (eta * cos_in + cos_out)
        p = (cos_in - eta * cos_out) / (cos_in + eta * cos_out)
        reflectance = 0.5 * (s * s + p * p)
        refracted = (eta * along - cos_out * normal).normalized()
    return reflectance, (along + cos_in * normal).normalized(), refracted


@func
def _schlick(color: Vec, cosine: float) -> Vec:
    return color + (1.0 - color) * (1.0 - qd.math.clamp(cosine, 0.0, 1.0)) ** 5


@func
def branches(
    materials: Materials, shapes: Static, ray: Ray, hit: Hit, u: float, v: float
) -> Branches:
    """Return the reflected and the refracted ray at a `hit`, each in its own medium.

    Two uniform numbers choose a facet of a rough surface.
    """
    leaves, row = ray.medium == hit.inside, hit.material * _SURFACE_ROW
    if qd.static(shapes >= EXTRAS):
        leaves &= hit.inside != hit.outside
    behind = qd.select(leaves, hit.outside, hit.inside)
    facing, point = qd.select(leaves, -hit.normal, hit.normal), hit_point(ray, hit)
    eta, facet = ior_of(materials, ray.medium) / ior_of(materials, behind), facing
    if qd.static(shapes >= EXTRAS):
        if is_coated(materials, hit):
            eta = ior_of(materials, ray.medium) / materials.surfaces[row + _INDEX]
        if roughness_of(materials, hit) > 0.0:
            facet = visible_normal(facing, -ray.direction, roughness_of(materials, hit), u, v)
    reflectance, mirrored, bent = fresnel_dielectric(ray.direction, facet, eta)
    sheen, tint, beyond = vec(1.0), vec(1.0), RAY_OFFSET
    if qd.static(shapes >= EXTRAS):
        mirrored, bent = to_side(mirrored, facing), to_side(bent, -facing)
        color, beyond = color_of(materials, hit.material), RAY_OFFSET + hit.gap
        if materials.surfaces[row + _KIND] == _METAL:
            reflectance, sheen = 1.0, _schlick(color, -ray.direction.dot(facet))
        tint = qd.sqrt(color)  # a pane has two faces
    reflected = Ray(point + RAY_OFFSET * facing, mirrored, ray.medium)
    return Branches(
        reflectance, eta, reflected, Ray(point - beyond * facing, bent, behind), sheen, tint
    )


@func
def gloss(materials: Materials, ray: Ray, hit: Hit, way: Vec, radius: float) -> Vec:
    """Return the radiance off a rough hit in air, for a unit of irradiance from a `way`.

    A light's angular `radius` widens its highlight.
    """
    row, facet = hit.material * _SURFACE_ROW, (way - ray.direction).normalized(1e-20)
    share = _schlick(color_of(materials, hit.material), way.dot(facet))
    if materials.surfaces[row + _KIND] != _METAL:
        eta = 1.0 / materials.surfaces[row + _INDEX]
        reflectance, _mirrored, _bent = fresnel_dielectric(ray.direction, facet, eta)
        share = vec(reflectance)
    alpha = qd.min(qd.sqrt(roughness_of(materials, hit) ** 2 + 0.25 * radius**2), 1.0)
    lit = float(way.dot(hit.normal) > 0.0)
    return share * lit * reflection_density(hit.normal, -ray.direction, way, alpha)


@func
def diffuse_bounce(ray: Ray, hit: Hit, u: float, v: float) -> Ray:
    """Map two uniform numbers to a ray that leaves a diffuse `hit`, with a density of cos θ / π."""
    origin = hit_point(ray, hit) + RAY_OFFSET * hit.normal
    return Ray(origin, cosine_direction(hit.normal, u, v), ray.medium)
