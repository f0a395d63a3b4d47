"""Map uniform numbers to directions."""

import math

from volfluid.core.runtime import Vec, func, qd, vec


@func
def direction_about(axis: Vec, cos_theta: float, turns: float) -> Vec:
    """Return the unit vector at a polar angle θ from a unit `axis`, and `turns` around it."""
    # An orthonormal basis, with no branch (Duff and others, 2017).
    sign = qd.select(axis.z >= 0.0, 1.0, -1.0)
    a = -1.0 / (sign + axis.z)
    b = axis.x * axis.y * a
    tangent = vec(1.0 + sign * axis.x * axis.x * a, sign * b, -sign * axis.x)
    bitangent = vec(b, sign + axis.y * axis.y * a, -axis.y)

    azimuth = 2 * math.pi * turns
    sideways = qd.cos(azimuth) * tangent + qd.sin(azimuth) * bitangent
    return qd.sqrt(1.0 - cos_theta * cos_theta) * sideways + cos_theta * axis


@func
def sample_cosine_hemisphere(normal: Vec, u: float, v: float) -> Vec:
    """Map two uniform numbers to a direction about `normal`, with a density of cos θ / π."""
    return direction_about(normal, qd.sqrt(1.0 - u), v)
