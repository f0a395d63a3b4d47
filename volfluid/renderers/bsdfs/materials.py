"""TEMPORARY: the old calls, until their last caller has moved."""

from types import SimpleNamespace
from typing import Any

from volfluid.core.runtime import Static, Vec, func, struct
from volfluid.renderers.bsdfs.bsdf import reflected_ray, transmitted_ray
from volfluid.renderers.bsdfs.dispatch import evaluate_bsdf, sample_bsdf
from volfluid.renderers.features import Features
from volfluid.renderers.media.mixture import no_mixture
from volfluid.renderers.shapes.hit import Hit, Ray
from volfluid.renderers.world.materials import Materials, bsdf_at, material_tables
from volfluid.scene.tables.physics import solid_color

ALL = ~Features.NONE


@struct
class Branches:
    """The two ways onward."""

    reflectance: float
    reflected: Ray
    refracted: Ray
    sheen: Vec
    tint: Vec


def make_materials(floor: Any, liquid: Any, solids: Any, spacing: float, device: Any) -> Materials:
    drawn: Any = [
        SimpleNamespace(
            material=s.material, color=s.color or solid_color(s), roughness=s.roughness, ior=s.ior
        )
        for s in solids
    ]
    floor = None if floor == "none" else floor
    return material_tables(floor, liquid, no_mixture(device), drawn, spacing, device)


@func
def is_dielectric(materials: Materials, hit: Hit) -> int:
    return bsdf_at(materials, ALL, Ray(hit.point, hit.normal, 0), hit).has_transmission


@func
def is_specular(materials: Materials, shapes: Static, hit: Hit) -> int:
    return 1 - bsdf_at(materials, shapes, Ray(hit.point, hit.normal, 0), hit).has_diffuse


@func
def branches(
    materials: Materials, shapes: Static, ray: Ray, hit: Hit, u: float, v: float
) -> Branches:
    bsdf = bsdf_at(materials, shapes, ray, hit)
    lobes = sample_bsdf(shapes, bsdf, ray.direction, u, v)
    return Branches(
        lobes.reflectance,
        reflected_ray(ray, hit, bsdf, lobes),
        transmitted_ray(hit, bsdf, lobes),
        lobes.reflected_tint,
        lobes.transmitted_tint,
    )


@func
def gloss(materials: Materials, ray: Ray, hit: Hit, way: Vec, radius: float) -> Vec:
    return evaluate_bsdf(ALL, bsdf_at(materials, ALL, ray, hit), ray.direction, way, radius)
