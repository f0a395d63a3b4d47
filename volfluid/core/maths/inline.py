"""The small pieces that kernels everywhere are made of.

On x86 `qd.min` and `qd.max` of two variables take three instructions, since they look out for NaN.
`lesser` and `greater` take one, which halves the time of a ray's test against a box.
"""

from typing import Any

from volfluid.core.runtime import LOW_BITS, Bits, Floats, Vec, func, qd, vec

FAR = 1e30


@func
def lesser(a: Any, b: Any) -> Any:
    return qd.select(a < b, a, b)


@func
def greater(a: Any, b: Any) -> Any:
    return qd.select(a > b, a, b)


@func
def smallest(v: Vec) -> float:
    return float(lesser(lesser(v.x, v.y), v.z))


@func
def largest(v: Vec) -> float:
    return float(greater(greater(v.x, v.y), v.z))


@func
def clamped(x: Any, low: Any, high: Any) -> Any:
    return lesser(greater(x, low), high)


@func
def bit(value: int, place: int) -> int:
    """Return `value` << `place`, of which the sign bit too is just a bit."""
    return int(qd.u32(value) << qd.u32(place))


@func
def without_lowest(bits: int) -> int:
    return int(qd.u32(bits) & qd.u32(bits) - qd.u32(1))


@func
def lowest_bit(bits: int) -> int:
    return int(qd.math.popcnt(qd.u32(bits) - qd.u32(1) & ~qd.u32(bits)))


@func
def wrapped(bits: Bits, factor: Bits, addend: Bits) -> Bits:
    """Return bits x factor + addend, modulo 2³².

    It compiles to 32-bit arithmetic, but is no overflow that the debug mode would print.
    """
    return qd.u32(qd.u64(bits) * qd.u64(factor) + qd.u64(addend))


@func
def scramble(counter: Bits) -> Bits:
    """Hash 32 bits, by the output function of the PCG generator (O'Neill, 2014)."""
    state = wrapped(counter, qd.u32(747796405), qd.u32(2891336453))
    word = wrapped((state >> ((state >> 28) + qd.u32(4))) ^ state, qd.u32(277803737), qd.u32(0))
    return (word >> 22) ^ word


@func
def load_vec(values: Floats, at: int) -> Vec:
    """Read three consecutive floats."""
    first = at & LOW_BITS
    return vec(values[first], values[first + 1], values[first + 2])


@func
def reciprocal(direction: Any) -> Any:
    """Return 1 / direction, finite on every axis."""
    return 1.0 / qd.select(qd.abs(direction) < 1e-8, 1e-8, direction)


@func
def box_span(low: Vec, high: Vec, origin: Vec, inverse: Vec) -> tuple[float, float]:
    """Return where a ray enters and leaves a box. It misses if the first is the greater."""
    a, b = (low - origin) * inverse, (high - origin) * inverse
    near, far = lesser(a, b), greater(a, b)
    return largest(near), smallest(far)
