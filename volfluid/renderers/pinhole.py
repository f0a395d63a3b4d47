"""A camera that a program places, as `vf.Camera`."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.host import notice_detached
from volfluid.core.particles import Values, as_tensor
from volfluid.scene import look
from volfluid.scene.loader import load_scene
from volfluid.solids.shapes import basis

_EXPOSING = "shutter", "aperture", "focus"


def _matrix(name: str, values: Values, *shapes: tuple[int, int]) -> NDArray[np.float64]:
    matrix = as_tensor(values).detach().cpu().double().numpy()
    if matrix.shape not in shapes or not np.isfinite(matrix).all():
        raise InputError(f"{name}: expected {shapes[0]} finite numbers, got {matrix.shape}")
    return matrix


class Camera:
    """A camera in the world: metres, with y up. The arguments are the keys of `[camera]`.

    Pictures have gradients for a `position`, a `look_at`, a `fov` or a pose that is a tensor.
    Where `shutter`, `aperture` or `focus` is not given, the scene's holds.

    Attributes:
        size: the (width, height) that `render` uses by default, or None.
    """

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
        keys = {"position": position, "look_at": look_at, "fov": fov, "roll": roll, "shift": shift}
        lens = {
            "pixel_aspect": pixel_aspect,
            "shutter": shutter,
            "aperture": aperture,
            "focus": focus,
        }
        try:
            self._table = load_scene(None, {"camera": keys | lens}).camera
        except InputError as error:
            raise InputError(str(error).removeprefix("--set ")) from None
        self.size: tuple[int, int] | None = None
        given = {f"camera.{key}": keys[key] for key in ("position", "look_at", "fov")}
        self._tensors = {key: one for key, one in given.items() if isinstance(one, Tensor)}

    @classmethod
    def from_matrix(
        cls, camera_to_world: Values, intrinsics: Values, size: Sequence[int]
    ) -> "Camera":
        """Make a camera from its (4, 4) pose and its (3, 3) intrinsics at (width, height).

        As in cameras.json and OpenGL, it looks along its -z with +y up. For a pose from OpenCV or
        COLMAP, negate the second and third columns.
        """
        pose = _matrix("camera_to_world", camera_to_world, (4, 4), (3, 4))[:3]
        (fx, skew, cx), (_, fy, cy), last = _matrix("intrinsics", intrinsics, (3, 3)).tolist()
        turn, position, (width, height) = pose[:, :3], pose[:, 3], size
        if not np.allclose(turn.T @ turn, np.eye(3), atol=1e-3) or np.linalg.det(turn) < 0:
            raise InputError("camera_to_world: expected a rotation and a shift, with no scale")
        if min(fx, fy, width, height) <= 0 or skew or last != [0, 0, 1]:
            raise InputError("intrinsics: expected [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] in pixels")
        right, up, _ = basis(-turn[:, 2])
        camera = cls(
            position,
            position - turn[:, 2],
            math.degrees(2 * math.atan(height / 2 / fy)),
            roll=math.degrees(math.atan2(turn[:, 0] @ up, turn[:, 0] @ right)),
            shift=((width / 2 - cx) / height, cy / height - 0.5),
            pixel_aspect=fy / fx,
        )
        camera.size = int(width), int(height)
        camera._tensors = {"camera_to_world": as_tensor(camera_to_world)}
        notice_detached(
            "the intrinsics", "give a tensor as fov to vf.Camera", as_tensor(intrinsics)
        )
        return camera

    def __repr__(self) -> str:
        table = self._table
        return f"Camera(position={table.position}, look_at={table.look_at}, fov={table.fov:g})"


def camera_tensors(camera: Camera) -> dict[str, Tensor]:
    """Return the tensors that the camera was made from, by their keys."""
    return camera._tensors


def camera_table(camera: Camera, own: look.Camera, middle: Sequence[float]) -> look.Camera:
    """Return `camera` as `[camera]`, in place of a scene's `own`. The liquid is around `middle`.

    The light's detail suits the distance to `look_at`, which a matrix does not give.
    """
    kept = {
        key: getattr(own, key) for key in _EXPOSING if key not in camera._table.model_fields_set
    }
    table = camera._table.model_copy(update=kept)
    if camera.size is None:
        return table
    position = np.array(table.position)
    distance = float(np.linalg.norm(middle - position)) or 1.0
    look_at = position + distance * (table.look_at - position)
    return table.model_copy(update={"look_at": tuple(look_at.tolist())})
