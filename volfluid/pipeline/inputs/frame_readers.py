"""The frames behind a `Sequence`: those of a SOURCE, or those that a program holds.

Both can be pickled, so that a data loader can hand them to its workers.
"""

import itertools
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from volfluid.core.errors import InputError, log
from volfluid.core.particles import Particles, require_spacing
from volfluid.core.ranges import Ranges, widen
from volfluid.core.runtime import select_device
from volfluid.formats.particles.conventions import conformed, first_look
from volfluid.frame import Frame
from volfluid.framing import WIDE, surveyed_extent
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.cache.store import read_whole_frame
from volfluid.pipeline.clock import Clock
from volfluid.pipeline.inputs.importing import is_shuffled, spread_picks, with_equal_droplets
from volfluid.pipeline.inputs.in_memory import Named
from volfluid.pipeline.inputs.producer import FrameProducer
from volfluid.pipeline.inputs.simulating import whitewater_after
from volfluid.pipeline.inputs.sources import Source, open_source
from volfluid.pipeline.request import Request
from volfluid.scene.axes import Axes, world_scene
from volfluid.scene.loader import SceneLike
from volfluid.scene.schema import Scene, frame_time
from volfluid.solids.containers import Sample, with_containers


def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="volfluid-", ignore_cleanup_errors=True)


class SourceFrames:
    """The frames of a SOURCE. What must be simulated is kept in a temporary folder."""

    def __init__(
        self, source: Named, overlay: SceneLike | None, overrides: Mapping[str, object], device: str
    ) -> None:
        self._scratch = _scratch_folder()
        request = Request(source, Path(self._scratch.name), overlay, overrides)
        opened = open_source(request, draws=True)
        self.ranges = opened.ranges()
        self._start(opened, device, [opened.home] if opened.home else [])

    def _start(self, source: Source, device: str, others: list[Path]) -> None:
        """Get ready to read `source`. The `others` are folders that may hold its frames."""
        self._source = source
        self._device_name = device
        self._device = select_device(device)
        self._manifest = Manifest(source.folder)
        self._places = [*map(Manifest, others), self._manifest]
        self._producer = FrameProducer(source, self._manifest, self._device, Clock())
        self.scene = world_scene(source.scene)

    def __getstate__(self) -> dict[str, Any]:
        folders = [place.folder for place in self._places]
        return {
            "source": self._source,
            "device": self._device_name,
            "folders": folders,
            "ranges": self.ranges,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take the frames that the original has stored, and store further ones apart from it."""
        self._scratch = _scratch_folder()
        self.ranges = state["ranges"]
        source = replace(state["source"], folder=Path(self._scratch.name))
        self._start(source, state["device"], state["folders"])

    def __len__(self) -> int:
        return len(self._source.refs)

    def read(self, position: int) -> Frame:
        source = self._source
        ref = source.refs[position]
        holders = (place for place in self._places if self._producer.is_stored(place, ref))
        holder = next(holders, None)
        if holder is None and not (source.simulated or source.scene.whitewater.enabled):
            particles = source.read(ref).to(self._device)
            particles._spacing = source.scene.fluid.spacing
            return Frame(particles, source.scene, number=ref.number, time=ref.time)
        if holder is None:
            holder = self._manifest
            with holder.writing():
                if not list(self._producer.frames([position])):
                    raise InputError(self._producer.faults[-1])
        return read_whole_frame(holder.folder, ref.number, self.scene, self._device, source.backend)


class HeldFrames:
    """Frames that are in memory, under one resolved scene."""

    def __init__(self, frames: list[Particles], scene: Scene, device: str) -> None:
        filled = [one for one in frames if len(one) > 1] or frames
        picks = dict.fromkeys(spread_picks(len(filled)))
        look = first_look((filled[i] for i in picks), needs_spacing=not scene.fluid.spacing)
        for notice in look.notices:
            log.warning(notice)
        self._device = device
        self._spacing = scene.fluid.spacing or look.spacing or require_spacing(filled[0])
        self._frames = [conformed(one, look.conventions, self._spacing) for one in frames]

        axes = Axes.of(scene.input)
        positions = (axes.points(one.positions.detach()) for one in self._frames)
        extent = surveyed_extent(positions, axes.length(self._spacing))
        if any(itertools.starmap(is_shuffled, itertools.pairwise(self._frames))):
            scene = with_equal_droplets(scene)
        interval = frame_time(scene)
        samples = (
            Sample(axes.points(self._frames[number].positions), number, number * interval)
            for number in sorted(set(spread_picks(len(frames))))
        )
        scene = with_containers(scene, samples)
        self._own_scene = extent.resolve(scene, WIDE)  # in the frames' own axes
        self.scene = world_scene(self._own_scene)

        self._whitewater: list[Particles] = []  # of the first frames, as far as it is known
        self.ranges: Ranges = {}
        for one in self._frames:
            widen(self.ranges, one)

    def __len__(self) -> int:
        return len(self._frames)

    def _frame(self, number: int) -> Frame:
        given = self._frames[number]
        device = given.positions.device if self._device == "auto" else select_device(self._device)
        particles = given.to(device)
        particles._spacing = self._spacing
        time = number * frame_time(self._own_scene)
        frame = Frame(particles, self._own_scene, number=number, time=time)
        if number < len(self._whitewater):
            frame.whitewater = self._whitewater[number]
        return frame

    def read(self, position: int) -> Frame:
        if self.scene.whitewater.enabled:
            for number in range(len(self._whitewater), position + 1):
                before = self._frame(number - 1) if number else None
                self._whitewater.append(whitewater_after(before, self._frame(number)))
        return self._frame(position)
