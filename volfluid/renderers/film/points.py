"""The point that each pixel shows, and how it moves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR, load_vec
from volfluid.core.runtime import Cost, Floats, Ints, Vectors, kernel, qd, schedule, vec
from volfluid.renderers.cameras.view import View, pixel_ray
from volfluid.renderers.context import RenderContext
from volfluid.renderers.features import EXTRAS
from volfluid.renderers.image import Image
from volfluid.renderers.media.medium import AIR
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.geometry import EVERYTHING, SceneGeometry, intersect_geometry
from volfluid.renderers.shapes.hit import DEBRIS, LIQUID_SURFACE, Ray
from volfluid.solids.motion import poses_after, tank_displacement
from volfluid.solids.shapes import Array

_SKY = 1e6  # spacings: its distance


@dataclass
class Points:
    """What each pixel shows."""

    position: Vectors
    motion: Vectors
    primitive: Ints  # as in a `Hit`, with DEBRIS for all of that


class Sight(NamedTuple):
    """What is needed to find the surface in each pixel. It does not hold on to the frame."""

    geometry: SceneGeometry
    view: View
    spacing: float  # metres
    mask: Tensor  # as in an `Image`
    depth: Tensor  # as in an `Image`
    least_coverage: float = 0.1  # above which a pixel counts as showing the liquid


def sight_of(context: RenderContext, image: Image) -> Sight:
    """Return the sight of an `image` that has no blur. It looks through a glass tank."""
    prepared = context.prepared
    # A glass tank follows the scene's own solids, so a lower count leaves it out.
    own_solids = sum(solid.visible for solid in prepared.scene.solid)
    geometry = replace(prepared.geometry, count=own_solids)
    return Sight(geometry, context.view, prepared.spacing, image.mask, image.depth)


@kernel
def _find_points(
    geometry: SceneGeometry,
    view: View,
    liquid: Floats,
    motions: Floats,
    stops_at_glass: int,
    out: Points,
) -> None:
    """Take the `liquid`'s distance, or else what a ray hits."""
    schedule(Cost.MEDIUM)
    for pixel in range(view.width * view.height):
        origin, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
        ray = Ray(origin, step.normalized(), AIR)
        distance = liquid[pixel]
        primitive = LIQUID_SURFACE
        if distance >= FAR or stops_at_glass:
            hit = intersect_geometry(geometry, EXTRAS, ray, EVERYTHING, distance)
            if distance >= FAR or (hit.primitive >= 0 and hit.distance < distance):
                distance = qd.min(hit.distance, _SKY)
                primitive = hit.primitive
        point = origin + distance * ray.direction
        motion = vec(0.0)
        if 0 <= primitive < DEBRIS:
            for k in qd.static(range(3)):
                row = 12 * primitive + 4 * k
                motion[k] = load_vec(motions, row).dot(point) + motions[row + 3]
        out.position[pixel] = point
        out.motion[pixel] = motion
        out.primitive[pixel] = qd.min(primitive, DEBRIS)


def _points(sight: Sight, motions: Tensor, *, stops_at_glass: bool) -> Points:
    shows_liquid = (sight.mask > sight.least_coverage) & (sight.depth < torch.inf)
    liquid = torch.where(shows_liquid, sight.depth / sight.spacing, FAR).view(-1)
    position, motion = liquid.new_empty((2, len(liquid), 3))
    points = Points(position, motion, torch.empty_like(liquid, dtype=torch.int32))
    _find_points(sight.geometry, sight.view, liquid, motions, int(stops_at_glass), points)
    return points


def first_points(sight: Sight) -> Points:
    """Return the first surface in each pixel, with no motion."""
    at_rest = sight.mask.new_zeros(12 * sight.geometry.count + 1)
    return _points(sight, at_rest, stops_at_glass=True)


def seen_points(
    context: RenderContext, image: Image, seconds: float, *, stops_at_glass: bool = False
) -> Points:
    """Return what the pixels of an `image` show, and how far it moves in some `seconds`.

    Where the liquid shows through a glass solid, that is the liquid unless `stops_at_glass`.
    """
    prepared = context.prepared
    motions = prepared.tensor([*solid_motions(prepared, seconds).ravel(), 0.0])
    points = _points(sight_of(context, image), motions, stops_at_glass=stops_at_glass)
    moving = (LIQUID_SURFACE, prepared.frame.liquid), (DEBRIS, prepared.frame.cubes)
    for primitive, particles in moving if seconds else ():
        if particles and particles.velocities is not None:
            pixels = (points.primitive == primitive).nonzero()[:, 0]
            found = prepared.values_at(points.position[pixels], particles, particles.velocities)
            points.motion[pixels] = found * (seconds / prepared.spacing)
    return points


def solid_motions(prepared: PreparedFrame, seconds: float) -> Array:
    """Return a (3, 4) matrix for each drawn solid, from a point on it to its move in that time."""
    frame = prepared.frame
    before, after = (
        poses_after(
            prepared.scene, frame.solids.poses, frame.solids.twists, frame.time, half * seconds
        )
        for half in (-0.5, 0.5)
    )
    shown = [solid.visible for solid in prepared.scene.solid]
    world = ((after - before) @ np.linalg.inv(frame.solids.poses))[shown, :3]
    if len(world) < len(prepared.solids):  # the tank is drawn
        early, now, late = (
            tank_displacement(prepared.scene.tank, frame.time + half * seconds)
            for half in (-0.5, 0, 0.5)
        )
        world = np.concatenate([world, [((late - early) @ np.linalg.inv(now))[:3]]])
    world[..., 3] = (world @ [*prepared.origin, 1]) / prepared.spacing
    return np.asarray(world)
