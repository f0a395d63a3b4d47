"""Cast a ray into a world, whose liquid meets its solids with no air between them."""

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
    vec,
)
from volfluid.renderers.features import Features, variants
from volfluid.renderers.shapes.geometry import (
    BULKY,
    EVERYTHING,
    FRONTS,
    OPAQUE,
    intersect_geometry,
    nearest_intersection,
)
from volfluid.renderers.shapes.hit import (
    AIR,
    FIRST_SOLID,
    LIQUID,
    LIQUID_MATERIAL,
    LIQUID_SURFACE,
    MISS,
    Hit,
    Ray,
    hit_at,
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

# The liquid wets a solid if less air than this lies between them, in spacings, and if the cosine
# between their normals is below these.
_WET_GAP = 0.5
_WET_COSINE = -0.7
_WET_GLASS_COSINE = -0.5


@func
def intersect_solids(world: World, features: Static, origin: Vec, direction: Vec) -> Hit:
    """Return the first hit on anything but liquid and glass."""
    return intersect_geometry(world.geometry, features, Ray(origin, direction, AIR), OPAQUE, FAR)


@func
def intersect_fronts(world: World, features: Static, origin: Vec, direction: Vec) -> Hit:
    """As `intersect_solids`, for a ray that may start within a solid."""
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
def is_wet(hit: Hit, direction: Vec, to_surface: float, surface_normal: Vec) -> int:
    """Tell whether a ray leaves the liquid, at the distance `to_surface`, right onto a `hit`.

    The liquid's surface is then left out, since a film of air between the two would be a mirror.
    """
    gap = (hit.distance - to_surface) * qd.abs(direction.dot(hit.normal))
    faces_it = hit.normal.dot(surface_normal) < _WET_COSINE
    return int(hit.primitive != MISS and gap < _WET_GAP and faces_it)


@func
def _set_medium_outside_glass(hit: InOut[Hit], to_surface: float, surface_normal: Vec) -> None:
    """Set what lies outside glass, from where a ray along the hit's normal meets the liquid."""
    cosine = surface_normal.dot(hit.normal)
    starts_in_liquid = to_surface < FAR and cosine > 0.0
    is_wetted = to_surface < _WET_GAP and cosine < _WET_GLASS_COSINE
    hit.outside = qd.select(starts_in_liquid or is_wetted, LIQUID, AIR)
    hit.gap = qd.select(is_wetted, to_surface, 0.0)


@func
def intersect_within(world: World, features: Static, ray: Ray, refracts: int, reach: float) -> Hit:
    """Return the first hit. One beyond `reach` may be missed.

    A ray that no longer `refracts` passes through liquid and glass. Where the liquid lies on glass,
    the surface of the glass is the only one, and has both their media.
    """
    sees = qd.select(refracts, EVERYTHING, OPAQUE)
    hit = intersect_geometry(world.geometry, features, ray, sees, reach + 2 * _WET_GAP)

    # The liquid is searched from one place, which keeps the kernel small. A ray in glass cannot
    # meet it, so there the search goes outward from the hit, to find the medium outside.
    probe = ray
    limit = lesser(hit.distance, reach)
    side = _side_of(ray)
    searches = refracts
    leaves_glass = False
    if qd.static(features.has_glass):  # noqa: SIM102 - only this is known when compiling
        if ray.medium >= FIRST_SOLID:
            leaves_glass = hit.primitive == ray.medium - FIRST_SOLID
            searches = int(leaves_glass)
            probe = Ray(hit.point, hit.normal, AIR)
            limit = FAR
            side = EITHER_SIDE

    distance = FAR
    normal = vec(0.0)
    if searches:
        distance, normal = intersect_surface(
            world.liquid, features, probe.origin, probe.direction, limit, side
        )

    if leaves_glass:
        _set_medium_outside_glass(hit, distance, normal)
    elif distance < hit.distance:
        wets_solid = ray.medium == LIQUID and is_wet(hit, ray.direction, distance, normal)
        if not wets_solid:
            point = ray.origin + distance * ray.direction
            hit = hit_at(point, normal, LIQUID_SURFACE, LIQUID_MATERIAL)
            hit.distance = distance
            hit.inside = LIQUID
    return hit


@func
def intersect(world: World, features: Static, ray: Ray, refracts: int) -> Hit:
    """As `intersect_within`, at any distance."""
    return intersect_within(world, features, ray, refracts, FAR)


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


@kernel(features=variants(Features.SURFACE))
def _find_media(liquid: LiquidSurface, features: Static, points: Vectors, media: Ints) -> None:
    """Find the medium at each of (N, 3) points: it is liquid if a ray upward leaves the liquid."""
    schedule(Cost.HEAVY)
    for i in range(points.shape[0]):
        up = vec(0.0123, 1.0, 0.0271).normalized()  # off the grid's axes
        distance, normal = intersect_surface(liquid, features, points[i], up, FAR, EITHER_SIDE)
        media[i] = qd.select(distance < FAR and normal.dot(up) > 0.0, LIQUID, AIR)


def media_at(traceable: Traceable, points: Tensor) -> Tensor:
    """Return the medium that each of (N, 3) points lies in, as (N,) int32."""
    world, features = traceable
    media = points.new_full((len(points),), AIR, dtype=torch.int32)
    if features.has_liquid:
        _find_media(world.liquid, features.surface, points, media)
    return media
