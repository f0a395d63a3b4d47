"""A ray, and the record of what it hits."""

from volfluid.core.runtime import Vec, func, struct

# `Hit.primitive` is a visible solid's index, or one of these. Debris triangle i is DEBRIS + i.
LIQUID_SURFACE, MISS, FLOOR, DEBRIS = -3, -2, -1, 1 << 12


@struct
class Ray:
    """A half-line, and the medium that it starts in."""

    origin: Vec
    direction: Vec  # unit
    medium: int  # a row of `Materials.media`


@struct
class Hit:
    """Where a ray first meets a surface: all that a tracer needs in order to go on."""

    distance: float  # FAR on a miss
    normal: Vec  # unit and outward
    primitive: int  # for looking up its texture and its irradiance map
    material: int  # a row of `Materials.surfaces`
    outside: int  # the medium that the normal points into
    inside: int  # the medium behind the surface
    gap: float  # of air that is bridged, from wet glass to the liquid in front of it


@func
def hit_point(ray: Ray, hit: Hit) -> Vec:
    return ray.origin + hit.distance * ray.direction
