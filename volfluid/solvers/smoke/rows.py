"""Reading and writing runs of a dense field along its last axis, for `@simd` kernels.

A run is a vector of lanes: eight values on the CPU, and one on a GPU. At a row's end it has lanes
to spare, which read whatever follows and are never written.
"""

from typing import Any

from volfluid.core.maths.inline import clamped
from volfluid.core.maths.lanes import LANES, broadcast, load_lanes
from volfluid.core.runtime import LOW_BITS, Cost, Floats, Static, func, per_task, qd, schedule


def run_length() -> int:
    """Return the number of lanes in a run. Call it in `qd.static`."""
    return per_task(LANES)


@func
def schedule_rows(is_3d: Static) -> None:
    """Schedule a loop over a field's rows, of which a 2D one has few and long ones."""
    if qd.static(is_3d):
        schedule(Cost.HEAVY)
    else:
        schedule(Cost.ROW)


@func
def read_run(values: Floats, at: int) -> Any:
    """Read consecutive values. Lanes beyond either end of the tensor get that end's value."""
    last = values.shape[0] - 1
    run = broadcast(0.0)
    if 0 <= at <= last + 1 - qd.static(run_length()):
        run = load_lanes(values, at)
    else:
        run = qd.Vector([values[clamped(at + k, 0, last)] for k in qd.static(range(run_length()))])
    return run


@func
def write_run(values: Floats, at: int, room: int, run: Any) -> None:
    """Write consecutive values, but no more than the `room` that is left in their row."""
    first = at & LOW_BITS
    if room >= qd.static(run_length()):
        for k in qd.static(range(run_length())):
            values[first + k] = run[k]
    else:
        for k in qd.static(range(run_length() - 1)):
            if k < room:
                values[first + k] = run[k]
