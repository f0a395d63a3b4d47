"""Named arrays with time as their first axis, such as positions of the shape (T, N, 3)."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from volfluid.core.limits import require_memory
from volfluid.formats.labels import first_named
from volfluid.formats.particles.cloud import Cloud, require_count, seconds_in
from volfluid.formats.particles.format import Stack, require_frames
from volfluid.formats.particles.vectors import POSITIONS

Shapes = Mapping[str, tuple[int, ...]]
# Returns each named array at its index, which is a frame's or () for all of it.
ReadArrays = Callable[[list[tuple[str, Any]]], list[NDArray[Any]]]


def require_room(shapes: Shapes) -> None:
    """Refuse a frame's arrays if they are too large, whatever room they take in the file."""
    require_count(max((max(shape, default=0) for shape in shapes.values()), default=0), 0, 0)
    require_memory(16 * sum(map(math.prod, shapes.values())), "reading it", "split the file")


def trajectory_shape(shapes: Shapes) -> tuple[int, ...] | None:
    """Return the numbers of frames and of particles, or None if the arrays are one frame's."""
    vectors = [name for name, shape in shapes.items() if len(shape) == 3 and shape[2] in (2, 3)]
    if key := first_named(vectors, POSITIONS) or (len(shapes) == 1 and next(iter(vectors), None)):
        return shapes[key][:2]
    x, y = (shapes.get(first_named(shapes, [axis]) or "", ()) for axis in "xy")
    return x if x == y and len(x) == 2 and x[1] > 3 else None


def trajectory(shapes: Shapes, read: ReadArrays, time_unit: float | None = None) -> Stack | None:
    """Return the frames of some arrays, or None if they are one frame's.

    The file may state a `time_unit`, in seconds.
    """
    if (size := trajectory_shape(shapes)) is None:
        return None
    frames, count = size
    require_frames(frames)
    moving = {name: shape[1:] for name, shape in shapes.items() if shape[:2] == size}
    clock = first_named((n for n in shapes if shapes[n] == (frames,)), ("time", "times", "t"))
    fixed = {
        n: s for n, s in shapes.items() if n not in (*moving, clock) and s[:1] in ((), (count,))
    }
    require_room(moving | fixed)
    times = None
    if clock:
        times = (read([(clock, ())])[0].astype(float) * seconds_in(clock, time_unit)).tolist()

    def frame(index: int) -> Cloud:
        wanted = [*((name, index) for name in moving), *((name, ()) for name in fixed)]
        cloud = Cloud.from_named(dict(zip([*moving, *fixed], read(wanted), strict=True)))
        cloud.time = times[index] if times else None
        return cloud

    return Stack(frames, frame, times)
