"""Functions for `@simd` kernels, whose vectors lack some of the usual operations.

A vector of *lanes* holds one value of each of eight items on the CPU, and of one item on a GPU.
"""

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
def broadcast(value: float) -> Any:
    """Return `value` in every lane."""
    return qd.Vector([value] * qd.static(per_task(LANES)))


@func
def lane_indices(first: int) -> Any:
    """Return `first`, `first` + 1 and so on in the lanes, as floats."""
    return float(first) + qd.Vector([float(k) for k in qd.static(range(per_task(LANES)))])


@func
def load_lanes(values: Floats, at: int) -> Any:
    """Read consecutive floats of a flat tensor, from any index."""
    first = at & LOW_BITS
    return qd.Vector([values[first + k] for k in qd.static(range(per_task(LANES)))])


@func
def read_lanes(values: Static, at: int) -> Any:
    """As `load_lanes`, from `Octets`. `at` counts floats, and on the CPU must start a row."""
    if qd.static(on_gpu()):
        return qd.Vector([values[at >> 3][at & 7]])
    else:  # noqa: RET505 - Quadrants would compile what follows too
        return values[at >> 3]


@func
def write_lanes(values: Static, at: int, lanes: Any) -> None:
    """Write what `read_lanes` would read."""
    if qd.static(on_gpu()):
        values[at >> 3][at & 7] = lanes[0]
    else:
        values[at >> 3] = lanes


@func
def sum_lanes(lanes: Any) -> float:
    """Sum the lanes, by halves."""
    total = lanes[0]
    if qd.static(lanes.n > 1):
        half = lanes[:4] + lanes[4:]
        quarter = half + half.zwxy
        total = quarter.x + quarter.y
    return float(total)


@func
def sum_lanes_by_axis(axes: list[Any]) -> Vec:
    """Sum vectors that are given as lanes of x, lanes of y and lanes of z."""
    return vec(sum_lanes(axes[0]), sum_lanes(axes[1]), sum_lanes(axes[2]))


@func
def abs_lanes(lanes: Any) -> Any:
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
    """Clamp each lane to between 0 and 1."""
    return qd.min(qd.max(lanes, 0.0), 1.0)


@func
def smoothstep(lanes: Any, low: float, high: float) -> Any:
    t = saturated((lanes - low) * (1.0 / (high - low)))
    return t * t * (3.0 - 2.0 * t)


@func
def read_vec(rows: Static, i: int, first: Static = 0) -> Vec:
    """Read three components of a row of `Vectors` or `Symmetrics`, which is not aligned."""
    return vec(rows[i][first], rows[i][first + 1], rows[i][first + 2])


@func
def write_vec(rows: Static, i: int, value: Vec, first: Static = 0) -> None:
    """Write what `read_vec` would read."""
    for k in qd.static(range(3)):
        rows[i][first + k] = value[k]
