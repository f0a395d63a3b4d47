"""The frames of particle files."""

import contextlib
import functools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from volfluid.core.errors import InputError, suggest
from volfluid.core.particles import Particles
from volfluid.core.statistics.ranges import Ranges, widen_ranges
from volfluid.formats.files import name_within
from volfluid.formats.particles.conventions import Conventions
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.frame import Frame
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.importing.indexing import FileIndex, IndexedFrames
from volfluid.pipeline.importing.phases import PhaseFiles
from volfluid.pipeline.importing.reading import SequenceReader
from volfluid.pipeline.importing.solids import with_numbered_meshes
from volfluid.pipeline.importing.statements import with_stated_axes
from volfluid.pipeline.importing.survey import sampled_positions, with_equal_droplets
from volfluid.pipeline.layout.frames import read_particles
from volfluid.pipeline.layout.paths import OTHER_FOLDER
from volfluid.pipeline.layout.records import FrameRef, frame_rate
from volfluid.pipeline.sources.imported import ImportedSource
from volfluid.pipeline.sources.source import (
    InspectedFrame,
    Inspection,
    SourceOptions,
    SourceProvenance,
)
from volfluid.renderers.api.plates import with_numbered_plates
from volfluid.resolving.solids import with_containers
from volfluid.scene.axes import Axes
from volfluid.scene.loader import bundled_scenes, load_scene
from volfluid.scene.schema import Scene
from volfluid.scene.tables.files import InputTable
from volfluid.solids.containers import LiquidSample


@dataclass(frozen=True, kw_only=True, eq=False)
class FileSource(ImportedSource):
    """Reads a sequence of particle files.

    Attributes:
        pattern: that names the files, if they lie in the run folder. New ones are found by it.
    """

    pattern: str | None

    @functools.cached_property
    def _reader(self) -> SequenceReader:
        return SequenceReader(self.scene, self.survey.stated)

    def start(self) -> None:
        _ = self.device  # which refuses one that is not there

    def particles(self, ref: FrameRef) -> Particles:
        spacing = self.scene.fluid.spacing
        return self._reader.read_conformed(ref.entry, self.survey.conventions, spacing).particles

    def read(self, ref: FrameRef) -> Frame:
        return self._frame_of(ref, self.particles(ref).to(self.device))

    def ranges(self) -> Ranges:
        """Return the survey's ranges. If it has none, a few frames stand for all."""
        if self.survey.ranges is not None:
            return dict(self.survey.ranges)
        ranges: Ranges = {}
        for position in sampled_positions(len(self.refs)):
            with contextlib.suppress(InputError):
                widen_ranges(ranges, self.particles(self.refs[position]))
        return ranges

    def provenance(self, folder: Path, manifests: Sequence[Manifest]) -> SourceProvenance:
        files = [ref.stored_in(folder) for ref in self.refs]
        return SourceProvenance(files, self.pattern, defaults={})

    def inspect(self) -> Inspection:
        entries = [ref.entry for ref in self.refs]
        return Inspection(
            self.refs, inspected_files(entries, self._reader, self.survey.conventions)
        )


def inspected_files(
    entries: list[SequenceEntry], reader: SequenceReader, conventions: Conventions
) -> Iterator[InspectedFrame]:
    """Yield the frames of particle files, with the names that the files give their attributes."""
    for entry in entries:
        cloud, particles = reader.read_conformed(entry, conventions, None)
        yield InspectedFrame(entry.number, particles, list(cloud.attributes))


def particle_files(source: str, settings: InputTable) -> list[SequenceEntry]:
    """Return the frames of a file, a folder or a glob. Refuse a `source` that has none."""
    entries = PhaseFiles(settings).frames(source)
    if entries:
        return entries
    is_word = re.fullmatch(r"[\w-]+", source)
    cure = suggest(source, bundled_scenes()) if is_word else "check the path"
    raise InputError(f"{source}: no such file, folder or bundled scene; {cure}")


def open_files(
    source: str,
    scene: Scene,
    options: SourceOptions,
    manifest: Manifest,
    like: InputTable | None,
    *,
    are_temporary: bool,
) -> FileSource:
    """Return the source for particle files that are to be imported into the `manifest`'s folder.

    Files that state no unit or upward axis take them from `like`.
    """
    entries = particle_files(source, scene.input)
    if manifest.name_of(entries[0].path):
        raise InputError(f"{source}: this run would replace its own input; " + OTHER_FOLDER)

    index = FileIndex(entries, scene.input, manifest, are_temporary=are_temporary)
    stated = index.statement(scene, like)
    scene = with_stated_axes(scene, stated, like)
    frames = index.frames(source, SequenceReader(scene, stated), options.progress)
    pattern = name_within(Path(source).expanduser(), manifest.folder)
    return file_source(frames, scene, options, pattern, copies=None)


def file_source(
    frames: IndexedFrames,
    scene: Scene,
    options: SourceOptions,
    pattern: str | None,
    copies: Path | None,
) -> FileSource:
    """Fit a scene to some `frames`. The run folder `copies` has those whose files are gone."""
    size = options.size_for(scene)
    numbers = [ref.number for ref in frames.refs]
    fitted = with_equal_droplets(scene) if frames.survey.shuffled else scene
    fitted = _with_stated_rate(fitted, frames)
    fitted = with_numbered_meshes(fitted, numbers)
    fitted = with_numbered_plates(fitted, numbers)
    fitted = with_containers(fitted, _samples(frames, fitted, copies))
    return FileSource(
        given_scene=scene,
        scene=options.resolved(fitted, frames.extent, size),
        extent=frames.extent,
        size=size,
        refs=frames.refs,
        backend=options.backend,
        device_name=options.device,
        survey=frames.survey,
        pattern=pattern,
    )


def _with_stated_rate(scene: Scene, frames: IndexedFrames) -> Scene:
    """Let `time.fps` follow the files' times, for the shutter and the motion vectors."""
    rate = frame_rate(frames.refs)
    if frames.survey.lacks_times or rate is None or math.isclose(rate, scene.time.fps):
        return scene
    return load_scene(scene, {"time.fps": rate})


def _samples(frames: IndexedFrames, scene: Scene, copies: Path | None) -> Iterator[LiquidSample]:
    """Yield where the liquid is in a few frames, to decide which solids are its containers."""
    reader = SequenceReader(scene, frames.survey.stated)
    for position in sampled_positions(len(frames.refs)):
        ref = frames.refs[position]
        try:
            if copies is None or ref.path.exists():
                read = reader.read_conformed(
                    ref.entry, frames.survey.conventions, scene.fluid.spacing
                )
                points = Axes.of(scene.input).points(read.particles.positions)
            else:
                points = read_particles(copies, ref.number).positions
        except InputError:  # which storing that frame will report
            continue
        yield LiquidSample(points, ref.number, ref.time)
