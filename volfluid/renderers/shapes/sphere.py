"""A sphere about the origin, and the equirectangular mapping that it shares with the sky."""

import math

from volfluid.core.maths.inline import FAR
from volfluid.core.runtime import Vec, Vec2, func, qd, vec2

# The coefficients of atan(x) / x in x², the highest first (Abramowitz and Stegun, 4.4.49).
_ARCTANGENT = (
    0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393, -0.1420889944,
    0.1999355085, -0.3333314528, 1.0,
)  # fmt: skip


@func
def ray_sphere(radius: float, origin: Vec, direction: Vec, side: float) -> float:
    """Return where a ray enters the sphere, or leaves it if `side` is negative. A miss is FAR."""
    closest = -origin.dot(direction)
    half_chord_squared = radius**2 - (origin + closest * direction).norm_sqr()

    distance = FAR
    if half_chord_squared > 0.0:
        half_chord = qd.sqrt(half_chord_squared)
        distance = closest + qd.select(side < 0.0, half_chord, -half_chord)
    return distance


@func
def _times_sign(value: float, sign: float) -> float:
    """Return `value`, negated if the sign bit of `sign` is set."""
    sign_bit = qd.bit_cast(sign, qd.u32) >> 31 << 31
    return float(qd.bit_cast(qd.bit_cast(value, qd.u32) ^ sign_bit, qd.f32))


@func
def atan2_turns(y: float, x: float) -> float:
    """Return atan2(y, x) / 2π. It has no branch or call, and its series errs by 2e-8 rad."""
    # The tangent of the angle less 45°, within the first quadrant.
    tangent = (qd.abs(y) - qd.abs(x)) / (qd.abs(y) + qd.abs(x) + 1e-30)
    series = 0.0
    for coefficient in qd.static(_ARCTANGENT):
        series = series * (tangent * tangent) + coefficient

    from_y_axis = 0.125 - tangent * series * (0.5 / math.pi)
    return _times_sign(0.25 - _times_sign(from_y_axis, x), y)


@func
def equirectangular(direction: Vec) -> Vec2:
    """Return a direction's longitude in turns from -z toward +x, and its angle from +y over π.

    The longitude is from -1/2 to 1/2.
    """
    longitude = atan2_turns(direction.x, -direction.z)
    return vec2(longitude, 2.0 * atan2_turns(direction.xz.norm(), direction.y))
