"""A box about the origin, whose corners are at ± `half`."""

from volfluid.core.maths.inline import FAR, ray_box_interval, reciprocal
from volfluid.core.runtime import Vec, Vec2, func, qd
from volfluid.solids.distance_kernels import box_distance

# Spacings. A hit lies within a box that is so much larger, where the normal is one face's.
_ROUNDING_MARGIN = 0.01


@func
def ray_box(half: Vec, origin: Vec, direction: Vec, side: float) -> float:
    """Return where a ray enters the box, or leaves it if `side` is negative. A miss is FAR."""
    enter, leave = ray_box_interval(-half, half, origin, reciprocal(direction))
    distance = FAR
    if enter < leave:
        distance = qd.select(side < 0.0, leave, enter)
    return distance


@func
def box_normal(half: Vec, point: Vec) -> Vec:
    """Return the outward normal of the face that a `point` lies on."""
    _distance, normal = box_distance(half + _ROUNDING_MARGIN, point)
    return normal


@func
def box_uv(half: Vec, point: Vec, normal: Vec) -> Vec2:
    """Return a point's place on its face, from 0 to 1, along the two axes after the normal's."""
    place = 0.5 + 0.5 * point / half
    uv = place.xy
    if qd.abs(normal.x) > 0.5:
        uv = place.yz
    elif qd.abs(normal.y) > 0.5:
        uv = place.zx
    return uv
