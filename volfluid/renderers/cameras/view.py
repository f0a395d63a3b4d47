"""A view: the camera, or a light that looks at the scene, as kernels read it."""

import math
from dataclasses import dataclass

import numpy as np

from volfluid.core.runtime import Vec, Vec2, func, qd, vec, vec2
from volfluid.solids.transforms import Array, pose

Size = tuple[int, int]  # of a picture: its width and its height in pixels


@dataclass
class View:
    """A perspective or an orthographic projection, with a thin lens.

    Row 0 is on top, and pixel (x, y) has its centre at (x + ½, y + ½). A depth is measured along
    `forward`.
    """

    position: Vec
    right: Vec
    up: Vec
    forward: Vec
    focal: float  # pixels per unit of length: at a depth of 1, or at any depth if parallel
    width: int
    height: int
    parallel: int = 0  # 1 if it is orthographic
    shift_x: float = 0.0  # the lens shift, in heights of the picture
    shift_y: float = 0.0
    pixel_aspect: float = 1.0  # a pixel's width over its height
    aperture: float = 0.0  # the lens's radius
    focus: float = 1.0  # the depth that is sharp


def make_view(position: Array, axes: Array, focal: float, size: Size, parallel: bool) -> View:
    """Return a view with no lens. The rows of the (3, 3) `axes` are right, up and forward."""
    right, up, forward = map(tuple, axes.tolist())
    return View(tuple(position.tolist()), right, up, forward, focal, *size, int(parallel))


def focal_length(fov: float, height: int) -> float:
    """Return the focal length in pixels, for a vertical field of view in degrees."""
    return height / 2 / math.tan(math.radians(fov) / 2)


def intrinsics(view: View) -> tuple[float, float, float, float]:
    """Return fx, fy, cx and cy in pixels, from the picture's top left corner."""
    cx = view.width / 2 - view.shift_x * view.height
    cy = (0.5 + view.shift_y) * view.height
    return view.focal / view.pixel_aspect, view.focal, cx, cy


def to_world(view: View) -> Array:
    """Return the (4, 4) pose of a camera that looks along its -z, with +y up, as in OpenGL."""
    back = np.negative(view.forward)
    return pose(view.position, np.stack([view.right, view.up, back], 1))


@func
def _principal_point(view: View) -> tuple[float, float]:
    """Return the column and the row of the view's axis. `intrinsics` has them for the host."""
    column = 0.5 * view.width - view.shift_x * view.height
    row = (0.5 + view.shift_y) * view.height
    return column, row


@func
def pixel_ray(view: View, column: float, row: float) -> tuple[Vec, Vec]:
    """Return the origin of the ray at image coordinates, and its step per unit of depth."""
    principal_column, principal_row = _principal_point(view)
    rightward = (column - principal_column) * view.pixel_aspect
    upward = principal_row - row
    off_axis = (rightward * view.right + upward * view.up) / view.focal

    origin = view.position
    step = view.forward + off_axis
    if view.parallel:
        origin = view.position + off_axis
        step = view.forward
    return origin, step


@func
def lens_ray(view: View, column: float, row: float, u: float, v: float) -> tuple[Vec, Vec]:
    """As `pixel_ray`, from the point of the lens that two uniform numbers choose."""
    origin, step = pixel_ray(view, column, row)
    if view.aperture > 0.0:
        angle = 2 * math.pi * v
        on_lens = qd.cos(angle) * view.right + qd.sin(angle) * view.up
        on_lens *= view.aperture * qd.sqrt(u)
        origin += on_lens
        step -= on_lens / view.focus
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

    principal_column, principal_row = _principal_point(view)
    column = offset.dot(view.right) * scale / view.pixel_aspect + principal_column
    row = -offset.dot(view.up) * scale + principal_row
    return vec(column, row, depth)


@func
def rook_offset(index: int, count: int) -> Vec2:
    """Return one of `count` places in a pixel, from 0 to 1. No two share a row or a column.

    It is an n-rooks pattern for any count that 3 does not divide. At 4 it is not the rotated grid
    that the Whitted integrator takes, whose places come from the host.
    """
    row = (3 * index + 1) % count
    return vec2((index + 0.5) / count, (row + 0.5) / count)
