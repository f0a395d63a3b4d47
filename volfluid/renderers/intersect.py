"""Cast a ray into a world, whose liquid meets its solids with no air between them.

A ray carries the one medium that it is in, and each hit names the medium on its far side. The splat
lets the liquid reach `WET_DEPTH` into a solid, so the two overlap. Where the liquid lies on glass,
the glass's surface is the only interface between them:

- From air, a ray enters the liquid or the glass, whichever comes first.
- From the liquid, it usually meets the glass first. If the liquid's surface comes just before a
  solid that faces it, that surface is left out. Any other way out of the liquid leads into air.
- From glass, it ignores the liquid's surface, and meets that glass's back or another solid. At the
  back it goes on into any other glass that is there. If there is none, a probe along the normal
  looks for the liquid. The ray goes on into the liquid if the probe starts in it or enters it
  within `_WET_GAP`, and otherwise into air.

Where glass solids overlap, the smaller one fills the space, and the other has no surface there.

A ray that passes through liquid and glass unbent does not know which medium it has come into. The
same probe tells what the surface that stops it lies in. On most of the floor a map saves that.
"""

import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR, lesser
from volfluid.core.runtime import (
    Cost,
    InOut,
    Ints,
    Static,
    Vec,
    Vectors,
    func,
    kernel,
    qd,
    schedule,
    struct,
    vec,
)
from volfluid.renderers.features import Features, combinations_to_check
from volfluid.renderers.shapes.containment import glass_at, probe_direction
from volfluid.renderers.shapes.floor_media import UNMAPPED, medium_on_floor
from volfluid.renderers.shapes.geometry import (
    BULKY,
    EVERYTHING,
    FRONTS,
    OPAQUE,
    SceneGeometry,
    intersect_geometry,
    nearest_intersection,
)
from volfluid.renderers.shapes.hit import (
    AIR,
    FIRST_SOLID_MEDIUM,
    FLOOR,
    LIQUID,
    LIQUID_MATERIAL,
    LIQUID_SURFACE,
    MISS,
    RAY_OFFSET,
    Hit,
    Ray,
    hit_at,
    is_glass_medium,
)
from volfluid.renderers.shapes.surface import (
    EITHER_SIDE,
    INSIDE,
    OUTSIDE,
    LiquidSurface,
    intersect_surface,
    search_surface,
)
from volfluid.renderers.world.traceable import Traceable, World

# For `sees_dielectrics`: liquid and glass stop the ray, as all other surfaces do.
SEES_DIELECTRICS = 1

# The liquid wets a solid if less air than this lies between them, in spacings, and if the cosine
# between their normals is below a limit. That limit is 46° from opposed for a ray that leaves the
# liquid, toward any solid, and 60° for a probe from a solid.
_WET_GAP = 0.5
_WET_COSINE_FROM_LIQUID = -0.7
_WET_COSINE_FROM_SOLID = -0.5

GLASS_FEATURES = Features.SOLIDS | Features.GLASS  # all that a search for glass depends on


@struct
class _LiquidQuery:
    """A search for the liquid's surface."""

    is_needed: int
    origin: Vec
    direction: Vec
    limit: float
    side: int  # OUTSIDE, INSIDE or EITHER_SIDE of the liquid


@func
def intersect_opaque(world: World, features: Static, origin: Vec, direction: Vec) -> Hit:
    """Return the first hit on anything but liquid and glass."""
    return intersect_geometry(world.geometry, features, Ray(origin, direction, AIR), OPAQUE, FAR)


@func
def intersect_opaque_fronts(world: World, features: Static, origin: Vec, direction: Vec) -> Hit:
    """As `intersect_opaque`, for a ray that may start within a solid."""
    return intersect_geometry(world.geometry, features, Ray(origin, direction, AIR), FRONTS, FAR)


@func
def hiding_distance(world: World, features: Static, origin: Vec, direction: Vec) -> float:
    """Return the distance beyond which solids hide a liquid that is composited over them.

    Thin glass hides nothing.
    """
    ray = Ray(origin, direction, AIR)
    return nearest_intersection(world.geometry, features, ray, BULKY, FAR).distance


@func
def is_unblocked_within(
    world: World, features: Static, origin: Vec, direction: Vec, distance: float
) -> int:
    """Tell whether a shadow ray is free up to a `distance`. It passes through liquid and glass."""
    ray = Ray(origin, direction, AIR)
    blocker = nearest_intersection(world.geometry, features, ray, OPAQUE, distance)
    return int(blocker.distance >= distance)


@func
def is_unblocked(world: World, features: Static, origin: Vec, direction: Vec) -> int:
    """As `is_unblocked_within`, toward a light that is infinitely far away."""
    return is_unblocked_within(world, features, origin, direction, FAR)


@func
def _side_of(ray: Ray) -> int:
    return int(qd.select(ray.medium == LIQUID, INSIDE, OUTSIDE))


@func
def exits_onto_solid(hit: Hit, direction: Vec, to_surface: float, surface_normal: Vec) -> int:
    """Tell whether a ray leaves the liquid, at the distance `to_surface`, right onto a `hit`.

    The liquid's surface is then left out, since a film of air between the two would be a mirror.
    """
    gap = (hit.distance - to_surface) * qd.abs(direction.dot(hit.normal))
    faces_it = hit.normal.dot(surface_normal) < _WET_COSINE_FROM_LIQUID
    return int(hit.primitive != MISS and gap < _WET_GAP and faces_it)


@func
def _set_medium_outside(hit: InOut[Hit], to_surface: float, surface_normal: Vec) -> None:
    """Set what lies in front of a hit, from where a ray along its normal meets the liquid."""
    cosine = surface_normal.dot(hit.normal)
    starts_in_liquid = to_surface < FAR and cosine > 0.0  # its first crossing leads out
    is_liquid_across_gap = to_surface < _WET_GAP and cosine < _WET_COSINE_FROM_SOLID
    hit.outside = qd.select(starts_in_liquid or is_liquid_across_gap, LIQUID, AIR)
    hit.gap = qd.select(is_liquid_across_gap, to_surface, 0.0)


@func
def _find_glass_beside(
    geometry: SceneGeometry, features: Static, hit: InOut[Hit], is_outside_unknown: int
) -> None:
    """Look for other glass where a ray would go on: in front of a hit, or else behind it."""
    is_on_glass = int(hit.primitive >= 0 and hit.inside == FIRST_SOLID_MEDIUM + hit.primitive)
    other_glass = geometry.glass_count - is_on_glass
    medium = qd.select(is_outside_unknown, AIR, hit.inside)
    if (is_outside_unknown | is_on_glass) & int(other_glass > 0):  # one branch, and seldom taken
        offset = qd.select(is_outside_unknown, RAY_OFFSET, -RAY_OFFSET)
        point = hit.point + offset * hit.normal
        medium = glass_at(geometry, features, point, medium, hit.primitive)

    hit.outside = qd.select(is_outside_unknown, medium, hit.outside)
    hit.inside = qd.select(is_outside_unknown, hit.inside, medium)


@func
def _is_outside_unknown(features: Static, ray: Ray, hit: Hit, sees_dielectrics: int) -> int:
    """Tell whether a ray leaves glass at a `hit`, or may have come there through other media."""
    leaves_glass = 0
    if qd.static(features.has_glass):  # noqa: SIM102 - only this is known when compiling
        if is_glass_medium(ray.medium):
            leaves_glass = int(hit.primitive == ray.medium - FIRST_SOLID_MEDIUM)
    return int(leaves_glass or (not sees_dielectrics and hit.primitive != MISS))


@func
def _liquid_query(
    ray: Ray, hit: Hit, sees_dielectrics: int, needs_probe: int, reach: float
) -> _LiquidQuery:
    """Return the search for liquid before a ray's `hit`, or else in front of that surface."""
    is_needed = int(sees_dielectrics and not is_glass_medium(ray.medium))
    limit = lesser(hit.distance, reach)
    query = _LiquidQuery(is_needed, ray.origin, ray.direction, limit, _side_of(ray))
    if needs_probe:
        query = _LiquidQuery(1, hit.point, hit.normal, FAR, EITHER_SIDE)
    return query


@func
def _take_liquid_if_nearer(hit: InOut[Hit], ray: Ray, to_surface: float, normal: Vec) -> None:
    """Replace a `hit` with one on the liquid's surface, unless that lies behind it or wets it."""
    if to_surface < hit.distance:
        wets_solid = ray.medium == LIQUID and exits_onto_solid(
            hit, ray.direction, to_surface, normal
        )
        if not wets_solid:
            point = ray.origin + to_surface * ray.direction
            hit = hit_at(point, normal, LIQUID_SURFACE, LIQUID_MATERIAL)
            hit.distance = to_surface
            hit.inside = LIQUID


@func
def intersect_within(
    world: World, features: Static, ray: Ray, sees_dielectrics: int, reach: float
) -> Hit:
    """Return the first hit. One beyond `reach` may be missed.

    Unless the ray `sees_dielectrics`, it passes through liquid and glass.
    """
    sees = qd.select(sees_dielectrics, EVERYTHING, OPAQUE)
    # A solid just beyond `reach` matters too, since the liquid's surface before it may wet it.
    hit = intersect_geometry(world.geometry, features, ray, sees, reach + 2 * _WET_GAP)

    is_outside_unknown = _is_outside_unknown(features, ray, hit, sees_dielectrics)
    if is_outside_unknown and hit.primitive == FLOOR:
        hit.outside = medium_on_floor(world.floor_media, hit.point)
        is_outside_unknown = int(hit.outside == UNMAPPED)
    if qd.static(features.has_glass):
        _find_glass_beside(world.geometry, features, hit, is_outside_unknown)
    needs_probe = int(is_outside_unknown and not is_glass_medium(hit.outside))

    # `intersect_surface` is large and is inlined, so both kinds of query share one call.
    query = _liquid_query(ray, hit, sees_dielectrics, needs_probe, reach)
    to_surface = FAR
    normal = vec(0.0)
    if query.is_needed:
        to_surface, normal = intersect_surface(
            world.liquid, features, query.origin, query.direction, query.limit, query.side
        )

    if needs_probe:
        _set_medium_outside(hit, to_surface, normal)
    else:
        _take_liquid_if_nearer(hit, ray, to_surface, normal)
    if not sees_dielectrics:  # the hit is opaque
        hit.inside = hit.outside
    return hit


@func
def intersect(world: World, features: Static, ray: Ray, sees_dielectrics: int) -> Hit:
    """As `intersect_within`, at any distance."""
    return intersect_within(world, features, ray, sees_dielectrics, FAR)


@func
def liquid_hit(world: World, features: Static, ray: Ray, reach: float) -> tuple[float, Vec]:
    """Return the distance to the liquid's surface alone, or FAR, and the outward normal there."""
    side = _side_of(ray)
    return intersect_surface(world.liquid, features, ray.origin, ray.direction, reach, side)


@func
def traversal_steps(world: World, features: Static, ray: Ray, limit: float) -> int:
    """Return how many nodes and leaves of the liquid's BVH a ray visits, up to `limit`."""
    _distance, _item, steps = search_surface(
        world.liquid, features, ray.origin, ray.direction, limit, _side_of(ray)
    )
    return steps


@kernel(features=combinations_to_check(Features.SURFACE))
def _find_media(liquid: LiquidSurface, features: Static, points: Vectors, media: Ints) -> None:
    """Find the medium at each of (N, 3) points: it is liquid if a ray upward leaves the liquid."""
    schedule(Cost.HEAVY)
    for i in range(points.shape[0]):
        up = probe_direction()
        distance, normal = intersect_surface(liquid, features, points[i], up, FAR, EITHER_SIDE)
        media[i] = qd.select(distance < FAR and normal.dot(up) > 0.0, LIQUID, AIR)


@kernel(features=(Features.GLASS, GLASS_FEATURES))
def _find_glass(geometry: SceneGeometry, features: Static, points: Vectors, media: Ints) -> None:
    """Replace the medium of each of (N, 3) points that lies in glass."""
    schedule(Cost.HEAVY)
    for i in range(points.shape[0]):
        media[i] = glass_at(geometry, features, points[i], media[i], MISS)


def media_at(traceable: Traceable, points: Tensor) -> Tensor:
    """Return the medium at each of (N, 3) points, as (N,) int32: air, the liquid or some glass."""
    world, features = traceable
    media = points.new_full((len(points),), AIR, dtype=torch.int32)
    if features.has_liquid:
        _find_media(world.liquid, features.surface, points, media)
    if features.has_glass:
        _find_glass(world.geometry, features & GLASS_FEATURES, points, media)
    return media
