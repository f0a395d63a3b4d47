"""Kernels that find how shading and normals change as the end of a path segment moves.

The shading at a segment's end is not replayed in torch. Its gradient is taken by central
differences across the pixel's footprint, so every texture and irradiance map has one.
"""

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import (
    Cost,
    Floats,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    vec,
)
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.integrators.whitted import segments as columns
from volfluid.renderers.integrators.whitted.segments import SegmentLog, logged_label, logged_vector
from volfluid.renderers.intersect import intersect_opaque
from volfluid.renderers.irradiance.maps import Lighting
from volfluid.renderers.irradiance.shading import ANY_PIXEL, background, shade_diffuse
from volfluid.renderers.lights.sky import Sky, sky_radiance
from volfluid.renderers.lights.sun import glint
from volfluid.renderers.shapes.geometry import EVERYTHING, floor_uv, intersect_geometry
from volfluid.renderers.shapes.hit import AIR, FLOOR, MISS, Hit, Ray, hit_at
from volfluid.renderers.textures.floor import checker_factor
from volfluid.renderers.world.traceable import Traceable, World

_NORMAL_FEATURES = Features.SOLIDS | Features.GLASS
_SHADING_FEATURES = _NORMAL_FEATURES | Features.PLATE

_SOLID_STEP = 0.05  # spacings aside, at which a solid is met again
_SMOOTH_COSINE = 0.9  # a normal that has turned further in that step is across an edge
_TAPS = 4  # both ways along two tangents


@func
def _end_of(log: SegmentLog, row: int) -> tuple[Hit, Vec]:
    """Return the hit at a segment's end, and a unit tangent there. The sky faces along the ray."""
    direction = logged_vector(log, row, columns.DIRECTION)
    point = logged_vector(log, row, columns.ORIGIN) + log.values[row, columns.DISTANCE] * direction
    primitive = logged_label(log, row, columns.PRIMITIVE)
    normal = qd.select(primitive == MISS, direction, logged_vector(log, row, columns.NORMAL))
    hit = hit_at(point, normal, primitive, logged_label(log, row, columns.MATERIAL))

    other_axis = qd.select(qd.abs(normal.x) < 0.7, vec(1, 0, 0), vec(0, 1, 0))
    return hit, normal.cross(other_axis).normalized(1e-12)


@func
def _moved_on_solid(world: World, features: Static, hit: Hit, offset: Vec) -> Hit:
    """Return the hit on the same solid, straight under a point at a small `offset` from `hit`."""
    moved = hit
    moved.point += offset
    probe = Ray(moved.point + _SOLID_STEP * hit.normal, -hit.normal, AIR)
    found = intersect_geometry(world.geometry, features, probe, EVERYTHING, FAR)
    if found.primitive == hit.primitive and found.normal.dot(hit.normal) > _SMOOTH_COSINE:
        moved.point = found.point
        moved.normal = found.normal
    return moved


@kernel(features=combinations_to_check(_NORMAL_FEATURES))
def _normal_jacobians(world: World, features: Static, log: SegmentLog, out: Vectors) -> None:
    """Write three rows for each segment: how a specular solid's normal changes along each axis."""
    schedule(Cost.HEAVY)
    for row in range(log.values.shape[0]):
        hit, tangent = _end_of(log, row)
        total = qd.Matrix.zero(qd.f32, 3, 3)
        if hit.primitive > FLOOR and log.values[row, columns.ETA] != 0.0:
            for _ in range(_TAPS):
                moved = _moved_on_solid(world, features, hit, _SOLID_STEP * tangent)
                total += tangent.outer_product(moved.normal)
                tangent = hit.normal.cross(tangent)  # a quarter turn
        for axis in qd.static(range(3)):
            out[3 * row + axis] = total[axis, :] * (0.5 / _SOLID_STEP)


def solid_normal_jacobians(traceable: Traceable, log: SegmentLog) -> Tensor:
    """Return (3, 3, N): how the normal of a specular solid changes along each axis; else 0."""
    out = log.values.new_zeros((len(log.values), 3, 3))
    if traceable.features.has_specular_solids:
        _normal_jacobians(*traceable.masked(_NORMAL_FEATURES), log, out.view(-1, 3))
    return torch.permute(out, (1, 2, 0))


@func
def _jump_at_horizon(
    world: World, features: Static, light: Lighting, sky: Sky, ray: Ray, sky_part: int
) -> Vec:
    """Return the radiance just above the floor's horizon less that just below it, if it shows."""
    level = vec(ray.direction.x, 0.0, ray.direction.z).normalized(1e-12)
    below = Ray(ray.origin, level - vec(0.0, 1e-3, 0.0), AIR)
    hit = intersect_opaque(world, features, below.origin, below.direction)
    jump = vec(0.0)
    if hit.primitive == FLOOR and world.geometry.fade >= FAR:
        floor, _is_shadowed = shade_diffuse(world, features, light, below, hit, 1.0)
        jump = sky_radiance(sky, level, sky_part) - floor
    return jump


@func
def _radiance_aside(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    log: SegmentLog,
    row: int,
    hit: Hit,
    offset: Vec,
    footprint: float,
) -> Vec:
    """Return what a segment would add to its ray, if it ended at an `offset` from its `hit`."""
    direction = logged_vector(log, row, columns.DIRECTION)
    moved = hit
    if hit.primitive == MISS:
        direction = (direction + offset).normalized()
    elif hit.primitive > FLOOR:
        moved = _moved_on_solid(world, features, hit, offset)
    else:
        moved.point += offset
        moved.uv = floor_uv(world.geometry, moved.point)

    ray = Ray(moved.point, direction, logged_label(log, row, columns.END_MEDIUM))
    weight = logged_vector(log, row, columns.END_WEIGHT)
    sky_part = logged_label(log, row, columns.SKY_PART)
    backdrop, hit_factor = background(world, features, sky, ray, moved, sky_part, ANY_PIXEL)
    radiance = weight * backdrop
    if hit.primitive != MISS:
        diffuse, _is_shadowed = shade_diffuse(world, features, light, ray, moved, footprint)
        checker = checker_factor(world.geometry, ray, moved, footprint)
        radiance += weight * hit_factor * diffuse * checker
    elif logged_label(log, row, columns.SEES_GLINT):
        radiance += glint(light.key, direction, weight)
    return radiance


@kernel(features=combinations_to_check(_SHADING_FEATURES))
def _end_gradients(
    world: World,
    features: Static,
    light: Lighting,
    sky: Sky,
    log: SegmentLog,
    footprints: Floats,
    by_color: Vectors,
    out: Vectors,
) -> None:
    """See `end_gradients`."""
    schedule(Cost.HEAVY)
    for row in range(out.shape[0]):
        hit, tangent = _end_of(log, row)
        by_radiance = by_color[logged_label(log, row, columns.RAY)]
        footprint = footprints[row]
        step = qd.select(hit.primitive > FLOOR, _SOLID_STEP, 0.5 * footprint)

        differences = vec(0.0)
        if logged_label(log, row, columns.IS_END):
            for _ in range(_TAPS):
                offset = step * tangent
                seen = _radiance_aside(
                    world, features, light, sky, log, row, hit, offset, footprint
                )
                differences += by_radiance.dot(seen) * tangent
                tangent = hit.normal.cross(tangent)  # a quarter turn

        # The taps of a ray that just clears the horizon stay in the sky, and so miss that edge.
        if hit.primitive == MISS and 0.0 <= hit.normal.y < 2.0 * step:
            ray = Ray(logged_vector(log, row, columns.ORIGIN), hit.normal, AIR)
            sky_part = logged_label(log, row, columns.SKY_PART)
            jump = _jump_at_horizon(world, features, light, sky, ray, sky_part)
            differences.y += by_radiance.dot(logged_vector(log, row, columns.END_WEIGHT) * jump)
        out[row] = differences / qd.max(2.0 * step, 1e-9)


def end_gradients(
    traceable: Traceable,
    light: Lighting,
    sky: Sky,
    log: SegmentLog,
    footprints: Tensor,
    by_color: Tensor,
) -> Tensor:
    """Return (3, N): the gradient of a loss by each segment's end, or in the sky by its direction.

    `by_color` is its (rays, 3) gradient by the rays' colours. The (N,) `footprints` are widths, or
    angles in the sky.
    """
    out = by_color.new_empty((len(footprints), 3))
    _end_gradients(*traceable.masked(_SHADING_FEATURES), light, sky, log, footprints, by_color, out)
    return out.T.contiguous()
