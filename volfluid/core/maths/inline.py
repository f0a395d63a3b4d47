"""Small functions that kernels inline: comparisons, bit tricks, hashing, and rays against boxes.

On x86 `qd.min` and `qd.max` of two variables take three instructions, since they look out for NaN.
`lesser` and `greater` take one, which halves the time of a ray's test against a box.
"""

from typing import Any

from volfluid.core.runtime import LOW_BITS, Bits, Floats, Vec, func, qd, vec

FAR = 1e30  # stands for an infinite distance, which fast math does not allow


@func
def lesser(a: Any, b: Any) -> Any:
    return qd.select(a < b, a, b)


@func
def greater(a: Any, b: Any) -> Any:
    return qd.select(a > b, a, b)


@func
def min_component(v: Vec) -> float:
    return float(lesser(lesser(v.x, v.y), v.z))


@func
def max_component(v: Vec) -> float:
    return float(greater(greater(v.x, v.y), v.z))


@func
def clamped(x: Any, low: Any, high: Any) -> Any:
    return lesser(greater(x, low), high)


@func
def shift_left(value: int, places: int) -> int:
    """Return `value` << `places` as unsigned, so that reaching the sign bit is no overflow."""
    return int(qd.u32(value) << qd.u32(places))


@func
def clear_lowest_bit(bits: int) -> int:
    return int(qd.u32(bits) & (qd.u32(bits) - qd.u32(1)))


@func
def lowest_bit(bits: int) -> int:
    """Return the index of the lowest bit that is set, or 32 if none is."""
    below_lowest = (qd.u32(bits) - qd.u32(1)) & ~qd.u32(bits)
    return int(qd.math.popcnt(below_lowest))


@func
def wrapping_multiply_add(bits: Bits, factor: Bits, addend: Bits) -> Bits:
    """Return bits x factor + addend, modulo 2³².

    It compiles to 32-bit arithmetic, but the debug mode does not report it as an overflow.
    """
    return qd.u32(qd.u64(bits) * qd.u64(factor) + qd.u64(addend))


@func
def pcg_hash(counter: Bits) -> Bits:
    """Hash 32 bits, by a step and the output function of the PCG generator (O'Neill, 2014)."""
    state = wrapping_multiply_add(counter, qd.u32(747796405), qd.u32(2891336453))
    shifted = (state >> ((state >> 28) + qd.u32(4))) ^ state
    word = wrapping_multiply_add(shifted, qd.u32(277803737), qd.u32(0))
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
def ray_box_interval(low: Vec, high: Vec, origin: Vec, inverse: Vec) -> tuple[float, float]:
    """Return the distances at which a ray enters and leaves a box, by the slab test.

    `inverse` is the `reciprocal` of its direction. It misses if the first distance is the greater.
    """
    to_low = (low - origin) * inverse
    to_high = (high - origin) * inverse
    near = lesser(to_low, to_high)
    far = greater(to_low, to_high)
    return max_component(near), min_component(far)
