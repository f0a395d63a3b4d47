"""A run as a list of frames, and a list of pictures as a video."""

import collections.abc
import operator
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import overload

from volfluid.core.errors import InputError
from volfluid.core.pytorch.modes import own_torch_modes
from volfluid.formats import video
from volfluid.formats.images import to_bytes
from volfluid.frame import Frame
from volfluid.metrics.images import ImageLike, display_values
from volfluid.pipeline.request import Request, SourceLike
from volfluid.pipeline.runs.reader import FrameReader, ReaderHandover
from volfluid.pipeline.sources.memory import Held, held_frames
from volfluid.scene.loader import SceneLike, as_scene, load_scene
from volfluid.scene.schema import Scene

_SLOWEST_VIDEO = 0.01  # frames a second
_FASTEST_VIDEO = 1000


def _as_source(source: SceneLike | Held) -> SourceLike:
    if isinstance(source, Mapping):
        return load_scene(source)
    if isinstance(source, str | Path | Scene):
        return source
    return held_frames(source)


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Return a folder for the frames that must be simulated. It is deleted with its sequence."""
    return tempfile.TemporaryDirectory(prefix="volfluid-", ignore_cleanup_errors=True)


class Sequence(collections.abc.Sequence[Frame]):
    """The frames of a run, which share one camera, floor and spacing. Each is read when asked for.

    `source` is anything that a command takes, a (T, N, 3) array, or a list of `Particles`.
    `scene` and `overrides` are laid over the source's own scene, as in a command. A run folder is
    only read. A sequence can be pickled, and so serves as a `DataLoader`'s dataset.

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
        if not isinstance(scene, str | Path | Mapping | None):
            scene = as_scene(scene)  # which refuses anything else
        self._scratch = _scratch_folder()
        output = Path(self._scratch.name)
        request = Request(_as_source(source), output, scene, overrides or {}, device=device)
        self._reader = FrameReader(request)
        self.scene = self._reader.job.source.world

    def __getstate__(self) -> ReaderHandover:
        return self._reader.handover()

    def __setstate__(self, handover: ReaderHandover) -> None:
        """Take the frames that the original has stored, and store further ones apart from it."""
        self._scratch = _scratch_folder()
        self._reader = FrameReader.taking_over(handover, Path(self._scratch.name))
        self.scene = self._reader.job.source.world

    def __len__(self) -> int:
        return len(self._reader.job.refs)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> list[Frame]: ...
    @own_torch_modes()
    def __getitem__(self, index: int | slice) -> Frame | list[Frame]:
        count = len(self)
        if isinstance(index, slice):
            return [self._reader.read(position) for position in range(count)[index]]

        position = operator.index(index)
        if not -count <= position < count:
            raise IndexError(f"frame {index}: the sequence has {count}, counted from 0")
        return self._reader.read(position % count)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"Sequence({len(self)} frames)"


def write_video(images: Iterable[ImageLike], path: str | Path, fps: float = 30) -> None:
    """Write images, files or sRGB arrays as an .mp4 or a .gif, one at a time."""
    path = Path(path)
    if path.suffix not in (".mp4", ".gif"):
        raise InputError(f"{path}: a video is saved as .mp4 or .gif; change the suffix")
    if not _SLOWEST_VIDEO <= fps <= _FASTEST_VIDEO:
        raise InputError(
            f"fps: expected {_SLOWEST_VIDEO} to {_FASTEST_VIDEO} frames a second, got {fps}"
        )
    if isinstance(images, str) or not isinstance(images, Iterable):
        raise InputError(f"expected a list of images or of files, got one {type(images).__name__}")

    pictures = (to_bytes(display_values(image)) for image in images)
    first = next(pictures, None)
    if first is None:
        raise InputError(f"{path}: there are no pictures; give at least one")
    if max(first.shape) > video.LONGEST_SIDE:
        raise InputError(f"{path}: the limit is {video.LONGEST_SIDE:,} pixels a side; use fewer")
    video.write_video(path, _of_one_size(first, pictures, path), fps)


def _of_one_size(
    first: video.Picture, rest: Iterator[video.Picture], path: Path
) -> Iterator[video.Picture]:
    """Yield all pictures of the video at `path`, and refuse one whose size is not the first's."""
    yield first
    for number, picture in enumerate(rest, start=1):
        if picture.shape != first.shape:
            raise InputError(
                f"{path}: picture {number} has another size than the first; match them"
            )
        yield picture
