"""Monte Carlo sampling: sample points, Russian roulette and directions.

Random numbers are hashes of counters, so a picture does not depend on the threads that made it.
"""

import math

from volfluid.core.maths.inline import scramble, wrapped
from volfluid.core.runtime import Bits, Vec, func, qd, vec

_FAINT_PATH = 0.15  # one that carries less goes on only by chance
_MASKS = (1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F), (8, 0x00FF00FF), (16, 0x0000FFFF)


@func
def to_unit(bits: Bits) -> float:
    """Turn 32 bits into a number from 0 up to 1."""
    return float(int(bits >> 8)) * 2.0**-24


@func
def _reversed(bits: Bits) -> Bits:
    x = bits
    for shift, mask in qd.static(_MASKS):
        x = (x >> shift) & qd.u32(mask) | (x & qd.u32(mask)) * qd.u32(1 << shift)
    return x


@func
def _permuted(bits: Bits, seed: Bits) -> Bits:
    """Flip each bit by a hash of those below it (Laine and Karras, 2011, with Burley's factors)."""
    x = wrapped(bits, qd.u32(1), seed)
    for factor in qd.static((0x6C50B47C, 0xB82F1E52, 0xC7AFE638, 0x8D22F6E6)):
        x ^= wrapped(x, qd.u32(factor), qd.u32(0))
    return x


@func
def stratified(key: Bits, index: int) -> tuple[float, float]:
    """Return point `index` of a 2D Sobol' sequence, shuffled and Owen-scrambled by `key`.

    Any 2^k points from a multiple of 2^k on are stratified, and other keys give independent
    sequences (Burley, 2020).
    """
    seed = scramble(key)
    first = second = _reversed(_permuted(_reversed(qd.u32(index)), seed))
    for shift, mask in qd.static(_MASKS):  # the second generator matrix is Pascal's triangle
        second ^= (second >> shift) & qd.u32(mask)
    u, v = _permuted(first, scramble(seed)), _permuted(second, scramble(~seed))
    return to_unit(_reversed(u)), to_unit(_reversed(v))


@func
def roulette(carried: float, chance: float) -> float:
    """Return the factor on the weight of a path that may end by `chance`: 0 if it does."""
    odds = qd.min(carried / _FAINT_PATH, 1.0)
    return float(qd.select(chance < odds, 1.0 / qd.max(odds, 1e-20), 0.0))


@func
def about(axis: Vec, cosine: float, turns: float) -> Vec:
    """Return the direction at an angle from a unit `axis`, and `turns` around it."""
    sign = qd.select(axis.z >= 0.0, 1.0, -1.0)
    a = -1.0 / (sign + axis.z)
    b = axis.x * axis.y * a
    tangent = vec(1.0 + sign * axis.x * axis.x * a, sign * b, -sign * axis.x)
    across = vec(b, sign + axis.y * axis.y * a, -axis.y)
    flat = qd.cos(2 * math.pi * turns) * tangent + qd.sin(2 * math.pi * turns) * across
    return qd.sqrt(1.0 - cosine * cosine) * flat + cosine * axis


@func
def cosine_direction(normal: Vec, u: float, v: float) -> Vec:
    """Return a direction about `normal`, with a density of cos θ / π."""
    return about(normal, qd.sqrt(1.0 - u), v)
