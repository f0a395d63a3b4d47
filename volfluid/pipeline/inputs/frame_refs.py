"""The frames that a source can give, and those of particle files in particular."""

import contextlib
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from volfluid.core.errors import InputError, log
from volfluid.core.maths.bounds import enclosing
from volfluid.formats.files import file_digest, file_identity, name_within
from volfluid.formats.particles.sequences import Entry, steps_from_first
from volfluid.pipeline.cache.keys import CacheKey, digest, matches, stage_key
from volfluid.pipeline.cache.manifest import SCENE_FILE, Manifest
from volfluid.pipeline.cache.store import frame_name
from volfluid.pipeline.inputs.importing import load, survey
from volfluid.pipeline.request import Progress
from volfluid.scene.axes import Axes
from volfluid.scene.fields import Stage
from volfluid.scene.loader import load_scene
from volfluid.scene.schema import Scene


class FrameRef(NamedTuple):
    """A frame that a source can give."""

    number: int
    time: float
    cache_key: str
    file: str | None = None  # of imported particles
    sha256: str | None = None  # of that file
    identity: list[Any] | None = None  # its `file_identity`, to spare hashing it again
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


def _hashed(entry: Entry, known: FrameRef | None) -> FrameRef:
    """Return a file's frame, as yet without its time and its cache key."""
    path, identity, sha256 = entry.path.resolve(), list(file_identity(entry.path)), None
    if known and (known.file, known.identity) == (str(path), identity):
        sha256 = known.sha256
    with contextlib.suppress(OSError):  # which reading it will report
        sha256 = sha256 or file_digest(path)
    return FrameRef(entry.number, 0.0, "", str(path), sha256, identity, entry.place)


def _fault(ref: FrameRef, scene: Scene) -> str | None:
    try:
        load(ref.entry, scene)
    except InputError as error:
        return str(error)
    return None


def _rescued(
    found: dict[int, FrameRef], known: dict[int, FrameRef], scene: Scene, manifest: Manifest
) -> dict[int, FrameRef]:
    """Return the frames that the run folder holds, whose files are now gone or unreadable."""
    pairs = [(ref, known[number]) for number, ref in found.items() if number in known]
    if not any(new.file == old.file or new.sha256 == old.sha256 for new, old in pairs):
        return {}  # it is another sequence
    rescued, faults = {}, list[str]()
    for number, old in known.items():
        new, name = found.get(number), frame_name("particles", number, "npz")
        is_same = new.sha256 == old.sha256 if new else Path(str(old.file)).exists()
        if is_same or not manifest.has(name, {f"frame {number}": old.cache_key}):
            continue
        if fault := _fault(new, scene) if new else f"{old.file}: is gone":
            rescued[number], faults = old, [*faults, fault]
    if not rescued or load_scene(manifest.folder / SCENE_FILE).input != scene.input:
        return {}
    log.warning(f"the run keeps its own copy of {len(rescued)} frame(s), since {faults[0]}")
    return rescued


def imported_refs(
    label: str, entries: list[Entry], scene: Scene, manifest: Manifest, progress: Progress
) -> tuple[list[FrameRef], dict[str, Any]]:
    """Return the frames of a sequence, and its `survey`. A file counts by its content."""
    known = {ref.number: ref for ref in stored_refs(manifest)}
    found = {entry.number: _hashed(entry, known.get(entry.number)) for entry in entries}
    rescued, before = _rescued(found, known, scene, manifest), manifest.facts.get("survey", {})
    entries = [entry for entry in entries if entry.number not in rescued]
    found = dict(sorted((found | rescued).items()))

    settings, identities = stage_key(scene, Stage.IMPORT), [ref.identity for ref in found.values()]
    times = [entry.time for entry in entries if entry.time is not None]
    content = digest([(number, ref.sha256) for number, ref in found.items()], times)
    survey_key = digest(CacheKey(content, identities), settings, scene.fluid.spacing)
    if (matches(before.get("stamp"), survey_key) and not before["faults"]) or not entries:
        surveyed = before
    elif rescued:  # the spacing stays, and the view still holds the frames that cannot be read
        spacing, bounds, underside = manifest.facts["extent"]
        given = scene.fluid.spacing or Axes.of(scene.input).inverse.length(spacing)
        surveyed = survey(label, entries, load_scene(scene, {"fluid.spacing": given}), progress)
        spacing, more, lowest = surveyed["extent"]
        both = enclosing([np.array(bounds), np.array(more)])
        surveyed["extent"] = [spacing, both.tolist(), min(underside, lowest)]
    else:
        surveyed = survey(label, entries, scene, progress)

    stated = list(surveyed.get("times", {}).values())
    trusted = None not in stated and all(a < b for a, b in itertools.pairwise(stated))
    interval, refs = scene.input.frame_time or 1 / scene.time.fps, []
    every = [Entry(Path(), number) for number in found]
    for (number, ref), steps in zip(found.items(), steps_from_first(every), strict=True):
        if number not in rescued:
            time = surveyed["times"].get(str(number), 0.0) if trusted else steps * interval
            file = CacheKey(str(ref.sha256), ref.identity)
            key = digest(
                file, settings, surveyed["extent"][0], time, *[ref.place] * bool(ref.place)
            )
            ref = ref._replace(time=time, cache_key=key)
        refs.append(ref)
    extent = {"extent": manifest.facts.get("extent")}
    return refs, extent | surveyed | {"stamp": survey_key}
