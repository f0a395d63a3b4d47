"""Give each frame of particle files its time and its cache key, in which a file counts by content.

A run folder that has imported the files before spares hashing and surveying them again. It also
*rescues* a frame whose file has since gone or become unreadable: its own copy then stands in.
"""

import contextlib
import itertools
import os
from pathlib import Path
from typing import Any, NamedTuple

from volfluid.core.errors import InputError, log
from volfluid.core.options import option
from volfluid.formats.files import file_digest, file_identity
from volfluid.formats.particles.numbering import SequenceEntry
from volfluid.formats.particles.reader import frame_files, reader_version
from volfluid.formats.particles.sequences import notice_gaps, steps_from_first
from volfluid.formats.particles.stated_units import StatedUnits
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.importing.phases import PhaseFiles, import_settings
from volfluid.pipeline.importing.reading import SequenceReader, first_statement
from volfluid.pipeline.importing.statements import conversion_factors, with_stated_axes
from volfluid.pipeline.importing.survey import survey_files
from volfluid.pipeline.keys.digests import CacheKey, digest, matches, versioned
from volfluid.pipeline.keys.stages import StageKeys
from volfluid.pipeline.layout.paths import SCENE_FILE, particles_file
from volfluid.pipeline.layout.records import FrameRef, Survey
from volfluid.pipeline.migrations.version_1 import frames_key
from volfluid.pipeline.request import Progress
from volfluid.resolving.framing import Extent
from volfluid.scene.axes import Axes
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene, frame_time
from volfluid.scene.tables.fields import Stage
from volfluid.scene.tables.files import InputTable


class IndexedFrames(NamedTuple):
    """All that is known about a sequence of particle files before any frame is stored."""

    refs: list[FrameRef]
    survey: Survey
    extent: Extent


def _identity(path: Path, parts: list[str]) -> list[Any]:
    """Return a `FrameRef.identity`: a file's name, size and time, then the same for each part.

    The `parts` are the other files that it needs, named relative to its folder.
    """
    identity: list[Any] = list(file_identity(path))
    for name in parts:
        _, size, modified = file_identity(path.parent / name)
        identity.append([name, size, modified])
    return identity


def _is_untouched(known: FrameRef) -> bool:
    """Tell whether a frame's files have the sizes and times that they had when they were hashed."""
    if not (known.sha256 and known.identity):
        return False
    _, _, _, *parts = known.identity
    return known.identity == _identity(known.path, [name for name, _, _ in parts])


def _hashed(entry: SequenceEntry, known: FrameRef | None, phase_files: PhaseFiles) -> FrameRef:
    """Return a file's frame, as yet without its time and its cache key."""
    path = entry.path.parent.resolve() / entry.path.name
    ref = FrameRef(entry.number, time=0.0, cache_key="", file=str(path), place=entry.place)
    # With phases, which files belong to a frame may have changed though none of them has.
    if known and known.entry == ref.entry and not phase_files.has_patterns and _is_untouched(known):
        return ref._replace(sha256=known.sha256, identity=known.identity)

    files = [path]
    with contextlib.suppress(InputError):  # which reading it will report
        files = frame_files(path, entry.place, phase_files.selection)
        for own in filter(None, phase_files.of_each_phase(entry)):
            files = [*files, *frame_files(own.path.resolve(), own.place, phase_files.selection)]

    sha256 = None
    with contextlib.suppress(OSError):
        hashes = [file_digest(file) for file in files]
        sha256 = hashes[0] if len(hashes) == 1 else digest(hashes)
    parts = [os.path.relpath(file, path.parent) for file in files if file != path]
    return ref._replace(sha256=sha256, identity=_identity(path, parts))


def _read_fault(ref: FrameRef, reader: SequenceReader) -> str | None:
    try:
        reader.read(ref.entry)
    except InputError as error:
        return error.message
    return None


def _settings_key(reader: SequenceReader, refs: list[FrameRef]) -> CacheKey:
    """Return the cache key of how the files are read."""
    key = frames_key(StageKeys(reader.scene), Stage.IMPORT)
    factors = conversion_factors(reader.stated, reader.scene.input)
    if factors:
        key = digest(key, factors)
    if reader.stated is None:  # a run that has noted no statement goes on as it was imported
        return key
    return versioned(key, max(reader_version(ref.path) for ref in refs))


def _frame_times(numbers: list[int], survey: Survey, scene: Scene) -> list[float]:
    """Return the files' own times if all have one and those increase, or else count the frames."""
    notice_gaps(numbers)
    stated = [time for time in survey.times.values() if time is not None]
    increase = all(earlier < later for earlier, later in itertools.pairwise(stated))
    if increase and not survey.lacks_times:
        by_number = dict(zip(survey.times, stated, strict=True))
        return [by_number.get(number, 0.0) for number in numbers]

    return [step * frame_time(scene) for step in steps_from_first(numbers)]


def _frame_key(ref: FrameRef, settings_key: CacheKey, survey: Survey, spacing: float) -> CacheKey:
    content = CacheKey(str(ref.sha256), former=ref.identity)
    # These are left out where they say nothing, so that adding them changed no key.
    optional = filter(None, [ref.place, *survey.conventions])
    return digest(content, settings_key, spacing, ref.time, *optional)


class FileIndex:
    """The files of a sequence with their hashes, beside the frames that a run folder knows.

    Temporary files are always gone by the next command, so no frame is rescued among them.
    """

    def __init__(
        self,
        entries: list[SequenceEntry],
        settings: InputTable,
        manifest: Manifest,
        *,
        are_temporary: bool = False,
    ) -> None:
        self._are_temporary = are_temporary
        self._entries = entries
        self._manifest = manifest
        self._phase_files = PhaseFiles(settings)

        run = manifest.run
        self._stored_survey = run.survey if run else Survey()
        self._stored_extent = run.extent if run else None
        known = run.imported_frames(manifest.folder) if run else []
        self._known = {ref.number: ref for ref in known}
        self._found = {
            entry.number: _hashed(entry, self._known.get(entry.number), self._phase_files)
            for entry in entries
        }

    def statement(self, scene: Scene, like: InputTable | None) -> StatedUnits | None:
        """Return what the first frame states of its units and its upward axis.

        A run folder that holds the only copy of some frames goes on as it was imported, since a
        change of unit would set those frames aside.
        """
        stored = self._stored_survey.stated
        if stored and self._is_first_unchanged() and not self._stored_survey.faults:
            return stored

        stated = first_statement(self._entries, self._phase_files)
        as_imported = with_stated_axes(scene, stored, like)
        if stated == stored or not self._rescued(as_imported):
            return stated
        if as_imported.input != with_stated_axes(scene, stated, like).input:
            log.warning(
                f"{self._manifest.folder}: keeps the unit and the axes that it was imported with; "
                "to use those that the files state, choose a new folder with " + option("output")
            )
        return stored

    def frames(self, label: str, reader: SequenceReader, progress: Progress) -> IndexedFrames:
        """Return the frames of the sequence. Notices name it by its `label`."""
        rescued = self._rescued(reader.scene)
        if rescued:
            fault = next(iter(rescued.values()))
            log.warning(f"the run keeps its own copy of {len(rescued)} frame(s), since " + fault)
        entries = [entry for entry in self._entries if entry.number not in rescued]
        by_number = self._found | {number: self._known[number] for number in rescued}
        numbers = sorted(by_number)
        hashed = [by_number[number] for number in numbers]

        settings_key = _settings_key(reader, hashed)
        listed_times = [entry.time for entry in entries if entry.time is not None]
        content = digest([(ref.number, ref.sha256) for ref in hashed], listed_times)
        content = CacheKey(content, former=[ref.identity for ref in hashed])
        survey_key = digest(content, settings_key, reader.scene.fluid.spacing)

        survey = self._stored_survey
        is_current = matches(survey.stamp, survey_key) and not survey.faults
        if entries and not is_current:
            survey = self._new_survey(label, entries, reader, progress, has_rescued=bool(rescued))
        extent = survey.extent or self._stored_extent
        if extent is None:
            raise InputError(f"{label}: holds no frame; check the path")
        survey = survey.updated(extent=extent, stamp=survey_key, stated=reader.stated)

        refs = []
        for ref, time in zip(hashed, _frame_times(numbers, survey, reader.scene), strict=True):
            if ref.number not in rescued:
                ref = ref._replace(time=time)
                ref = ref._replace(cache_key=_frame_key(ref, settings_key, survey, extent.spacing))
            refs.append(ref)
        return IndexedFrames(refs, survey, extent)

    def _new_survey(
        self,
        label: str,
        entries: list[SequenceEntry],
        reader: SequenceReader,
        progress: Progress,
        *,
        has_rescued: bool,
    ) -> Survey:
        """Survey the files. Beside rescued frames, the spacing stays and the view holds all."""
        stored = self._stored_extent
        if not has_rescued or stored is None:
            return survey_files(label, entries, reader, progress)

        scene = reader.scene
        spacing = scene.fluid.spacing or Axes.of(scene.input).inverse.length(stored.spacing)
        spaced = SequenceReader(load_scene(scene, {"fluid.spacing": spacing}), reader.stated)
        survey = survey_files(label, entries, spaced, progress)
        return survey.updated(extent=survey.extent.joined(stored) if survey.extent else stored)

    def _is_first_unchanged(self) -> bool:
        first = self._entries[0].number
        if first != min(self._known, default=None):
            return False
        return self._found[first].sha256 == self._known[first].sha256

    def _is_known_sequence(self) -> bool:
        """Tell whether any frame has the path or the content that the run folder knows it by."""
        for number in self._found.keys() & self._known.keys():
            found = self._found[number]
            known = self._known[number]
            if found.file == known.file or found.sha256 == known.sha256:
                return True
        return False

    def _rescued(self, scene: Scene) -> dict[int, str]:
        """Return the frames that only the run folder still holds, each with its file's fault."""
        if self._are_temporary or not self._is_known_sequence():
            return {}

        reader = SequenceReader(scene, stated=None)
        faults = {}
        for number, known in self._known.items():
            found = self._found.get(number)
            is_same = found.sha256 == known.sha256 if found else known.path.exists()
            if is_same or not self._manifest.has(particles_file(number), known.cache_keys):
                continue
            fault = _read_fault(found, reader) if found else f"{known.file}: is gone"
            if fault:
                faults[number] = fault
        if not faults:
            return {}

        stored_scene = load_scene(self._manifest.folder / SCENE_FILE)
        return faults if import_settings(stored_scene) == import_settings(scene) else {}
