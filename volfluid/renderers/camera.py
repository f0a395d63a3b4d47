"""The camera at a given time, and the views that pictures and shadow maps are made from."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.runtime import Vec, func, qd, vec
from volfluid.scene.keyframes import Track, cached_by_identity
from volfluid.scene.look import Camera
from volfluid.solids.shapes import Array, basis, euler, pose


@dataclass
class View:
    """A perspective or a parallel view. Pixel (x, y) has its centre at (x + ½, y + ½)."""

    position: Vec
    right: Vec
    up: Vec
    forward: Vec
    focal: float  # pixels per unit of length: at a depth of 1, or at any depth if parallel
    width: int
    height: int
    parallel: int = 0
    shift_x: float = 0.0  # as `Camera.shift`
    shift_y: float = 0.0
    pixel_aspect: float = 1.0
    aperture: float = 0.0  # the lens's radius
    focus: float = 1.0  # the depth that is sharp


def make_view(
    position: Array, axes: Array, focal: float, size: tuple[int, int], parallel: bool
) -> View:
    right, up, forward = map(tuple, axes.tolist())
    return View(tuple(position.tolist()), right, up, forward, focal, *size, int(parallel))


@cached_by_identity
def _route(camera: Camera) -> Track:
    keys = camera.keyframes
    rows = [
        np.hstack(
            [
                key.position or camera.position or (),
                key.look_at or camera.look_at or (),
                key.fov or camera.fov,
            ]
        )
        for key in keys or [camera]
    ]
    return Track([key.time for key in keys] or [0.0], rows)


def camera_at(camera: Camera, time: float) -> tuple[Array, Array, float]:
    """Return the position, the point looked at and the vertical field of view in degrees."""
    if camera.keyframes:
        position, look_at, (fov,) = np.split(_route(camera)(time), [3, 6])
    else:
        position, look_at, fov = np.array(camera.position), np.array(camera.look_at), camera.fov
    if not np.linalg.norm(position - look_at) > 0:
        raise InputError(f"at {time:g} s the camera is at its look_at; move one of the two")
    return look_at + euler([0, camera.orbit * time, 0]) @ (position - look_at), look_at, float(fov)


def focal_length(fov: float, height: int) -> float:
    return height / 2 / math.tan(math.radians(fov) / 2)


def camera_view(
    camera: Camera, time: float, size: tuple[int, int], local: Callable[[Array], Array] = np.array
) -> View:
    """Return the camera's view at a time. `local` converts its position from the world."""
    position, look_at, fov = camera_at(camera, time)
    axes = euler([0, 0, -camera.roll]) @ basis(look_at - position)
    view = make_view(local(position), axes, focal_length(fov, size[1]), size, False)
    (view.shift_x, view.shift_y), view.pixel_aspect = camera.shift, camera.pixel_aspect
    if camera.aperture:
        scale = float(
            np.linalg.norm(local(look_at) - local(position)) / np.linalg.norm(look_at - position)
        )
        view.focus = scale * (camera.focus or float(np.linalg.norm(look_at - position)))
        view.aperture = scale * camera.aperture
    return view


def held_still(camera: Camera, time: float) -> Camera:
    """Return a camera that does not move, and stands where `camera` is at a time."""
    position, look_at, fov = camera_at(camera, time)
    pose = {"position": tuple(position.tolist()), "look_at": tuple(look_at.tolist()), "fov": fov}
    moves = camera.orbit or camera.keyframes
    return camera.model_copy(update=pose | {"orbit": 0.0, "keyframes": ()}) if moves else camera


def intrinsics(view: View) -> tuple[float, float, float, float]:
    """Return fx, fy, cx and cy in pixels, from the picture's top left corner."""
    cx, cy = view.width / 2 - view.shift_x * view.height, (0.5 + view.shift_y) * view.height
    return view.focal / view.pixel_aspect, view.focal, cx, cy


def to_world(view: View) -> Array:
    """Return the (4, 4) pose of a camera that looks along its -z, with +y up, as in OpenGL."""
    return pose(view.position, np.stack([view.right, view.up, view.forward], 1) * [1, 1, -1])


def camera_matrices(camera: Camera, time: float, size: tuple[int, int]) -> dict[str, object]:
    """Describe the camera for another renderer."""
    position, look_at, fov = camera_at(camera, time)
    fx, fy, cx, cy = intrinsics(view := camera_view(camera, time, size))
    return {
        "position": position.tolist(),
        "look_at": look_at.tolist(),
        "fov": fov,
        "camera_to_world": to_world(view).tolist(),
        "intrinsics": [[fx, 0, cx], [0, fy, cy], [0, 0, 1]],
    }


@func
def pixel_ray(view: View, column: float, row: float) -> tuple[Vec, Vec]:
    """Return the origin of the ray at image coordinates, and its step per unit of depth."""
    across = (column - (0.5 * view.width - view.shift_x * view.height)) * view.pixel_aspect
    aside = (
        across * view.right + ((0.5 + view.shift_y) * view.height - row) * view.up
    ) / view.focal
    origin, step = view.position, view.forward + aside
    if view.parallel:
        origin, step = view.position + aside, view.forward
    return origin, step


@func
def lens_ray(view: View, column: float, row: float, u: float, v: float) -> tuple[Vec, Vec]:
    """As `pixel_ray`, from the point of the lens that two uniform numbers choose."""
    origin, step = pixel_ray(view, column, row)
    if view.aperture > 0.0:
        aside = qd.cos(2 * math.pi * v) * view.right + qd.sin(2 * math.pi * v) * view.up
        aside *= view.aperture * qd.sqrt(u)
        origin, step = origin + aside, step - aside / view.focus
    return origin, step


@func
def blur_radius(view: View, depth: float) -> float:
    """Return the circle of confusion's radius in pixels. It is negative nearer than the focus."""
    return view.focal * view.aperture * (1.0 / view.focus - 1.0 / depth)


@func
def project(view: View, point: Vec) -> Vec:
    """Return a point's column, row and depth."""
    offset = point - view.position
    depth = offset.dot(view.forward)
    scale = qd.select(view.parallel, view.focal, view.focal / qd.max(depth, 1e-6))
    column, row = offset.dot(view.right) * scale, -offset.dot(view.up) * scale
    column = column / view.pixel_aspect + (0.5 * view.width - view.shift_x * view.height)
    return vec(column, row + (0.5 + view.shift_y) * view.height, depth)
