"""Arithmetic on (3, N) vectors."""

from torch import Tensor


def dot(a: Tensor, b: Tensor) -> Tensor:
    ax, ay, az = a.unbind(0)
    bx, by, bz = b.unbind(0)
    return (ax * bx).addcmul(ay, by).addcmul(az, bz)


def normalized(vectors: Tensor) -> Tensor:
    return vectors * dot(vectors, vectors).clamp_min(1e-12).rsqrt()


def perpendicular_part(vectors: Tensor, direction: Tensor) -> Tensor:
    """Return the part of `vectors` that is at right angles to a unit `direction`."""
    return vectors - direction * dot(vectors, direction)
