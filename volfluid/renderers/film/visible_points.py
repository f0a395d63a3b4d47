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
from volfluid.renderers.features import Features
from volfluid.renderers.image import Image
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.shapes.geometry import EVERYTHING, SceneGeometry, intersect_geometry
from volfluid.renderers.shapes.hit import AIR, CUBES, LIQUID_SURFACE, Ray
from volfluid.solids.motion import tank_displacement
from volfluid.solids.transforms import Array

_SKY_DISTANCE = 1e6  # spacings: far enough to show no parallax, and still finite
_ALL_SOLIDS = Features.SOLIDS | Features.GLASS
_MOTION_VALUES = 12  # of a solid's (3, 4) matrix


@dataclass
class VisiblePoints:
    """What each pixel shows, row by row. Lengths are in spacings."""

    position: Vectors
    motion: Vectors  # over the time that was asked for
    primitive: Ints  # as in a `Hit`, with one number for all the cubes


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
    own_solids = sum(solid.visible for solid in prepared.settings.boundaries.solids)
    geometry = replace(prepared.geometry, count=own_solids)
    return Sight(geometry, context.view, prepared.spacing, image.mask, image.depth)


def first_points(sight: Sight) -> VisiblePoints:
    """Return the first surface in each pixel, with no motion."""
    at_rest = sight.mask.new_zeros(_MOTION_VALUES * sight.geometry.count + 1)  # never empty
    return _visible_points(sight, at_rest, stops_at_glass=True)


def moving_points(
    context: RenderContext, image: Image, seconds: float, *, stops_at_glass: bool = False
) -> VisiblePoints:
    """Return what the pixels of an `image` show, and how far it moves in some `seconds`.

    Where the liquid shows through a glass solid, that is the liquid unless `stops_at_glass`.
    """
    prepared = context.prepared
    motions = prepared.tensor([*_solid_motions(prepared, seconds).ravel(), 0.0])  # never empty
    points = _visible_points(sight_of(context, image), motions, stops_at_glass=stops_at_glass)
    if not seconds:
        return points

    frame = prepared.frame
    for primitive, particles in ((LIQUID_SURFACE, frame.liquid), (CUBES, frame.cubes)):
        if particles and particles.velocities is not None:
            pixels = (points.primitive == primitive).nonzero()[:, 0]
            velocity = prepared.values_at(points.position[pixels], particles, particles.velocities)
            points.motion[pixels] = velocity * (seconds / prepared.spacing)
    return points


def _solid_motions(prepared: PreparedFrame, seconds: float) -> Array:
    """Return a (3, 4) matrix for each drawn solid, from a point on it to its move in spacings.

    The `seconds` are centred on the frame's time.
    """
    frame = prepared.frame
    boundaries = prepared.settings.boundaries
    before = prepared.poses_after(-0.5 * seconds)
    after = prepared.poses_after(0.5 * seconds)
    is_visible = [solid.visible for solid in boundaries.solids]
    motions = ((after - before) @ np.linalg.inv(frame.solids.poses))[is_visible, :3]

    is_tank_drawn = len(motions) < len(prepared.solids)
    if is_tank_drawn:
        before = tank_displacement(boundaries.tank, frame.time - 0.5 * seconds)
        after = tank_displacement(boundaries.tank, frame.time + 0.5 * seconds)
        now = tank_displacement(boundaries.tank, frame.time)
        tank_motion = ((after - before) @ np.linalg.inv(now))[:3]
        motions = np.concatenate([motions, [tank_motion]])

    motions[..., 3] = (motions @ [*prepared.origin, 1]) / prepared.spacing
    return np.asarray(motions)


def _visible_points(sight: Sight, motions: Tensor, *, stops_at_glass: bool) -> VisiblePoints:
    """Find each pixel's point. `motions` holds the solids' matrices, row after row."""
    shows_liquid = (sight.mask > sight.least_coverage) & (sight.depth < torch.inf)
    liquid_distance = torch.where(shows_liquid, sight.depth / sight.spacing, FAR).view(-1)
    count = len(liquid_distance)
    points = VisiblePoints(
        position=liquid_distance.new_empty((count, 3)),
        motion=liquid_distance.new_empty((count, 3)),
        primitive=torch.empty_like(liquid_distance, dtype=torch.int32),
    )
    _find_points(sight.geometry, sight.view, liquid_distance, motions, int(stops_at_glass), points)
    return points


@kernel
def _find_points(
    geometry: SceneGeometry,
    view: View,
    liquid_distance: Floats,
    motions: Floats,
    stops_at_glass: int,
    out: VisiblePoints,
) -> None:
    """Take the liquid where its distance is not FAR, and else what the pixel's ray hits."""
    schedule(Cost.MEDIUM)
    for pixel in range(view.width * view.height):
        origin, step = pixel_ray(view, pixel % view.width + 0.5, pixel // view.width + 0.5)
        ray = Ray(origin, step.normalized(), AIR)
        distance = liquid_distance[pixel]
        primitive = LIQUID_SURFACE
        if distance >= FAR or stops_at_glass:
            hit = intersect_geometry(geometry, _ALL_SOLIDS, ray, EVERYTHING, distance)
            is_solid_in_front = hit.primitive >= 0 and hit.distance < distance
            if distance >= FAR or is_solid_in_front:
                distance = qd.min(hit.distance, _SKY_DISTANCE)
                primitive = hit.primitive

        point = origin + distance * ray.direction
        motion = vec(0.0)
        if 0 <= primitive < CUBES:
            for axis in qd.static(range(3)):
                row = _MOTION_VALUES * primitive + 4 * axis
                motion[axis] = load_vec(motions, row).dot(point) + motions[row + 3]

        out.position[pixel] = point
        out.motion[pixel] = motion
        out.primitive[pixel] = qd.min(primitive, CUBES)
