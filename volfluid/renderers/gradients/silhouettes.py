"""The share of a gradient that comes from the liquid's outline, which no single ray sees move.

Wherever one pixel's centre sees liquid and its neighbour's does not, the outline is found between
them by bisection. If it moves along its normal n by v, the liquid gains v |n_x| of a pixel at each
crossing of a row and v |n_y| at each of a column, which adds up to ∫ v dl.

A place in the picture is a column and a row, so N of them are (2, N).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.transfer import upload_like
from volfluid.renderers.cameras.view import View
from volfluid.renderers.context import RenderContext
from volfluid.renderers.gradients.inputs import InputChanges
from volfluid.renderers.gradients.path_segments import LitWorld, PathSegments, trace_segments
from volfluid.renderers.gradients.replay import camera_ray_changes
from volfluid.renderers.gradients.surfaces import end_surfaces
from volfluid.renderers.gradients.vectors import dot, normalized, perpendicular_part
from volfluid.renderers.integrators.whitted.adaptive import Detail, whitted_settings
from volfluid.renderers.integrators.whitted.integrator import trace
from volfluid.renderers.integrators.whitted.rays import RayBatch
from volfluid.renderers.intersect import media_at
from volfluid.renderers.shapes.hit import LIQUID_SURFACE, MISS

_BISECTIONS = 8  # which find the outline to 1/256 of a pixel
_RIM = 0.04  # pixels inside the outline, within which the replay fades and this term stands in
_TOUCHING = 0.25  # spacings along the ray, within which the liquid meets a solid at its outline

_NEXT_COLUMN = 1, 0
_NEXT_ROW = 0, 1


class _OutlineMotion(NamedTuple):
    """How the outline moves where N rays graze it."""

    normal: Tensor  # at right angles to the ray and to the outline, away from the liquid
    angle_change: Tensor  # (N,) along that, as seen from the camera
    is_free: Tensor  # (N,) false where the edge is that of something in front, which stays


def _directions(view: View, places: Tensor) -> Tensor:
    """Return the directions through some `places`. It is the twin of `pixel_ray`."""
    right, up, forward = upload_like([view.right, view.up, view.forward], places)[..., None]
    x = (places[0] - (0.5 * view.width - view.shift_x * view.height)) * view.pixel_aspect
    y = (0.5 + view.shift_y) * view.height - places[1]
    return normalized(forward + (x * right + y * up) / view.focal)


def _crossings(is_liquid: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centres of all neighbours that the outline parts: the inner and the outer ones."""
    inner = []
    outer = []
    for axis, step in ((1, _NEXT_COLUMN), (0, _NEXT_ROW)):
        y, x = is_liquid.diff(dim=axis).nonzero().T
        first = torch.stack([x, y]) + 0.5
        second = first + upload_like(step, first)[:, None]
        inner.append(first.where(is_liquid[y, x], second))
        outer.append(second.where(is_liquid[y, x], first))
    return torch.cat(inner, 1), torch.cat(outer, 1)


def _outline_motion(
    context: RenderContext, inputs: InputChanges, segments: PathSegments, count: int
) -> _OutlineMotion:
    """Take the segments of `count` rays just inside the outline, and then of as many outside it."""
    inside = slice(count)
    outside = slice(count, 2 * count)
    direction = segments.direction[:, inside]
    distance = segments.distance[inside].clamp_min(1e-6)
    ends_in_sky = segments.primitive[outside] == MISS
    gap_behind = torch.where(ends_in_sky, torch.inf, segments.distance[outside] - distance)
    is_free = (segments.primitive[inside] == LIQUID_SURFACE) & (gap_behind > -_TOUCHING)

    # The outline is a silhouette, which moves as the surface does, or else a contact line on a
    # solid. That slides along the solid, the faster the flatter the liquid meets it.
    is_contact = gap_behind < _TOUCHING
    liquid_normal = segments.normal[:, inside]
    solid_normal = segments.normal[:, outside]
    slide = perpendicular_part(liquid_normal, solid_normal)
    contact_line = torch.linalg.cross(slide, solid_normal, dim=0)
    contact_normal = torch.linalg.cross(contact_line, direction, dim=0)
    silhouette_normal = perpendicular_part(liquid_normal, direction)
    normal = normalized(contact_normal.where(is_contact, silhouette_normal))
    contact_speed = dot(slide, normal) / dot(slide, slide).clamp_min(0.01)
    speed = torch.where(is_contact, contact_speed, 1.0)

    displacement = end_surfaces(context.prepared, inputs.padded, segments).displacement[inside]
    origin_change, direction_change = camera_ray_changes(inputs, direction)
    ray_shift = dot(origin_change.addcmul(direction_change, distance), normal)
    return _OutlineMotion(normal, (displacement * speed - ray_shift) / distance, is_free)


def _area_change(view: View, motion: _OutlineMotion, places: Tensor, steps: Tensor) -> Tensor:
    """Return the pixels that the liquid gains where unit `steps` cross its outline at `places`."""
    direction = _directions(view, places)

    def angle_across(step: tuple[int, int]) -> Tensor:
        """Return how far a step of one pixel takes the ray across the outline."""
        stepped = _directions(view, places + upload_like(step, places)[:, None])
        return dot(stepped - direction, motion.normal)

    per_column = angle_across(_NEXT_COLUMN)
    per_row = angle_across(_NEXT_ROW)
    per_step = per_column * steps[0] + per_row * steps[1]
    return motion.angle_change * per_step / (per_column**2 + per_row**2).clamp_min(1e-20)


def outline_change(
    context: RenderContext,
    lit_world: LitWorld,
    inputs: InputChanges,
    by_color: Tensor,
    by_mask: Tensor,
) -> Tensor:
    """Return the change of a loss whose gradients are (H, W, 3) `by_color` and (H, W) `by_mask`."""
    eye_medium = media_at(lit_world.traceable, context.eye)
    for_geometry = whitted_settings(context, 1, Detail.GEOMETRY)
    for_color = whitted_settings(context, 1, Detail.FULL)

    def rays(places: Tensor) -> RayBatch:
        return RayBatch(context.eye, eye_medium, _directions(context.view, places).T.contiguous())

    def sees_liquid(places: Tensor) -> Tensor:
        distance: Tensor = trace(*lit_world, for_geometry, rays(places)).liquid_distance
        return distance > 0

    # Find the outline.
    centres = torch.ones_like(by_mask).nonzero().T.flip(0) + 0.5
    inner, outer = _crossings(sees_liquid(centres).view_as(by_mask))
    count = inner.shape[1]
    if count == 0:
        return by_mask.new_zeros(())
    steps = outer - inner
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        is_inner = sees_liquid(middle)
        inner = middle.where(is_inner, inner)
        outer = outer.where(is_inner, middle)

    # Find how it moves.
    segments = trace_segments(lit_world, for_color, rays(torch.cat([inner, outer], 1)))
    motion = _outline_motion(context, inputs, segments, count)
    area_change = _area_change(context.view, motion, inner, steps)

    # Find what a pixel's worth of liquid there does to the loss.
    x, y = inner.long()
    inner_color = trace(*lit_world, for_color, rays(inner - _RIM * steps)).color
    color_jump = inner_color - segments.colors[count:]
    by_area = by_mask[y, x] + dot(by_color[y, x].T, color_jump.T)
    return fixed_sum(area_change * (by_area * motion.is_free))
