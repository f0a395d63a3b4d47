"""A camera that a program places, as `vf.Camera`."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.errors import InputError, OverrideError
from volfluid.core.particles import Values, as_tensor
from volfluid.core.pytorch.modes import notice_detached, wants_gradient
from volfluid.core.pytorch.snapshots import Derived
from volfluid.renderers.cameras.view import Size
from volfluid.scene.loader import load_scene
from volfluid.scene.tables.camera import CameraTable
from volfluid.solids.transforms import view_basis

T = TypeVar("T")
_FROM_THE_SCENE = "shutter", "aperture", "focus"  # unless the camera gives them
_ROTATION_TOLERANCE = 1e-3  # so that a matrix may have been printed with a few digits


def _matrix(name: str, values: Values, *shapes: tuple[int, int]) -> NDArray[np.float64]:
    """Return the argument of that `name`, if it is finite and has one of the `shapes`."""
    matrix = as_tensor(values).detach().cpu().double().numpy()
    if matrix.shape not in shapes or not np.isfinite(matrix).all():
        raise InputError(f"{name}: expected {shapes[0]} finite numbers, got {matrix.shape}")
    return matrix


def _checked_table(keys: Mapping[str, object]) -> CameraTable:
    """Return `[camera]`, with the checks and the messages that a scene's has."""
    try:
        return load_scene(None, {"camera": keys}).camera
    except OverrideError as error:
        raise InputError(error.problem) from None


def _aimed_table(
    position: Values, look_at: Values, fov: float | Tensor, lens: Mapping[str, object]
) -> CameraTable:
    """Return `[camera]` with the values that the arguments of `Camera` have now."""
    pose = {"position": position, "look_at": look_at, "fov": fov}
    plain = {key: one.detach() if isinstance(one, Tensor) else one for key, one in pose.items()}
    return _checked_table({**plain, **lens})


def _matrix_table(camera_to_world: Tensor, intrinsics: Tensor, size: Size) -> CameraTable:
    """Return `[camera]` with the values that the arguments of `Camera.from_matrix` have now."""
    pose = _matrix("camera_to_world", camera_to_world, (4, 4), (3, 4))[:3]
    rotation = pose[:, :3]
    position = pose[:, 3]
    is_orthonormal = np.allclose(rotation.T @ rotation, np.eye(3), atol=_ROTATION_TOLERANCE)
    if not is_orthonormal or np.linalg.det(rotation) < 0:
        raise InputError("camera_to_world: expected a rotation and a shift, with no scale")

    (fx, skew, cx), (_, fy, cy), last_row = _matrix("intrinsics", intrinsics, (3, 3)).tolist()
    if min(fx, fy) <= 0 or skew or last_row != [0, 0, 1]:
        raise InputError("intrinsics: expected [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels")

    width, height = size
    forward = -rotation[:, 2]
    level_right, level_up, _ = view_basis(forward)
    right = rotation[:, 0]
    roll = math.atan2(right @ level_up, right @ level_right)
    return _checked_table(
        {
            "position": position,
            "look_at": position + forward,
            "fov": math.degrees(2 * math.atan(height / 2 / fy)),
            "roll": math.degrees(roll),
            "shift": ((width / 2 - cx) / height, cy / height - 0.5),
            "pixel_aspect": fy / fx,
        }
    )


def _whole_pixels(size: Sequence[int]) -> Size:
    numbers = as_tensor(size)
    if numbers.shape != (2,) or not bool((numbers >= 1).all()):
        raise InputError(f"size: expected a width and a height in pixels, got {size}")
    return int(numbers[0]), int(numbers[1])


def _followed_or_copied(value: T) -> T:
    """Return a tensor as it is, so that a camera follows it, and a copy of anything else."""
    return value if isinstance(value, Tensor) else copy.copy(value)


class Camera:
    """A camera in the world: metres, with y up. The arguments are the keys of `[camera]`.

    Pictures have gradients for a `position`, a `look_at`, a `fov` or a pose that is a tensor, and
    the camera follows that tensor when it is changed in place. Where `shutter`, `aperture` or
    `focus` is not given, the scene's holds.

    Attributes:
        size: the (width, height) that `render` uses by default, or None.
    """

    __slots__ = "_source", "_tensors", "size"  # so that setting, say, `.fov` is an error

    def __init__(
        self,
        position: Values,
        look_at: Values,
        fov: float | Tensor = 35.0,
        *,
        roll: float = 0.0,
        shift: tuple[float, float] = (0.0, 0.0),
        pixel_aspect: float = 1.0,
        shutter: float | None = None,
        aperture: float | None = None,
        focus: float | None = None,
    ) -> None:
        pose = {"position": position, "look_at": look_at, "fov": fov}
        lens = {
            "roll": roll,
            "shift": shift,
            "pixel_aspect": pixel_aspect,
            "shutter": shutter,
            "aperture": aperture,
            "focus": focus,
        }
        for key, value in lens.items():
            if wants_gradient(value):
                raise InputError(
                    f"camera.{key}: has no gradient, unlike position, look_at and fov; detach it"
                )

        self.size: Size | None = None
        arguments = [_followed_or_copied(value) for value in pose.values()]
        self._source = Derived(_aimed_table, *arguments, lens)
        self._tensors = {
            f"camera.{key}": value for key, value in pose.items() if isinstance(value, Tensor)
        }

    @property
    def _table(self) -> CameraTable:
        return self._source.current()

    @classmethod
    def from_matrix(
        cls, camera_to_world: Values, intrinsics: Values, size: Sequence[int]
    ) -> "Camera":
        """Make a camera from its (4, 4) pose and its (3, 3) intrinsics at (width, height).

        As in cameras.json and OpenGL, it looks along its -z with +y up. For a pose from OpenCV or
        COLMAP, negate the second and third columns.
        """
        pose = as_tensor(camera_to_world)
        pixels = as_tensor(intrinsics)
        camera = cls.__new__(cls)
        camera.size = _whole_pixels(size)
        camera._source = Derived(_matrix_table, pose, pixels, camera.size)
        camera._tensors = {"camera_to_world": pose}
        notice_detached("the intrinsics", "give a tensor as fov to vf.Camera", pixels)
        return camera

    def __repr__(self) -> str:
        table = self._table
        return f"Camera(position={table.position}, look_at={table.look_at}, fov={table.fov:g})"


def camera_tensors(camera: Camera) -> dict[str, Tensor]:
    """Return the tensors that the camera was made from, by their keys."""
    return camera._tensors


def camera_table(camera: Camera, own: CameraTable, middle: Sequence[float]) -> CameraTable:
    """Return `camera` as `[camera]`, in place of a scene's `own`. The liquid is around `middle`.

    The lighting's detail suits the distance to `look_at`. A matrix gives no such distance, so that
    camera looks at a point that is as far away as the liquid.
    """
    table = camera._table
    not_given = [key for key in _FROM_THE_SCENE if key not in table.model_fields_set]
    table = table.model_copy(update={key: getattr(own, key) for key in not_given})
    is_from_matrix = camera.size is not None
    if not is_from_matrix:
        return table

    position = np.array(table.position)
    distance = float(np.linalg.norm(middle - position)) or 1.0
    look_at = position + distance * (table.look_at - position)
    return table.model_copy(update={"look_at": tuple(look_at.tolist())})
