"""The point that each pixel shows, and how it moves."""

from dataclasses import dataclass

import torch

from volfluid.core.maths.inline import FAR, load_vec
from volfluid.core.runtime import Cost, Floats, Ints, Vectors, kernel, qd, schedule, vec
from volfluid.frame import particles_of
from volfluid.renderers.camera import View, pixel_ray
from volfluid.renderers.context import RenderContext
from volfluid.renderers.image import Image
from volfluid.renderers.shutter import solid_motions
from volfluid.renderers.world.features import EXTRAS
from volfluid.renderers.world.geometry import EVERYTHING, OPAQUE, SceneGeometry, intersect_geometry
from volfluid.renderers.world.hit import DEBRIS, LIQUID_SURFACE, Ray
from volfluid.renderers.world.media import AIR

_SKY = 1e6  # spacings: its distance


@dataclass
class Points:
    """What each pixel shows."""

    position: Vectors
    motion: Vectors
    primitive: Ints  # as in a `Hit`, with DEBRIS for all of that


@kernel
def _find_points(
    geometry: SceneGeometry, view: View, liquid: Floats, motions: Floats, pane: int, out: Points
) -> None:
    """Take the `liquid`'s distance, or else what a ray hits. It sees through the solid `pane`."""
    schedule(Cost.MEDIUM)
    for pixel in range(view.width * view.height):
        origin, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
        ray, distance, sees = Ray(origin, step.normalized(), AIR), liquid[pixel], EVERYTHING
        primitive = qd.select(distance < FAR, LIQUID_SURFACE, pane)
        while primitive == pane:
            hit = intersect_geometry(geometry, EXTRAS, ray, sees, FAR)
            distance, primitive, sees = qd.min(hit.distance, _SKY), hit.primitive, OPAQUE
        point, motion = origin + distance * ray.direction, vec(0.0)
        if 0 <= primitive < DEBRIS:
            for k in qd.static(range(3)):
                row = 12 * primitive + 4 * k
                motion[k] = load_vec(motions, row).dot(point) + motions[row + 3]
        out.position[pixel], out.motion[pixel] = point, motion
        out.primitive[pixel] = qd.min(primitive, DEBRIS)


def seen_points(context: RenderContext, image: Image, seconds: float) -> Points:
    """Return what the pixels of an `image` show, and how far it moves in some `seconds`."""
    prepared, count = context.prepared, image.mask.numel()
    shows_liquid = (image.mask > 0.1) & (image.depth < torch.inf)
    liquid = torch.where(shows_liquid, image.depth / prepared.spacing, FAR).view(-1)
    position, motion = liquid.new_empty((2, count, 3))
    points = Points(position, motion, liquid.new_empty(count, dtype=torch.int32))
    motions = prepared.tensor([*solid_motions(prepared, seconds).ravel(), 0.0])
    has_pane = prepared.scene.tank and prepared.scene.tank.material == "glass"
    pane = len(prepared.solids) - 1 if has_pane else -DEBRIS
    _find_points(prepared.geometry, context.view, liquid, motions, pane, points)
    moving = (LIQUID_SURFACE, particles_of(prepared.frame)), (DEBRIS, prepared.frame.cubes)
    for primitive, particles in moving if seconds else ():
        if particles and particles.velocities is not None:
            pixels = (points.primitive == primitive).nonzero()[:, 0]
            found = prepared.values_at(points.position[pixels], particles, particles.velocities)
            points.motion[pixels] = found * (seconds / prepared.spacing)
    return points
