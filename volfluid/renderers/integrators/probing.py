"""Count what a ray meets, for the debug views."""

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import (
    Cost,
    Static,
    Vectors,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.bsdfs.materials import branches, is_dielectric
from volfluid.renderers.features import WITH_LIQUID
from volfluid.renderers.integrators.whitted import Rays, ray_of
from volfluid.renderers.media.medium import LIQUID
from volfluid.renderers.shapes.intersect import Traceable, World, intersect, traversal_steps


@kernel(shapes=WITH_LIQUID)
def _probe(world: World, shapes: Static, bounces: int, rays: Rays, out: Vectors) -> None:
    """Follow each ray's stronger branches. Sum its length in media, its bounces and its steps."""
    schedule(Cost.HEAVY)
    for index in range(rays.directions.shape[0]):
        ray, counts = ray_of(rays, index), vec(0.0)
        for _ in range(bounces):
            hit = intersect(world, shapes, ray, True)
            steps = traversal_steps(world, shapes, ray, qd.min(1.001 * hit.distance, FAR))
            inside = qd.select(ray.medium == LIQUID and hit.distance < FAR, hit.distance, 0.0)
            counts += vec(inside, is_dielectric(world.materials, hit), steps)
            if not is_dielectric(world.materials, hit):
                break
            ways = branches(world.materials, shapes, ray, hit, 0.0, 0.0)
            ray = ways.reflected
            if ways.reflectance < 0.5:
                ray = ways.refracted
        out[index] = counts


def probe(traceable: Traceable, bounces: int, rays: Rays) -> tuple[Tensor, ...]:
    """Return the debug views' counts for each ray."""
    out = torch.empty_like(rays.directions)
    _probe(*traceable, bounces, rays, out)
    return out.unbind(1)
