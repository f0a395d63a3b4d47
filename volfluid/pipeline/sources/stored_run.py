"""The frames of a run folder: those that it holds, and the others from what it was made from."""

import contextlib
import functools
import glob
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

from volfluid.core.errors import InputError, log
from volfluid.core.particles import Particles
from volfluid.core.statistics.ranges import Ranges
from volfluid.formats.files import copy_file
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.frame import Frame
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.importing.indexing import FileIndex, IndexedFrames
from volfluid.pipeline.importing.phases import PhaseFiles, import_settings
from volfluid.pipeline.importing.reading import SequenceReader
from volfluid.pipeline.keys.names import CacheKeys
from volfluid.pipeline.layout.frames import read_particles
from volfluid.pipeline.layout.paths import particles_file
from volfluid.pipeline.layout.records import FrameRef, Notes, RunRecord
from volfluid.pipeline.sources.files import FileSource, file_source
from volfluid.pipeline.sources.simulation import open_simulation
from volfluid.pipeline.sources.source import (
    FrameSource,
    InspectedFrame,
    Inspection,
    ProbeReader,
    SourceOptions,
    SourceProvenance,
    SourceTraits,
    StoreTarget,
)
from volfluid.scene.axes import Axes
from volfluid.scene.schema import Scene


@dataclass(frozen=True, kw_only=True, eq=False)
class StoredRunSource(FrameSource):
    """Takes frames from a run folder, which it never changes.

    Attributes:
        home: that folder.
        original: the simulation or the files that it was made from, for the frames that it lacks.
    """

    home: Path
    original: FrameSource

    @functools.cached_property
    def _manifest(self) -> Manifest:
        return Manifest(self.home)

    @property
    def own_manifests(self) -> list[Manifest]:
        return [self._manifest]

    def with_scene(self, scene: Scene) -> Self:
        return replace(self, scene=scene, original=self.original.with_scene(scene))

    def start(self) -> None:
        _ = self._manifest  # before a command changes the folder
        self.original.start()

    def store(self, ref: FrameRef, target: StoreTarget) -> None:
        """Copy a frame that the run folder holds, with its notes, or else have it made."""
        name = particles_file(ref.number)
        if not self._manifest.has(name, ref.cache_keys):
            self.original.store(ref, target)
            return

        def copy(path: Path) -> Notes:
            copy_file(self.home / name, path)
            return self._manifest.notes(name)

        target.manifest.write(name, ref.cache_keys, copy)

    def provenance(self, folder: Path, manifests: Sequence[Manifest]) -> SourceProvenance:
        provenance = self.original.provenance(folder, manifests)
        if folder.resolve() == self.home.resolve():
            return provenance
        return provenance._replace(pattern=None)  # which names files within the home only

    def inspect(self) -> Inspection:
        """Return the frames that the folder holds, or the original's if it holds none."""
        inspection = self.original.inspect()
        held = [ref for ref in self.refs if (self.home / particles_file(ref.number)).is_file()]
        if not held:
            return inspection
        return inspection._replace(refs=held, frames=self._inspected(held))

    def _inspected(self, refs: list[FrameRef]) -> Iterator[InspectedFrame]:
        to_files = Axes.of(self.scene.input).inverse
        for ref in refs:
            particles = read_particles(self.home, ref.number)
            yield InspectedFrame(ref.number, to_files.particles(particles, None))

    # In all else it is like the original.

    @property
    def traits(self) -> SourceTraits:
        return self.original.traits

    @property
    def state_files(self) -> dict[str, CacheKeys]:
        return self.original.state_files

    def read(self, ref: FrameRef) -> Frame:
        return self.original.read(ref)

    def sample(self, manifests: Sequence[Manifest]) -> Particles | None:
        return self.original.sample(manifests)

    def particle_count(self, manifests: Sequence[Manifest]) -> int:
        return self.original.particle_count(manifests)

    def ranges(self) -> Ranges:
        return self.original.ranges()

    def probe_reader(self, name: str, sample: Callable[[], Particles | None]) -> ProbeReader | None:
        return self.original.probe_reader(name, sample)

    def notice_ignored(self, keys: Sequence[str]) -> None:
        self.original.notice_ignored(keys)


def open_stored_run(
    manifest: Manifest, run: RunRecord, stored_scene: Scene, scene: Scene, options: SourceOptions
) -> StoredRunSource:
    """Return the source for a run folder, whose `stored_scene` a command has changed to `scene`."""
    original: FrameSource
    if run.files:
        original = _original_files(manifest, run, stored_scene, scene, options)
    else:
        original = open_simulation(scene, options, manifest)
    shared = {one.name: getattr(original, one.name) for one in fields(FrameSource)}
    return StoredRunSource(**shared, home=manifest.folder, original=original)


def _original_files(
    manifest: Manifest, run: RunRecord, stored_scene: Scene, scene: Scene, options: SourceOptions
) -> FileSource:
    """Return the files that a run was imported from. Those within its folder are listed anew."""
    home = manifest.folder
    if import_settings(scene) != import_settings(stored_scene):
        raise InputError(f"{home}: [input] cannot change in a run; name the files as the source")

    entries = _files_within(manifest, run.pattern, scene) if run.pattern else []
    if entries:
        reader = SequenceReader(scene, run.survey.stated)
        frames = FileIndex(entries, scene.input, manifest).frames(
            str(home), reader, options.progress
        )
        frames = frames._replace(extent=run.extent)  # so that new files do not move the camera
    else:
        frames = IndexedFrames(run.imported_frames(home), run.survey, run.extent)
        if scene.time.fps != stored_scene.time.fps:
            log.warning(f"{home}: its frames keep their times; set video.fps, and not time.fps")
    return file_source(frames, scene, options, run.pattern, copies=home)


def _files_within(manifest: Manifest, pattern: str, scene: Scene) -> list[SequenceEntry]:
    """Return the particle files in a run folder that match a pattern, without its own outputs."""
    path = manifest.folder / pattern
    source = str(path) if path.exists() else f"{glob.escape(str(manifest.folder))}/{pattern}"
    with contextlib.suppress(InputError):  # with its files gone, the run has its copies
        return PhaseFiles(scene.input).frames(source, skip=manifest.name_of)
    return []
