"""A run as a list of frames, and a list of pictures as a video."""

import collections.abc
import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import overload

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.host import own_torch_modes
from volfluid.formats import video
from volfluid.formats.images import to_bytes
from volfluid.frame import Frame
from volfluid.metrics.images import ImageLike, shown
from volfluid.pipeline.inputs.frame_readers import HeldFrames, SourceFrames
from volfluid.pipeline.inputs.in_memory import Held, held_frames
from volfluid.scene.loader import SceneLike, as_scene, load_scene
from volfluid.scene.schema import Scene


class Sequence(collections.abc.Sequence[Frame]):
    """The frames of a run, which share one camera, floor and spacing. Each is read when asked for.

    `source` is anything that a command takes, a (T, N, 3) array, or a list of `Particles`.
    `scene` and `overrides` are as `--scene` and `--set`. A run folder is only read. A sequence can
    be pickled, and so serves as a `DataLoader`'s dataset.

    Attributes:
        scene: that of every frame, with nothing left open.
    """

    @own_torch_modes()
    def __init__(
        self,
        source: SceneLike | Held,
        scene: SceneLike | None = None,
        *,
        overrides: Mapping[str, object] | None = None,
        device: str = "auto",
    ) -> None:
        self._frames: SourceFrames | HeldFrames
        if isinstance(source, Mapping):
            source = load_scene(source)
        if isinstance(source, str | Path | Scene):
            overlay = scene if isinstance(scene, str | Path | Mapping | None) else as_scene(scene)
            self._frames = SourceFrames(source, overlay, overrides or {}, device)
        else:
            self._frames = HeldFrames(held_frames(source), load_scene(scene, overrides), device)
        self.scene = self._frames.scene
        self._count = len(self._frames)

    def _read(self, position: int) -> Frame:
        frame = self._frames.read(position)
        frame.ranges = self._frames.ranges
        return frame

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...
    @own_torch_modes()
    def __getitem__(self, index: int | slice) -> Frame | list[Frame]:
        if isinstance(index, slice):
            return [self._read(position) for position in range(self._count)[index]]
        if not -self._count <= operator.index(index) < self._count:
            raise IndexError(f"frame {index}: the sequence has {self._count}, counted from 0")
        return self._read(operator.index(index) % self._count)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.__getitem__, range(self._count))

    def __repr__(self) -> str:
        return f"Sequence({self._count} frames)"


def write_video(images: Iterable[ImageLike], path: str | Path, fps: float = 30) -> None:
    """Write images, files or sRGB arrays as an .mp4 or a .gif, one at a time."""
    if (path := Path(path)).suffix not in (".mp4", ".gif"):
        raise InputError(f"{path}: a video is saved as .mp4 or .gif; change the suffix")
    if not 0.01 <= fps <= 1000:
        raise InputError(f"fps: expected 0.01 to 1000 frames a second, got {fps}")
    if isinstance(images, str) or not isinstance(images, Iterable):
        raise InputError(f"expected a list of images or of files, got one {type(images).__name__}")
    pictures = (to_bytes(shown(image)) for image in images)
    if (first := next(pictures, None)) is None:
        raise InputError(f"{path}: there are no pictures; give at least one")
    if max(first.shape) > video.LONGEST_SIDE:
        raise InputError(f"{path}: the limit is {video.LONGEST_SIDE:,} pixels a side; use fewer")

    def checked(number: int, picture: video.Picture) -> video.Picture:
        if np.shape(picture) != first.shape:
            raise InputError(
                f"{path}: picture {number} has another size than the first; match them"
            )
        return picture

    numbered = enumerate(itertools.chain([first], pictures))
    video.write_video(path, itertools.starmap(checked, numbered), fps)
