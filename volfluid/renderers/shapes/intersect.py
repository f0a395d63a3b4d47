"""All that a ray can hit, as one record, and the functions that find the hit."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR, lesser
from volfluid.core.runtime import Cost, Ints, Static, Vec, Vectors, func, kernel, qd, schedule, vec
from volfluid.renderers.bsdfs.materials import LIQUID_MATERIAL, Materials
from volfluid.renderers.features import EXTRAS, MARCHED, NO_SURFACE, SURFACE, TRIANGLES
from volfluid.renderers.media.medium import AIR, FIRST_SOLID, LIQUID
from volfluid.renderers.shapes.geometry import (
    BULKY,
    EVERYTHING,
    FRONTS,
    OPAQUE,
    SceneGeometry,
    intersect_geometry,
)
from volfluid.renderers.shapes.hit import LIQUID_SURFACE, MISS, Hit, Ray, hit_point
from volfluid.renderers.shapes.surface import (
    EITHER_SIDE,
    INSIDE,
    OUTSIDE,
    LiquidSurface,
    intersect_surface,
    search_surface,
)

_WET_GAP = 0.5  # spacings of air between the liquid and a solid that count as none


@dataclass
class World:
    """What rays meet. Quadrants passes a kernel only those tensors of it that the kernel reads."""

    geometry: SceneGeometry
    liquid: LiquidSurface
    materials: Materials


class Traceable(NamedTuple):
    """The first two arguments of every kernel that casts rays."""

    world: World
    shapes: int

    @property
    def has_liquid(self) -> bool:
        return self.shapes & SURFACE != NO_SURFACE


@func
def intersect_solids(world: World, shapes: Static, origin: Vec, direction: Vec) -> Hit:
    """Return the first hit on anything but liquid and glass."""
    return intersect_geometry(world.geometry, shapes, Ray(origin, direction, AIR), OPAQUE, FAR)


@func
def hiding_distance(world: World, shapes: Static, origin: Vec, direction: Vec) -> float:
    """Return from where on solids hide a liquid that is laid over them. Thin glass does not."""
    hit = intersect_geometry(world.geometry, shapes, Ray(origin, direction, AIR), BULKY, FAR)
    return hit.distance


@func
def intersect_fronts(world: World, shapes: Static, origin: Vec, direction: Vec) -> Hit:
    """As `intersect_solids`, for a ray that may start within a solid."""
    return intersect_geometry(world.geometry, shapes, Ray(origin, direction, AIR), FRONTS, FAR)


@func
def is_unblocked(world: World, shapes: Static, origin: Vec, direction: Vec) -> int:
    """Tell whether a shadow ray meets no solid and no floor. It passes liquid and glass."""
    hit = intersect_solids(world, shapes, origin, direction)
    return int(hit.primitive == MISS)


@func
def _side(ray: Ray) -> int:
    return int(qd.select(ray.medium == LIQUID, INSIDE, OUTSIDE))


@func
def is_wet(hit: Hit, direction: Vec, leaves_at: float, outward: Vec) -> int:
    """Tell whether the liquid's surface, which a ray `leaves_at` some distance, lies on a `hit`.

    There is then no surface, since a film of air between them would be a mirror.
    """
    gap = (hit.distance - leaves_at) * qd.abs(direction.dot(hit.normal))
    return int(hit.primitive != MISS and gap < _WET_GAP and hit.normal.dot(outward) < -0.7)


@func
def _beyond_glass(hit: Hit, t: float, normal: Vec) -> Hit:
    """Find the medium outside the glass, from where the hit's normal next meets the liquid."""
    cosine, found = normal.dot(hit.normal), hit
    is_near = t < _WET_GAP and cosine < -0.5
    found.outside = qd.select(t < FAR and (cosine > 0.0 or is_near), LIQUID, AIR)
    found.gap = qd.select(is_near, t, 0.0)
    return found


@func
def intersect(world: World, shapes: Static, ray: Ray, refracts: int) -> Hit:
    """Return the first hit. A ray that no longer `refracts` passes through liquid and glass."""
    return intersect_within(world, shapes, ray, refracts, FAR)


@func
def intersect_within(world: World, shapes: Static, ray: Ray, refracts: int, reach: float) -> Hit:
    """As `intersect`, for a caller to whom any hit beyond `reach` is as good as a miss.

    Where the liquid lies on glass, the glass's surface is the only one, with both their media.
    """
    sees = qd.select(refracts, EVERYTHING, OPAQUE)
    hit = intersect_geometry(world.geometry, shapes, ray, sees, reach + 2 * _WET_GAP)
    origin, direction, limit, side = (
        ray.origin,
        ray.direction,
        lesser(hit.distance, reach),
        _side(ray),
    )
    searches, leaves_glass = refracts, False
    if qd.static(shapes >= EXTRAS):  # noqa: SIM102 - only the outer test is known when compiling
        if ray.medium >= FIRST_SOLID:
            leaves_glass = hit.primitive == ray.medium - FIRST_SOLID
            origin, direction, limit, side = hit_point(ray, hit), hit.normal, FAR, EITHER_SIDE
            searches = int(leaves_glass)
    t, normal = FAR, vec(0.0)
    if searches:
        kind = qd.static(shapes & SURFACE)
        t, normal = intersect_surface(world.liquid, kind, origin, direction, limit, side)
    if leaves_glass:
        hit = _beyond_glass(hit, t, normal)
    elif t < hit.distance and not (ray.medium == LIQUID and is_wet(hit, ray.direction, t, normal)):
        hit = Hit(t, normal, LIQUID_SURFACE, LIQUID_MATERIAL, AIR, LIQUID, 0.0)
    return hit


@func
def liquid_hit(world: World, shapes: Static, ray: Ray, reach: float) -> tuple[float, Vec]:
    """Return the distance to the liquid's surface alone, or FAR, and the outward normal there."""
    kind = qd.static(shapes & SURFACE)
    return intersect_surface(world.liquid, kind, ray.origin, ray.direction, reach, _side(ray))


@func
def traversal_steps(world: World, shapes: Static, ray: Ray, limit: float) -> int:
    """Return how many nodes and leaves of the liquid's BVH a ray visits, up to `limit`."""
    _t, _item, steps = search_surface(
        world.liquid, qd.static(shapes & SURFACE), ray.origin, ray.direction, limit, _side(ray)
    )
    return steps


@kernel(kind=(MARCHED, TRIANGLES))
def _find_media(liquid: LiquidSurface, kind: Static, points: Vectors, media: Ints) -> None:
    """Find the medium at each of (N, 3) points: it is liquid if a ray upward leaves the liquid."""
    schedule(Cost.HEAVY)
    for i in range(points.shape[0]):
        up = vec(0.0123, 1.0, 0.0271).normalized()  # off the grid's axes
        t, normal = intersect_surface(liquid, kind, points[i], up, FAR, EITHER_SIDE)
        media[i] = qd.select(t < FAR and normal.dot(up) > 0.0, LIQUID, AIR)


def media_at(traceable: Traceable, points: Tensor) -> Tensor:
    """Return the medium that each of (N, 3) points lies in, as (N,) int32."""
    media = points.new_full((len(points),), AIR, dtype=torch.int32)
    if traceable.has_liquid:
        _find_media(traceable.world.liquid, traceable.shapes & SURFACE, points, media)
    return media
