"""Named arrays with time as their first axis, such as positions of the shape (T, N, 3)."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from volfluid.formats.checks import require_frames, require_room
from volfluid.formats.labels import first_named
from volfluid.formats.particles.format import FrameStack
from volfluid.formats.particles.point_cloud import PointCloud, seconds_in
from volfluid.formats.particles.vectors import POSITIONS

Shapes = Mapping[str, tuple[int, ...]]
# Returns each named array at its index, which is a frame's or () for all of it.
ReadArrays = Callable[[list[tuple[str, Any]]], list[NDArray[Any]]]


def trajectory_shape(shapes: Shapes) -> tuple[int, ...] | None:
    """Return the numbers of frames and of particles, or None if the arrays are one frame's."""
    vectors = [name for name, shape in shapes.items() if len(shape) == 3 and shape[2] in (2, 3)]
    positions = first_named(vectors, POSITIONS)
    if not positions and len(shapes) == len(vectors) == 1:  # a lone array needs no usual name
        positions = vectors[0]
    if positions:
        return shapes[positions][:2]

    # An array of the shape (T, N) for each axis.
    x_shape = shapes.get(first_named(shapes, ["x"]) or "", ())
    y_shape = shapes.get(first_named(shapes, ["y"]) or "", ())
    if x_shape == y_shape and len(x_shape) == 2 and x_shape[1] > 3:
        return x_shape
    return None


def trajectory(
    shapes: Shapes, read: ReadArrays, time_unit: float | None = None
) -> FrameStack | None:
    """Return the frames of some arrays, or None if they are one frame's.

    The file may state a `time_unit`, in seconds.
    """
    size = trajectory_shape(shapes)
    if size is None:
        return None
    frames, count = size
    require_frames(frames)

    one_per_frame = [name for name, shape in shapes.items() if shape == (frames,)]
    clock = first_named(one_per_frame, ("time", "times", "t"))
    moving = {name: shape[1:] for name, shape in shapes.items() if shape[:2] == size}
    fixed = {  # single numbers, and attributes that are the same in every frame
        name: shape
        for name, shape in shapes.items()
        if name not in moving and name != clock and shape[:1] in ((), (count,))
    }
    require_room(moving | fixed)

    times = None
    if clock:
        times = (read([(clock, ())])[0].astype(float) * seconds_in(clock, time_unit)).tolist()

    def frame(index: int) -> PointCloud:
        wanted = [*((name, index) for name in moving), *((name, ()) for name in fixed)]
        cloud = PointCloud.from_named(dict(zip([*moving, *fixed], read(wanted), strict=True)))
        cloud.time = times[index] if times else None
        return cloud

    return FrameStack(frames, frame, times)
