"""Replay path segments in torch, so that autograd can follow them.

Every value stays the logged one, and only its change is carried along: a tensor of zeros that has
a graph. By the implicit function theorem a hit moves along its ray by -(δf + ∇f·δp) / ∇f·d.

Curved surfaces magnify such a change at each bounce, without bound. Once the rays of one pixel fan
out in all directions, one of them says nothing about their mean. So ray differentials are carried
along in the same way first (Igehy, 1999), and a change fades where those have grown large.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, fixed_sum
from volfluid.renderers.context import RenderContext
from volfluid.renderers.gradients.finite_differences import end_gradients
from volfluid.renderers.gradients.inputs import InputChanges
from volfluid.renderers.gradients.path_segments import PathSegments
from volfluid.renderers.gradients.surfaces import Bounces, EndSurfaces, bounces_of, end_surfaces
from volfluid.renderers.gradients.vectors import dot, perpendicular_part
from volfluid.renderers.lights.sky import Sky
from volfluid.renderers.shapes.hit import LIQUID, MISS

_GRAZING_COSINE = 0.01  # below it, a hit stops running away along its ray
_HALF_FADED_ANGLE = 1.0  # radians between neighbouring rays, at which a change has faded by half
_LEAST_FOOTPRINT = 0.1  # of the angle between camera rays; a focus would leave no step to take

# Takes the segments of one depth, and the changes of their directions and of their log weights.
# Returns a factor on all their changes.
_Damping = Callable[[slice, Tensor, Tensor], Tensor]


class _SegmentChanges(NamedTuple):
    """The changes of each segment."""

    end_point: Tensor
    direction: Tensor
    log_share: Tensor  # of the logarithm of its share of its parent's weight
    distance: Tensor


def sky_lookup(texels: Tensor, sky: Sky, direction: Tensor) -> Tensor:
    """Return the radiance of (3,) or (H, W, 3) `texels`. It is the twin of `sky_radiance`."""
    if texels.ndim == 1:
        return texels[:, None].expand(direction.shape)

    x, y, z = direction
    height, width = texels.shape[:2]
    column = (x.atan2(-z) / (2 * math.pi) + sky.turn - 0.5 / width) % 1 * width
    row = x.hypot(z).atan2(y) / math.pi * (height - 1)
    left = column.floor()
    top = row.floor().clamp_max(height - 2)

    def texel(at_row: Tensor, at_column: Tensor) -> Tensor:
        index = (at_row * width + at_column % width).long()
        return texels.reshape(-1, 3).index_select(0, index).T

    upper = texel(top, left).lerp(texel(top, left + 1), column - left)
    lower = texel(top + 1, left).lerp(texel(top + 1, left + 1), column - left)
    return upper.lerp(lower, row - top)


def camera_ray_changes(changes: InputChanges, direction: Tensor) -> tuple[Tensor, Tensor]:
    """Return the changes of the origins and of the directions of rays from the camera."""
    origin_change = changes.eye[:, None].expand(direction.shape)
    unnormalised = (changes.camera_frame[..., None] * direction).sum(1)
    return origin_change, perpendicular_part(unnormalised, direction)


def _bounce_changes(
    bounce: Bounces, d_incident: Tensor, d_normal: Tensor, d_by_ior: Tensor, d_log_by_ior: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the changes of some segments' directions and log shares, from their parents'."""
    d_facing = d_normal * bounce.side
    minus_d_cos = dot(d_incident, bounce.facing_normal) + dot(bounce.incident, d_facing)

    d_direction = d_by_ior.addcmul(bounce.incident_part, d_incident)
    d_direction = d_direction.addcmul(bounce.normal_part, d_facing)
    minus_d_normal_part = bounce.normal_part_by_cos * minus_d_cos
    d_direction = d_direction.addcmul(bounce.facing_normal, minus_d_normal_part, value=-1)
    return d_direction, d_log_by_ior.addcmul(bounce.log_share_by_cos, minus_d_cos, value=-1)


def _propagate(
    segments: PathSegments,
    surfaces: EndSurfaces,
    bounces: Bounces,
    camera_changes: tuple[Tensor, Tensor],
    d_log_ior: Tensor,
    damping: _Damping,
) -> _SegmentChanges:
    """Carry changes on from the camera, one depth at a time. `d_x` is the change of x."""
    cosine = dot(surfaces.geometric_normal, segments.direction)
    distance_per_height = cosine / (cosine * cosine + _GRAZING_COSINE**2)

    # One split for each tensor with a graph, since the backward pass of a slice fills a whole one.
    sizes = [rows.stop - rows.start for rows in segments.depths]
    displacements = surfaces.displacement.split(sizes, -1)
    normal_changes = surfaces.normal_change.split(sizes, -1)
    directions_by_ior = (d_log_ior * bounces.direction_by_ior).split(sizes, -1)
    log_shares_by_ior = (d_log_ior * bounces.log_share_by_ior).split(sizes, -1)

    d_origin, d_direction = camera_changes
    d_log_share = torch.zeros_like(d_direction[0])
    at_parents = d_direction  # from the second depth on: their end points, directions and normals
    by_depth = []
    for depth, rows in enumerate(segments.depths):
        if depth > 0:
            parents = segments.parent[rows] - segments.depths[depth - 1].start
            d_origin, d_incident, d_normal = at_parents.index_select(1, parents).split(3)
            d_direction, d_log_share = _bounce_changes(
                bounces.rows(rows),
                d_incident,
                d_normal,
                directions_by_ior[depth],
                log_shares_by_ior[depth],
            )
            factor = damping(rows, d_direction, d_log_share)
            d_origin = d_origin * factor
            d_direction = d_direction * factor
            d_log_share = d_log_share * factor

        # Move the end with the ray, and then along the ray until it is on the moved surface.
        d_point = d_origin.addcmul(d_direction, segments.distance[rows])
        height = displacements[depth] - dot(surfaces.geometric_normal[:, rows], d_point)
        d_distance = height * distance_per_height[rows]
        d_point = d_point.addcmul(segments.direction[:, rows], d_distance)

        d_normal = normal_changes[depth]
        for per_axis, step in zip(
            surfaces.normal_jacobian[..., rows], d_point.unbind(0), strict=True
        ):
            d_normal = d_normal.addcmul(per_axis, step)
        by_depth.append(_SegmentChanges(d_point, d_direction, d_log_share, d_distance))
        at_parents = torch.cat([d_point, d_direction, d_normal])
    return _SegmentChanges._make(torch.cat(parts, -1) for parts in zip(*by_depth, strict=True))


@torch.no_grad()
def _ray_differentials(
    context: RenderContext,
    segments: PathSegments,
    surfaces: EndSurfaces,
    bounces: Bounces,
    spread: float,
) -> tuple[Tensor, Tensor]:
    """Return each segment's angle to its neighbours, and its footprint.

    Those are the rays that leave the camera `spread` radians to its right and above it.
    """
    angle_squared = torch.zeros_like(segments.distance)
    footprint_squared = torch.zeros_like(segments.distance)

    def bounded(rows: slice, d_direction: Tensor, d_log_share: Tensor) -> Tensor:
        """Add up the angle, in which a steep change of the share counts too. Keep it finite."""
        squared = dot(d_direction, d_direction) + (d_log_share * bounces.share[rows]) ** 2
        angle_squared[rows] += squared
        return (squared / (4 * _HALF_FADED_ANGLE**2)).clamp_min(1).rsqrt()

    from_camera = segments.direction[:, segments.depths[0]]
    same_ior = angle_squared.new_zeros(())
    for axis in context.prepared.tensor([context.view.right, context.view.up]):
        step = perpendicular_part(spread * axis[:, None].expand_as(from_camera), from_camera)
        camera_changes = torch.zeros_like(step), step
        changes = _propagate(segments, surfaces, bounces, camera_changes, same_ior, bounded)
        at_end = changes.direction.where(segments.primitive == MISS, changes.end_point)
        sideways = perpendicular_part(at_end, segments.direction)
        footprint_squared += 0.5 * dot(sideways, sideways)
    return angle_squared.sqrt_(), footprint_squared.sqrt_().clamp_min_(_LEAST_FOOTPRINT * spread)


def _sum_over_subtrees(segments: PathSegments, values: Tensor) -> Tensor:
    """Return the sum of (3, N) `values` over each segment and all that follow from it."""
    sums = values.T.clone(memory_format=torch.contiguous_format)
    for depth in range(len(segments.depths) - 1, 0, -1):
        rows = segments.depths[depth]
        above = segments.depths[depth - 1]
        sums[above] = add_rows(sums[above], segments.parent[rows] - above.start, sums[rows])
    return sums.T


def _attenuation_change(
    context: RenderContext, inputs: InputChanges, segments: PathSegments, d_distance: Tensor
) -> Tensor:
    """Return (3, N): by how much the logarithm of each segment's weight falls in the liquid.

    That is by the Beer-Lambert law. A branch that leaves it unbent also has a factor ior², and one
    that enters it unbent has the inverse.
    """
    prepared = context.prepared
    absorption = prepared.tensor(prepared.material.absorption)[:, None] * prepared.spacing
    d_length = d_distance.where(segments.medium_length == segments.distance, 0.0)
    d_optical_depth = inputs.extinction[:, None] * segments.medium_length
    d_optical_depth = d_optical_depth.addcmul(absorption, d_length)
    starts_in_liquid = segments.medium == LIQUID
    ends_in_liquid = segments.end_medium == LIQUID
    d_crowding = 2 * inputs.log_ior * (starts_in_liquid.float() - ends_in_liquid.float())
    return torch.where(starts_in_liquid, d_optical_depth, 0.0) - d_crowding


def interior_change(
    context: RenderContext,
    inputs: InputChanges,
    segments: PathSegments,
    spread: float,
    by_color: Tensor,
) -> Tensor:
    """Return the change of a loss whose (rays, 3) gradient by the rays' colours is `by_color`.

    It leaves out what happens at the liquid's outline. The rays are `spread` radians apart.
    """
    surfaces = end_surfaces(context.prepared, inputs.padded, segments)
    bounces = bounces_of(segments)
    angle, footprint = _ray_differentials(context, segments, surfaces, bounces, spread)
    fading = 1 / (1 + (angle / _HALF_FADED_ANGLE) ** 4)

    def faded(rows: slice, _d_direction: Tensor, _d_log_share: Tensor) -> Tensor:
        return fading[rows]

    camera_changes = camera_ray_changes(inputs, segments.direction[:, segments.depths[0]])
    changes = _propagate(segments, surfaces, bounces, camera_changes, inputs.log_ior, faded)

    # A change of a segment's weight scales the light of all that follow from it.
    by_radiance = by_color.index_select(0, segments.ray).T
    by_log_weight = _sum_over_subtrees(segments, by_radiance * segments.radiance)
    attenuation = _attenuation_change(context, inputs, segments, changes.distance)
    terms = by_log_weight * (changes.log_share - attenuation)

    # A segment's end moves over a surface's shading, or turns across the sky.
    is_sky = segments.primitive == MISS
    by_end = end_gradients(*segments.lit_world, segments.log, footprint, by_color)
    terms = terms.addcmul(by_end, changes.direction.where(is_sky, changes.end_point))
    if not inputs.sky.requires_grad:
        return fixed_sum(terms)

    d_sky = sky_lookup(inputs.sky, context.sky.sharp, segments.direction[:, is_sky])
    by_sky = (by_radiance * segments.end_weight)[:, is_sky]
    return fixed_sum(terms) + fixed_sum(d_sky * by_sky)
