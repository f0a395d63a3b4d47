"""The cameras and the splits of a dataset, in the JSON files that NeRF code reads.

Nerfstudio reads transforms.json. The loaders of the NeRF Blender scenes and of D-NeRF read a file
for each split. instant-ngp reads any one of them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from volfluid.pipeline.outputs.views import DEPTH_UNIT
from volfluid.renderers.cameras.view import View, intrinsics, to_world
from volfluid.solids.transforms import Array

SPLITS = "train", "val", "test"
# One view in so many is for testing, as in the NeRF papers, and one for validation.
_HOLD_OUT_PERIOD = 8
_FAR = 1000  # camera distances from the origin, where float32 moves a pose by a tenth of a pixel
_AABB_SCALE = 16  # the side of the cube that instant-ngp trains, over that of the subject's


@dataclass(frozen=True)
class DatasetShot:
    """One picture of the dataset. Its files are named from the run folder."""

    picture: str
    mask: str
    depth: str
    camera: View  # in metres
    frame: int  # its number
    seconds: float
    view: int
    split: str


def _split_in_turn(index: int, count: int) -> str:
    """Hold out the last and the middle one of every eight, or of all if there are fewer."""
    period = min(count, _HOLD_OUT_PERIOD)
    place = index % period
    if place == 0:
        return "train"
    if place == period - 1:
        return "test"
    return "val" if place == (period - 1) // 2 else "train"


def split_of(view: int, views: int, frame: int, frames: int) -> str:
    """Return a picture's split, from its place among the views and among the frames.

    Whole views are held out. Where there are too few for that, frames are.
    """
    if views == 1:
        return _split_in_turn(frame, frames)
    if views == 2 and view == 1:
        return "test" if frame % 2 == 0 else "val"
    return _split_in_turn(view, views)


def _lens(camera: View) -> dict[str, float]:
    """Return a camera's size, focal lengths and principal point, in pixels."""
    fx, fy, cx, cy = intrinsics(camera)
    return {"w": camera.width, "h": camera.height, "fl_x": fx, "fl_y": fy, "cx": cx, "cy": cy}


class Transforms:
    """The contents of the JSON files, for cameras at a `distance` from the `middle` of the scene.

    Attributes:
        angle: the horizontal field of view in radians, or None if one angle does not describe
            every picture's lens. The Blender loaders read nothing else.
    """

    def __init__(self, shots: Sequence[DatasetShot], middle: Array, distance: float) -> None:
        self._shots = shots
        self._middle = middle
        self._distance = distance
        self._is_far = bool(np.linalg.norm(middle) > _FAR * distance)  # readers use float32
        self._origin = middle if self._is_far else np.zeros(3)

        # Nerfstudio prefers a value at the top to each frame's own, so one that varies is left out.
        lenses = [_lens(shot.camera) for shot in shots]
        self._shared_lens = {
            key: value
            for key, value in lenses[0].items()
            if all(math.isclose(lens[key], value) for lens in lenses)
        }

        first = shots[0].camera
        is_plain = first.shift_x == first.shift_y == 0 and first.pixel_aspect == 1
        self.angle: float | None = None
        if is_plain and "fl_x" in self._shared_lens:
            self.angle = 2 * math.atan(first.width / 2 / first.focal)

    def _header(self) -> dict[str, Any]:
        """Return the keys at the top of each file: the lens, and where the subject lies."""
        header: dict[str, Any] = {"camera_model": "OPENCV", **self._shared_lens}
        if self.angle is not None:
            header["camera_angle_x"] = self.angle
        if self._is_far:
            header["applied_transform"] = np.column_stack([np.eye(3), -self._origin]).tolist()

        # Without these, instant-ngp expects a subject of some 3 m around the origin, with z up.
        middle = self._middle - self._origin
        half = self._distance / 2
        header["aabb"] = [(middle - half).tolist(), (middle + half).tolist()]
        header["aabb_scale"] = _AABB_SCALE
        header["up"] = [0, 1, 0]
        header["integer_depth_scale"] = DEPTH_UNIT
        return header

    def _entry(self, shot: DatasetShot) -> dict[str, Any]:
        """Return a picture's entry in "frames". Its "time" runs from 0 to 1, as D-NeRF expects."""
        pose = to_world(shot.camera)
        pose[:3, 3] -= self._origin
        start = self._shots[0].seconds
        duration = self._shots[-1].seconds - start

        entry = {
            "file_path": shot.picture,
            # Not "mask_path", which tells Nerfstudio to ignore all other pixels.
            "foreground_mask_path": shot.mask,
            "depth_file_path": shot.depth,
            "transform_matrix": pose.tolist(),
            **_lens(shot.camera),  # instant-ngp needs w and h wherever it finds cx and cy
            "time": (shot.seconds - start) / duration if duration else 0.0,
            "seconds": shot.seconds,
            "frame": shot.frame,
            "view": shot.view,
        }
        if shot.depth.endswith(".png"):  # instant-ngp's key. It reads no TIFF
            entry["depth_path"] = shot.depth
        return entry

    def shots_of(self, split: str) -> list[DatasetShot]:
        return [shot for shot in self._shots if shot.split == split]

    def whole(self) -> dict[str, Any]:
        """Return every picture. Without the lists of names, Nerfstudio would split them anew."""
        data = self._header()
        for split in SPLITS:
            data[f"{split}_filenames"] = [shot.picture for shot in self.shots_of(split)]
        data["frames"] = [self._entry(shot) for shot in self._shots]
        return data

    def part(self, split: str) -> dict[str, Any]:
        """Return one split. Its readers add the pictures' suffix themselves."""
        entries = [
            self._entry(shot) | {"file_path": shot.picture.removesuffix(".png")}
            for shot in self.shots_of(split)
        ]
        return self._header() | {"frames": entries}
