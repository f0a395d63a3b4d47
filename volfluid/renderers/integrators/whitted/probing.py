"""Count what a ray meets, for the debug views."""

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Cost, Static, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.bsdfs.bsdf import reflected_ray, transmitted_ray
from volfluid.renderers.bsdfs.dispatch import sample_bsdf
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.integrators.whitted.rays import RayBatch, ray_of
from volfluid.renderers.intersect import SEES_DIELECTRICS, intersect, traversal_steps
from volfluid.renderers.shapes.hit import LIQUID
from volfluid.renderers.world.materials import bsdf_at
from volfluid.renderers.world.traceable import Traceable, World

_FEATURES = Features.SURFACE | Features.SOLIDS | Features.GLASS | Features.ROUGHNESS


@kernel(features=combinations_to_check(_FEATURES))
def _probe(world: World, features: Static, most_bounces: int, rays: RayBatch, out: Vectors) -> None:
    """Follow each ray's stronger branches through liquid and glass, and write its three counts."""
    schedule(Cost.HEAVY)
    for index in range(rays.directions.shape[0]):
        ray = ray_of(rays, index)
        thickness = 0.0
        bounces = 0
        steps = 0
        while bounces < most_bounces:
            hit = intersect(world, features, ray, SEES_DIELECTRICS)
            steps += traversal_steps(world, features, ray, qd.min(1.001 * hit.distance, FAR))
            if ray.medium == LIQUID and hit.distance < FAR:
                thickness += hit.distance

            bsdf = bsdf_at(world.materials, features, ray, hit)
            if not bsdf.has_transmission:
                break
            bounces += 1
            lobes = sample_bsdf(features, bsdf, ray.direction, 0.0, 0.0)
            if lobes.reflectance < 0.5:
                ray = transmitted_ray(hit, bsdf, lobes)
            else:
                ray = reflected_ray(ray, hit, bsdf, lobes)
        out[index] = vec(thickness, bounces, steps)


def probe(traceable: Traceable, most_bounces: int, rays: RayBatch) -> tuple[Tensor, ...]:
    """Return each ray's length in the liquid, its bounces, and its steps in the liquid's BVH."""
    out = torch.empty_like(rays.directions)
    _probe(*traceable.masked(_FEATURES), most_bounces, rays, out)
    return out.unbind(1)
