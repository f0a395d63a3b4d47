"""The default camera, which frames a run."""

import math

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.scene.defaults.rounding import round_point
from volfluid.scene.tables.camera import CameraTable

Array = NDArray[np.float64]

# The view's angles from straight ahead, and the share of the picture's width or height that the
# run takes. They are chosen by eye.
_AZIMUTH = math.radians(24)
_ELEVATION = math.radians(24)
_FILL = 0.94
_DEEP = 1.5  # the depth over the width, beyond which a run is seen from its side
_CENTRING_STEPS = 8
_CENTRING_GAIN = 0.4  # 0.5 would move the aim by the whole offset of the picture's middle
_USUAL_FOCAL_LENGTH = 0.05  # metres


def _view_axes(extent: Array, is_slab: bool) -> Array:
    """Return the rows right, up and back of a view of the long side of a box of this `extent`."""
    azimuth = 0.0 if is_slab else _AZIMUTH
    elevation = 0.0 if is_slab else _ELEVATION
    if extent[2] > _DEEP * extent[0]:
        azimuth += math.pi / 2

    right = np.array([math.cos(azimuth), 0.0, -math.sin(azimuth)])
    back = math.cos(elevation) * np.cross(right, [0, 1, 0]) + [0, math.sin(elevation), 0]
    return np.stack([right, np.cross(back, right), back])


def _check_aperture(aperture: float, focus: float) -> None:
    """Refuse a lens that is wider than its focal distance. It was likely meant as an f-number."""
    if aperture > focus / 2:
        radius = _USUAL_FOCAL_LENGTH / 2 / aperture
        raise InputError(
            f"camera.aperture: a lens of radius {aperture:g} m is too wide to focus at "
            f"{focus:.3g} m; a 50 mm lens at f/{aperture:g} has a radius of {radius:.2g}"
        )


def framing_camera(
    camera: CameraTable, points: Array, aspect: float, *, is_slab: bool
) -> CameraTable:
    """Fill in a view of the long side of (N, 3) `points`, from as near as shows them all.

    The view is from above and aside, but straight at a slab. `aspect` is width over height.
    """
    bounds = np.array([points.min(0), points.max(0)])
    extent = bounds[1] - bounds[0]
    axes = _view_axes(extent, is_slab)
    half_film = math.tan(math.radians(camera.fov) / 2) * _FILL * np.array([aspect, 1.0])
    may_aim = camera.look_at is None and camera.position is None and not camera.orbit

    # Perspective makes the near side larger, so the aim is moved until the picture is centred.
    look_at = np.array(camera.look_at or bounds.mean(0))
    for _ in range(_CENTRING_STEPS):
        in_view = (points - look_at) @ axes.T
        sideways = in_view[:, :2]
        toward_camera = in_view[:, 2:]
        distance = (np.abs(sideways) / half_film + toward_camera).max()
        if may_aim:
            on_film = sideways / (distance - toward_camera)
            lopsidedness = on_film.min(0) + on_film.max(0)
            look_at = look_at + _CENTRING_GAIN * distance * lopsidedness @ axes[:2]

    size = float(extent.max())
    position = camera.position or round_point(look_at + distance * axes[2], size)
    _check_aperture(camera.aperture, camera.focus or math.dist(position, look_at))
    return camera.filled_in(position=position, look_at=round_point(look_at, size))
