"""The pictures of a run: each panel's frames and video, and the video of all side by side."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

from volfluid.core.errors import InputError
from volfluid.formats.images import read_picture, to_bytes
from volfluid.formats.video import LONGEST_SIDE, Picture, write_video
from volfluid.metrics.images import shown
from volfluid.pipeline.cache.keys import CacheKeys, digest, merged
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.execution.tasks import Output
from volfluid.pipeline.inputs.frame_refs import FrameRef, frame_rate
from volfluid.pipeline.outputs.layouts import grid, grid_columns, wipe
from volfluid.pipeline.outputs.panel import Panel
from volfluid.pipeline.outputs.pictures import check_external_pictures, store_picture
from volfluid.pipeline.panels import require_distinct
from volfluid.pipeline.run import Run
from volfluid.renderers.plate import plates_of, read_plate
from volfluid.renderers.registry import check_drawable
from volfluid.renderers.renderer import check_size

_SIMULATED_RATES, _IMPORTED_RATES = (0.01, 1000), (2, 60)  # the range of frames a second
_Join = Callable[[Sequence[Picture], float], Picture]  # a frame's pictures, and how far in it is


def _read(path: Path) -> Picture:
    return read_picture(path) if path.suffix == ".png" else to_bytes(shown(path))


def _check_video(size: tuple[int, int]) -> None:
    if max(size) > LONGEST_SIDE:
        raise InputError(
            f"--size gives a video of {size[0]}x{size[1]}, and the limit is {LONGEST_SIDE:,} "
            "pixels on a side; lower it"
        )


class Gallery:
    """Names each panel's pictures and their cache keys, and writes the videos."""

    def __init__(self, run: Run, panels: list[Panel], suffix: str = "png") -> None:
        require_distinct(panels)
        check_size(run.source.size)
        panels = [replace(panel, has_layers=suffix == "exr") for panel in panels]
        self.run, self.panels, self._suffix = run, panels, suffix
        for panel in panels:
            self.check(panel)
        _check_video(run.source.size)
        self.cache_keys = merged(*(panel.cache_keys for panel in panels))

    def check(self, panel: Panel) -> None:
        """Refuse now what would fail at one of a panel's pictures."""
        check_drawable(panel.method, panel.scene, self.run.producer.sample)
        numbers = [self.run.source.refs[position].number for position in self.run.chosen]
        if plates := plates_of(panel.scene, numbers):
            read_plate(plates[0])
        if panel.method is None:
            wanted = [panel.files[number] for number in numbers]
            check_external_pictures(panel.spec, wanted, self.run.source.size, self._suffix)

    def name(self, panel: Panel, ref: FrameRef, suffix: str | None = None) -> str:
        return frame_name(f"frames/{panel.name}", ref.number, suffix or self._suffix)

    def frame_keys(self, ref: FrameRef, *more: CacheKeys) -> dict[str, str]:
        return merged(self.run.producer.keys_of(ref, whitewater=True), self.run.render_keys, *more)

    def _stored(self, panel: Panel, ref: FrameRef) -> str | None:
        """Return the name of a panel's picture in either format, if the folder has it."""
        names = (self.name(panel, ref, suffix) for suffix in ("png", "exr"))
        cache_keys = self.frame_keys(ref, panel.at(ref.number).cache_keys)
        return next((name for name in names if self.run.manifest.has(name, cache_keys)), None)

    def outputs(self, ref: FrameRef) -> list[Output]:
        return [
            Output(
                self.name(panel, ref),
                self.frame_keys(ref, panel.at(ref.number).cache_keys),
                functools.partial(
                    store_picture, panel.at(ref.number), self.run.source.size, panel.name
                ),
            )
            for panel in self.panels
        ]

    def pictures(self, panel: Panel, refs: list[FrameRef]) -> Iterator[Picture]:
        """Yield a panel's stored pictures. Another thread reads the next one meanwhile."""
        paths = (self.run.source.folder / str(self._stored(panel, ref)) for ref in refs)
        with ThreadPoolExecutor(1) as reader:
            reads = (reader.submit(_read, path) for path in paths)
            for read, _ in itertools.pairwise(itertools.chain(reads, [None])):
                assert read is not None
                yield read.result()

    def milliseconds(self, panel: Panel, note: str = "ms") -> float | None:
        """Return the median over the frames, or None for pictures that were made elsewhere."""
        times = [self.run.manifest.notes(self.name(panel, ref)).get(note) for ref in self.run.refs]
        return None if None in times else round(median(time or 0.0 for time in times), 1)

    def _fps(self, refs: list[FrameRef]) -> float:
        source = self.run.source
        real = frame_rate(refs) or source.scene.time.fps
        slowest, fastest = _SIMULATED_RATES if source.simulated else _IMPORTED_RATES
        return source.scene.video.fps or min(max(real, slowest), fastest)

    def video_names(self, *names: str) -> list[str]:
        suffixes = ("mp4", "gif")[: 1 + self.run.source.scene.video.gif]
        return [f"{name}.{suffix}" for name in names for suffix in suffixes]

    def _video(self, name: str, panels: list[Panel], cache_keys: CacheKeys, join: _Join) -> None:
        """Write a video of every frame for which the folder has the pictures of all `panels`."""
        refs = self.run.held(lambda ref: all(self._stored(panel, ref) for panel in panels))
        fps = self._fps(refs)

        def joined() -> Iterator[Picture]:
            rows = zip(*(self.pictures(panel, refs) for panel in panels), strict=True)
            for index, row in enumerate(rows):
                yield join(row, index / len(refs))
                self.run.request.progress(f"video {name}", index + 1, len(refs))

        every = merged(self.run.render_keys, cache_keys, {"rate": digest(fps)})
        for file in self.video_names(name):
            self.run.summary(file, refs, every, "video", lambda to: write_video(to, joined(), fps))

    def write_videos(self) -> None:
        for panel in self.panels:
            self._video(panel.name, [panel], panel.cache_keys, lambda row, _: row[0])

    def check_layout(self) -> None:
        count, (width, height) = len(self.panels), self.run.source.size
        if self.run.source.scene.video.layout == "grid":
            columns = grid_columns(count)
            _check_video((width * columns, height * -(-count // columns)))
        elif count != 2:
            raise InputError(
                f'video.layout "wipe" shows exactly two methods, and there are {count}; name two '
                "with --methods"
            )

    def write_comparison(self) -> None:
        times, layout = map(self.milliseconds, self.panels), self.run.source.scene.video.layout
        labels = [
            panel.label if time is None else f"{panel.label}   {time:,.0f} ms"
            for panel, time in zip(self.panels, times, strict=True)
        ]

        def join(row: Sequence[Picture], share: float) -> Picture:
            return grid(row, labels) if layout == "grid" else wipe(row, labels, share)

        order = {"layout": digest(layout, [panel.name for panel in self.panels])}
        self._video("compare", self.panels, self.cache_keys | order, join)
