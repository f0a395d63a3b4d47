"""The frames that a source can give, and those of particle files in particular."""

import contextlib
import itertools
import os
import statistics
from pathlib import Path
from typing import Any, NamedTuple

from volfluid.core.errors import InputError, log
from volfluid.formats.files import file_digest, file_identity, name_within
from volfluid.formats.particles.numbering import Entry
from volfluid.formats.particles.reader import frame_files, reader_version
from volfluid.formats.particles.sequences import steps_from_first
from volfluid.formats.particles.statement import Statement
from volfluid.framing import Extent
from volfluid.pipeline.cache.keys import CacheKey, digest, matches, stage_key, versioned
from volfluid.pipeline.cache.manifest import SCENE_FILE, Manifest
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.inputs.importing import conventions_in, read_entry, survey
from volfluid.pipeline.inputs.phases import (
    files_settings,
    first_statement,
    phase_entries,
    selection_of,
)
from volfluid.pipeline.inputs.statements import conversions, statement_in, with_stated_axes
from volfluid.pipeline.request import Progress
from volfluid.scene.axes import Axes
from volfluid.scene.fields import Stage
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene, frame_time
from volfluid.scene.transfer import Input


class FrameRef(NamedTuple):
    """A frame that a source can give."""

    number: int
    time: float
    cache_key: str
    file: str | None = None  # of imported particles
    sha256: str | None = None  # of that file, or of the parts that it names
    identity: list[Any] | None = None  # its `file_identity`, then theirs, to spare hashing again
    place: int | None = None  # within that file, if it holds many frames

    @property
    def entry(self) -> Entry:
        return Entry(Path(str(self.file)), self.number, None, self.place)

    def row(self, folder: Path) -> list[Any]:
        """Return it as run.json has it. A file in the run `folder` is named relative to that."""
        path = Path(str(self.file))
        return list(self._replace(file=name_within(path, folder) or path.as_posix()))


def stored_refs(manifest: Manifest) -> list[FrameRef]:
    """Return the frames that a run folder was imported from."""
    refs = (FrameRef(*row) for row in manifest.facts.get("files") or ())
    return [ref._replace(file=str(manifest.folder.resolve() / str(ref.file))) for ref in refs]


def _identity(path: Path, parts: list[str]) -> list[Any]:
    """The `parts` are named relative to the file's folder."""
    return [
        *file_identity(path),
        *([name, *file_identity(path.parent / name)[1:]] for name in parts),
    ]


def _hashed(entry: Entry, known: FrameRef | None, scene: Scene) -> FrameRef:
    """Return a file's frame, as yet without its time and its cache key."""
    path = entry.path.parent.resolve() / entry.path.name
    ref = FrameRef(entry.number, 0.0, "", str(path), None, _identity(path, []), entry.place)
    before = known.identity if known and known.sha256 and known.entry == ref.entry else None
    is_whole = not any(phase.files for phase in scene.input.phase)
    if known and before and is_whole and before == _identity(path, [p[0] for p in before[3:]]):
        return ref._replace(sha256=known.sha256, identity=before)
    files = [path]
    with contextlib.suppress(InputError):  # which reading it will report
        files = frame_files(path, entry.place, selection_of(scene))
        for one in filter(None, phase_entries(entry, scene)):
            files = [*files, *frame_files(one.path.resolve(), one.place, selection_of(scene))]
    with contextlib.suppress(OSError):
        hashes = [file_digest(file) for file in files]
        ref = ref._replace(sha256=hashes[0] if len(hashes) == 1 else digest(hashes))
    parts = [os.path.relpath(file, path.parent) for file in files if file != path]
    return ref._replace(identity=_identity(path, parts))


def _fault(ref: FrameRef, scene: Scene) -> str | None:
    try:
        read_entry(ref.entry, scene, None)
    except InputError as error:
        return str(error)
    return None


def _rescued(
    found: dict[int, FrameRef], known: dict[int, FrameRef], scene: Scene, manifest: Manifest
) -> dict[int, str]:
    """Return the frames that the run folder holds, whose files are gone or unreadable, and why."""
    pairs = [(ref, known[number]) for number, ref in found.items() if number in known]
    if not any(new.file == old.file or new.sha256 == old.sha256 for new, old in pairs):
        return {}  # it is another sequence
    rescued = {}
    for number, old in known.items():
        new, name = found.get(number), frame_name("particles", number, "npz")
        is_same = new.sha256 == old.sha256 if new else Path(str(old.file)).exists()
        if is_same or not manifest.has(name, {f"frame {number}": old.cache_key}):
            continue
        if fault := _fault(new, scene) if new else f"{old.file}: is gone":
            rescued[number] = fault
    if not rescued:
        return {}
    stored = load_scene(manifest.folder / SCENE_FILE)
    return rescued if files_settings(stored) == files_settings(scene) else {}


def _compared(
    entries: list[Entry], scene: Scene, manifest: Manifest
) -> tuple[dict[int, FrameRef], dict[int, FrameRef]]:
    """Return the frames of these files and those that the run folder knows, by their numbers."""
    known = {ref.number: ref for ref in stored_refs(manifest)}
    found = {entry.number: _hashed(entry, known.get(entry.number), scene) for entry in entries}
    return found, known


def statement_for(
    entries: list[Entry], scene: Scene, manifest: Manifest, like: Input | None
) -> Statement | None:
    """Return what the first frame of a sequence states.

    A run folder that holds the only copy of some frames goes on as it was imported, since a change
    of unit would set those frames aside.
    """
    found, known = _compared(entries, scene, manifest)
    before = statement_in(manifest.facts.get("survey", {}))
    first = entries[0].number
    is_unchanged = first == min(known, default=None) and found[first].sha256 == known[first].sha256
    if before and is_unchanged and not manifest.facts["survey"]["faults"]:
        return before
    stated = first_statement(entries, scene)
    as_before = with_stated_axes(scene, before, like)
    if stated == before or not _rescued(found, known, as_before, manifest):
        return stated
    if as_before.input != with_stated_axes(scene, stated, like).input:
        log.warning(
            f"{manifest.folder}: keeps the unit and the axes that it was imported with; to use "
            "those that the files state, choose a new folder with -o"
        )
    return before


def imported_refs(
    label: str,
    entries: list[Entry],
    scene: Scene,
    stated: Statement | None,
    manifest: Manifest,
    progress: Progress,
) -> tuple[list[FrameRef], dict[str, Any]]:
    """Return the frames of a sequence, and its `survey`. A file counts by its content."""
    found, known = _compared(entries, scene, manifest)
    before = manifest.facts.get("survey", {})
    if rescued := _rescued(found, known, scene, manifest):
        fault = next(iter(rescued.values()))
        log.warning(f"the run keeps its own copy of {len(rescued)} frame(s), since {fault}")
    entries = [entry for entry in entries if entry.number not in rescued]
    found |= {number: known[number] for number in rescued}
    found = dict(sorted(found.items()))

    settings = stage_key(scene, Stage.IMPORT)
    if factors := conversions(stated, scene.input):
        settings = digest(settings, factors)
    if stated is not None:  # or else an earlier release's run goes on as it was imported
        settings = versioned(
            settings, max(reader_version(ref.entry.path) for ref in found.values())
        )
    identities = [ref.identity for ref in found.values()]
    times = [entry.time for entry in entries if entry.time is not None]
    content = digest([(number, ref.sha256) for number, ref in found.items()], times)
    survey_key = digest(CacheKey(content, identities), settings, scene.fluid.spacing)
    if (matches(before.get("stamp"), survey_key) and not before["faults"]) or not entries:
        surveyed = before
    elif rescued:  # the spacing stays, and the view still holds the frames that cannot be read
        old = Extent(*manifest.facts["extent"])
        given = scene.fluid.spacing or Axes.of(scene.input).inverse.length(old.spacing)
        spaced = load_scene(scene, {"fluid.spacing": given})
        surveyed = survey(label, entries, spaced, stated, progress)
        surveyed["extent"] = list(Extent(*surveyed["extent"]).joined(old))
    else:
        surveyed = survey(label, entries, scene, stated, progress)

    own_times = list(surveyed.get("times", {}).values())
    trusted = None not in own_times and all(a < b for a, b in itertools.pairwise(own_times))
    interval, refs = frame_time(scene), []
    every = [Entry(Path(), number) for number in found]
    for (number, ref), steps in zip(found.items(), steps_from_first(every), strict=True):
        if number not in rescued:
            time = surveyed["times"].get(str(number), 0.0) if trusted else steps * interval
            file = CacheKey(str(ref.sha256), ref.identity)
            more = filter(None, [ref.place, *conventions_in(surveyed)])
            key = digest(file, settings, surveyed["extent"][0], time, *more)
            ref = ref._replace(time=time, cache_key=key)
        refs.append(ref)
    extent = {"extent": manifest.facts.get("extent")}
    return refs, extent | surveyed | {"stamp": survey_key, "stated": stated}


def frame_rate(refs: list[FrameRef]) -> float | None:
    """Return the usual number of frames a second, if the time goes on between any."""
    steps = [b.time - a.time for a, b in itertools.pairwise(refs) if b.time > a.time]
    return 1 / statistics.median(steps) if steps else None
