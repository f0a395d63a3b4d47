"""A run as a list of frames, and a list of pictures as a video."""

import collections.abc
import itertools
import operator
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import overload

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.host import own_torch_modes
from volfluid.core.particles import Particles, require_spacing
from volfluid.core.ranges import Ranges, widen
from volfluid.core.runtime import select_device
from volfluid.formats import video
from volfluid.formats.images import to_bytes
from volfluid.formats.particles.conventions import conformed, first_look
from volfluid.frame import Frame
from volfluid.framing import WIDE, surveyed_extent
from volfluid.metrics.images import ImageLike, shown
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.store import read_whole_frame
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.inputs.importing import is_shuffled, spread_picks, with_equal_droplets
from volfluid.pipeline.inputs.in_memory import Held, Named, held_frames
from volfluid.pipeline.inputs.producer import FrameProducer
from volfluid.pipeline.inputs.simulating import whitewater_after
from volfluid.pipeline.inputs.sources import open_source
from volfluid.pipeline.request import Request
from volfluid.scene.axes import Axes, world_scene
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene, frame_time

_Opened = tuple[Scene, int, Callable[[int], Frame], Ranges]  # with the count, and a reader


def _named(source: Named, look: Named | None, keys: Mapping[str, object], device: str) -> _Opened:
    """Open a SOURCE. What must be simulated is kept in a temporary folder, and not in memory."""
    scratch = tempfile.TemporaryDirectory(prefix="volfluid-", ignore_cleanup_errors=True)
    found = open_source(Request(source, Path(scratch.name), look, keys), draws=True)
    manifest, chosen, scene = Manifest(found.folder), select_device(device), found.scene
    producer, world = FrameProducer(found, manifest, chosen, Clock()), world_scene(scene)
    places = [Manifest(found.home)] if found.home else []

    def read(position: int) -> Frame:
        ref, folder = found.refs[position], Path(scratch.name)
        if home := next((one for one in (*places, manifest) if producer.is_stored(one, ref)), None):
            folder = home.folder
        elif not (found.simulated or scene.whitewater.enabled):
            particles = found.read(ref).to(chosen)
            particles._spacing = scene.fluid.spacing
            return Frame(particles, scene, number=ref.number, time=ref.time)
        else:
            with manifest.writing():
                if not list(producer.frames([position])):
                    raise InputError(producer.faults[-1])
        return read_whole_frame(folder, ref.number, world, chosen, found.backend)

    return world, len(found.refs), read, found.ranges()


def _held(frames: list[Particles], scene: Scene, device: str) -> _Opened:
    axes, filled = Axes.of(scene.input), [one for one in frames if len(one) > 1] or frames
    picks = dict.fromkeys(spread_picks(len(filled)))
    look = first_look((filled[i] for i in picks), needs_spacing=not scene.fluid.spacing)
    spacing = scene.fluid.spacing or look.spacing or require_spacing(filled[0])
    frames = [conformed(one, look.conventions, spacing) for one in frames]
    for notice in look.notices:
        log.warning(notice)
    extent = surveyed_extent(
        (axes.points(one.positions.detach()) for one in frames), axes.length(spacing)
    )
    if any(itertools.starmap(is_shuffled, itertools.pairwise(frames))):
        scene = with_equal_droplets(scene)
    scene, white = extent.resolve(scene, WIDE), list[Particles]()
    interval = frame_time(scene)

    def bare(number: int) -> Frame:
        given = frames[number]
        particles = given.to(given.positions.device if device == "auto" else select_device(device))
        particles._spacing = spacing
        frame = Frame(particles, scene, number=number, time=number * interval)
        frame.whitewater = white[number] if number < len(white) else None
        return frame

    def read(number: int) -> Frame:
        while scene.whitewater.enabled and (done := len(white)) <= number:
            white.append(whitewater_after(bare(done - 1) if done else None, bare(done)))
        return bare(number)

    ranges: Ranges = {}
    for one in frames:
        widen(ranges, one)
    return world_scene(scene), len(frames), read, ranges


class Sequence(collections.abc.Sequence[Frame]):
    """The frames of a run, which share one camera, floor and spacing. Each is read when asked for.

    `source` is anything that a command takes, a (T, N, 3) array, or a list of `Particles`.
    `scene` and `overrides` are as `--scene` and `--set`. A run folder is only read.

    Attributes:
        scene: that of every frame, with nothing left open.
    """

    @own_torch_modes()
    def __init__(
        self,
        source: Named | Held,
        scene: str | Path | Scene | None = None,
        *,
        overrides: Mapping[str, object] | None = None,
        device: str = "auto",
    ) -> None:
        if isinstance(source, str | Path | Scene):
            opened = _named(source, scene, overrides or {}, device)
        else:
            opened = _held(held_frames(source), load_scene(scene, overrides), device)
        self.scene, self._count, self._reader, self._ranges = opened

    def _read(self, position: int) -> Frame:
        frame = self._reader(position)
        frame.ranges = self._ranges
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
