"""The frames that a program holds: a (T, N, 3) array, or a list of `Particles` or of positions."""

import functools
import itertools
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from torch import Tensor

from volfluid.core.errors import InputError, log
from volfluid.core.particles import (
    Particles,
    Values,
    as_particles,
    as_tensor,
    known_spacing,
    require_spacing,
)
from volfluid.core.statistics.ranges import Ranges, widen_ranges
from volfluid.formats.checks import errors_naming
from volfluid.formats.particles.conventions import apply_conventions, survey_frames
from volfluid.frame import Frame
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.importing.selection import notice_file_keys, selected
from volfluid.pipeline.importing.survey import is_shuffled, sampled_positions, with_equal_droplets
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.layout.frames import write_arrays
from volfluid.pipeline.layout.paths import particles_file
from volfluid.pipeline.layout.records import FrameRef, Survey
from volfluid.pipeline.simulating import whitewater_after
from volfluid.pipeline.sources.imported import ImportedSource
from volfluid.pipeline.sources.source import (
    InspectedFrame,
    Inspection,
    SourceOptions,
    SourceProvenance,
    SourceTraits,
)
from volfluid.resolving.framing import surveyed_extent
from volfluid.resolving.solids import with_containers
from volfluid.scene.axes import Axes
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene, frame_time
from volfluid.solids.containers import LiquidSample

Held: TypeAlias = Values | Sequence[Particles | Values]


@dataclass(frozen=True, kw_only=True, eq=False)
class MemorySource(ImportedSource):
    """Gives out a program's own tensors, which keep their device and their gradients.

    Attributes:
        frames: in the axes and the unit of `[input]`, numbered from 0.
    """

    frames: list[Particles]

    @functools.cached_property
    def _whitewater(self) -> list[Particles]:
        """The whitewater of the first frames, as far as it has been asked for."""
        return []

    @property
    def traits(self) -> SourceTraits:
        return super().traits._replace(reads_directly=True)

    def start(self) -> None:
        """Do nothing. With the device "auto", a frame stays where its tensors are."""

    def particles(self, ref: FrameRef) -> Particles:
        return self.frames[ref.number]

    def read(self, ref: FrameRef) -> Frame:
        if self.scene.whitewater.enabled:
            for number in range(len(self._whitewater), ref.number + 1):
                before = self._frame(number - 1) if number else None
                self._whitewater.append(whitewater_after(before, self._frame(number)))
        return self._frame(ref.number)

    def _frame(self, number: int) -> Frame:
        """Return a frame, with its whitewater if that is known."""
        particles = self.frames[number]
        if self.device_name != "auto":
            particles = particles.to(self.device)
        frame = self._frame_of(self.refs[number], particles)
        if number < len(self._whitewater):
            frame.whitewater = self._whitewater[number]
        return frame

    def ranges(self) -> Ranges:
        return dict(self.survey.ranges or {})

    def provenance(self, folder: Path, manifests: Sequence[Manifest]) -> SourceProvenance:
        """Once the program has ended, the stored frames are the only files that there are."""
        files = [ref._replace(file=particles_file(ref.number)) for ref in self.refs]
        return SourceProvenance(files, pattern=None, defaults={})

    def inspect(self) -> Inspection:
        return Inspection(self.refs, itertools.starmap(InspectedFrame, enumerate(self.frames)))


def open_memory(given: list[Particles], scene: Scene, options: SourceOptions) -> MemorySource:
    """Return the source for frames in memory. They are chosen and surveyed as in particle files."""
    notice_file_keys(scene.input)
    given = _selected_frames(given, scene)
    filled = [frame for frame in given if len(frame) > 1] or given
    sampled = (filled[position] for position in sampled_positions(len(filled)))
    look = survey_frames(sampled, needs_spacing=not scene.fluid.spacing)
    for notice in look.notices:
        log.warning(notice)
    spacing = scene.fluid.spacing or look.spacing or require_spacing(filled[0])
    frames = [apply_conventions(frame, look.conventions, spacing) for frame in given]

    axes = Axes.of(scene.input)
    positions = (axes.points(frame.positions.detach()) for frame in frames)
    extent = surveyed_extent(positions, axes.length(spacing))
    ranges: Ranges = {}
    for frame in frames:
        widen_ranges(ranges, frame)
    shuffled = any(itertools.starmap(is_shuffled, itertools.pairwise(frames)))

    # A tensor can change in place without a trace, so no earlier stored frame is taken for it.
    cache_key = digest(uuid.uuid4())
    refs = [
        FrameRef(number, number * frame_time(scene), cache_key) for number in range(len(frames))
    ]

    samples = (
        LiquidSample(axes.points(frames[number].positions), number, refs[number].time)
        for number in sampled_positions(len(frames))
    )
    fitted = with_equal_droplets(scene) if shuffled else scene
    fitted = with_containers(fitted, samples)
    size = options.size or layer_of(scene).size
    return MemorySource(
        given_scene=scene,
        scene=options.resolved(fitted, extent, size),
        extent=extent,
        size=size,
        refs=refs,
        backend=options.backend,
        device_name=options.device,
        survey=Survey(ranges=ranges, shuffled=shuffled),
        frames=frames,
    )


def _selected_frames(given: list[Particles], scene: Scene) -> list[Particles]:
    frames = []
    for number, particles in enumerate(given):
        with errors_naming(f"frame {number}"):
            frames.append(selected(particles, scene))
    return frames


def held_frames(source: Held) -> list[Particles]:
    """Return a program's frames as particles. Those of a tensor keep its device and gradient."""
    items: Sequence[object] | Tensor
    if isinstance(source, Sequence):
        items = source
    else:
        items = as_tensor(source)
        if items.ndim != 3 or items.shape[2] != 3:
            raise InputError(f"expected frames of the shape (T, N, 3), got {tuple(items.shape)}")
    if len(items) == 0:
        raise InputError("the source has no frames; give at least one")

    frames = []
    for number, item in enumerate(items):
        try:
            frames.append(as_particles(item))
        except InputError as error:
            raise InputError(f"frame {number}: " + error.message) from None
    return frames


def write_as_files(source: Held, folder: Path) -> Path:
    """Write a program's frames as particle files in `folder`, and return that.

    As files they count by their content, so a second comparison of the same frames is cached.
    """
    items = list(source) if isinstance(source, Sequence) else None  # a lazy one is read only once
    for number, particles in enumerate(held_frames(source if items is None else items)):
        columns = {
            "positions": particles.positions,
            "velocities": particles.velocities,
            "ids": particles.ids,
            "spacing": known_spacing(particles),
            "time": getattr(items[number], "time", None) if items else None,
        }
        known = {name: values for name, values in columns.items() if values is not None}
        write_arrays(folder / f"frame_{number:06d}.npz", particles.attributes | known)
    return folder
