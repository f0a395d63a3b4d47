"""Pieces for `@simd` kernels. A vector of lanes holds eight items on the CPU, and one on a GPU."""

from typing import Any

from volfluid.core.runtime import (
    LOW_BITS,
    Floats,
    Static,
    Vec,
    func,
    on_gpu,
    per_task,
    qd,
    vec,
)

LANES = 8


@func
def spread(value: float) -> Any:
    """Return `value` in every lane."""
    return qd.Vector([value] * qd.static(per_task(LANES)))


@func
def counting(first: int) -> Any:
    """Return `first` and the numbers after it."""
    return float(first) + qd.Vector([float(k) for k in qd.static(range(per_task(LANES)))])


@func
def load_lanes(values: Floats, at: int) -> Any:
    first = at & LOW_BITS
    return qd.Vector([values[first + k] for k in qd.static(range(per_task(LANES)))])


@func
def read_lanes(values: Static, at: int) -> Any:
    """As `load_lanes`, from `Octets`. `at` counts numbers, and on the CPU must start a row."""
    if qd.static(on_gpu()):
        return qd.Vector([values[at >> 3][at & 7]])
    else:  # noqa: RET505 - Quadrants would compile what follows too
        return values[at >> 3]


@func
def write_lanes(values: Static, at: int, lanes: Any) -> None:
    if qd.static(on_gpu()):
        values[at >> 3][at & 7] = lanes[0]
    else:
        values[at >> 3] = lanes


@func
def total(lanes: Any) -> float:
    """Sum the lanes, by halves."""
    found = lanes[0]
    if qd.static(lanes.n > 1):
        half = lanes[:4] + lanes[4:]
        quarter = half + half.zwxy
        found = quarter.x + quarter.y
    return float(found)


@func
def totals(x: Any, y: Any, z: Any) -> Vec:
    return vec(total(x), total(y), total(z))


@func
def magnitude(lanes: Any) -> Any:
    return qd.select(lanes > 0.0, lanes, 0.0 - lanes)


@func
def square_root(lanes: Any) -> Any:
    """Return each lane's square root. On CUDA, `qd.sqrt` of a whole vector ends the process."""
    if qd.static(on_gpu()):
        return qd.Vector([qd.sqrt(lanes[0])])
    else:  # noqa: RET505 - Quadrants would compile what follows too
        return qd.sqrt(lanes)


@func
def saturated(lanes: Any) -> Any:
    return qd.min(qd.max(lanes, 0.0), 1.0)


@func
def smoothstep(lanes: Any, low: float, high: float) -> Any:
    t = saturated((lanes - low) * (1.0 / (high - low)))
    return t * t * (3.0 - 2.0 * t)


@func
def part_of(rows: Static, i: int, first: Static = 0) -> Vec:
    """Read three components of a row of `Vectors` or `Symmetrics`."""
    return vec(rows[i][first], rows[i][first + 1], rows[i][first + 2])


@func
def set_part(rows: Static, i: int, value: Vec, first: Static = 0) -> None:
    for k in qd.static(range(3)):
        rows[i][first + k] = value[k]
