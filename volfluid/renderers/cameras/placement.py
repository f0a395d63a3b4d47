"""Where the camera is at a given time, by its keyframes and its orbit."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from volfluid.core.errors import InputError
from volfluid.renderers.cameras.view import (
    Size,
    View,
    focal_length,
    intrinsics,
    make_view,
    to_world,
)
from volfluid.scene.keyframes import Track
from volfluid.scene.memo import memoized_on_argument
from volfluid.scene.settings import CameraSettings
from volfluid.solids.transforms import Array, euler_matrix, view_basis


class Aim(NamedTuple):
    """The camera at one time, in metres in the world."""

    position: Array
    look_at: Array
    fov: float  # vertical, in degrees


@memoized_on_argument
def _track(camera: CameraSettings) -> Track:
    """Return the curve through the camera's keyframes: a position, a target and a field of view."""
    times = [keyframe.time for keyframe in camera.keyframes]
    rows = [[*keyframe.position, *keyframe.look_at, keyframe.fov] for keyframe in camera.keyframes]
    return Track(times, rows)


def camera_at(camera: CameraSettings, time: float) -> Aim:
    """Return where the camera is and what it looks at, at a time in seconds."""
    if camera.keyframes:
        row = _track(camera)(time)
        aim = Aim(row[:3], row[3:6], float(row[6]))
    else:
        aim = Aim(np.array(camera.position), np.array(camera.look_at), float(camera.fov))

    offset = aim.position - aim.look_at
    if not np.linalg.norm(offset) > 0:
        raise InputError(f"at {time:g} s the camera is at its look_at; move one of the two")
    orbit = euler_matrix([0, camera.orbit * time, 0])
    return aim._replace(position=aim.look_at + orbit @ offset)


def camera_view(
    camera: CameraSettings, time: float, size: Size, to_local: Callable[[Array], Array] = np.array
) -> View:
    """Return the camera's view at a time. `to_local` converts points from the world."""
    position, look_at, fov = camera_at(camera, time)
    axes = euler_matrix([0, 0, -camera.roll]) @ view_basis(look_at - position)
    view = make_view(to_local(position), axes, focal_length(fov, size[1]), size, parallel=False)
    view.shift_x, view.shift_y = camera.shift
    view.pixel_aspect = camera.pixel_aspect

    if camera.aperture:
        distance = float(np.linalg.norm(look_at - position))
        units_per_metre = float(np.linalg.norm(to_local(look_at) - to_local(position)) / distance)
        focus = camera.focus or distance
        view.focus = units_per_metre * focus
        view.aperture = units_per_metre * camera.aperture
    return view


def held_still(camera: CameraSettings, time: float) -> CameraSettings:
    """Return a camera that does not move, and stands where `camera` is at a time."""
    aim = camera_at(camera, time)
    if not (camera.orbit or camera.keyframes):
        return camera
    position = tuple(aim.position.tolist())
    look_at = tuple(aim.look_at.tolist())
    return replace(camera, position=position, look_at=look_at, fov=aim.fov, orbit=0.0, keyframes=())


def camera_matrices(camera: CameraSettings, time: float, size: Size) -> dict[str, object]:
    """Describe the camera for another renderer, as an entry of cameras.json."""
    aim = camera_at(camera, time)
    view = camera_view(camera, time, size)
    fx, fy, cx, cy = intrinsics(view)
    return {
        "position": aim.position.tolist(),
        "look_at": aim.look_at.tolist(),
        "fov": aim.fov,
        "camera_to_world": to_world(view).tolist(),
        "intrinsics": [[fx, 0, cx], [0, fy, cy], [0, 0, 1]],
    }
