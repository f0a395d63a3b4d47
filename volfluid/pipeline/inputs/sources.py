"""What SOURCE names: a scene, particle files or a run folder, as a list of frames and a look."""

import contextlib
import functools
import glob
import itertools
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from volfluid.core.errors import InputError, log, suggest
from volfluid.core.limits import MOST_FRAMES
from volfluid.core.particles import Particles
from volfluid.core.ranges import Ranges, widen
from volfluid.core.runtime import check_backend
from volfluid.formats.files import name_within
from volfluid.formats.particles.numbering import Entry
from volfluid.framing import Extent, scene_extent
from volfluid.pipeline.cache.keys import digest, settings, stage_key
from volfluid.pipeline.cache.manifest import SCENE_FILE, Manifest, is_run_folder
from volfluid.pipeline.inputs.frame_refs import (
    FrameRef,
    frame_rate,
    imported_refs,
    statement_for,
    stored_refs,
)
from volfluid.pipeline.inputs.importing import (
    conventions_in,
    load,
    spread_picks,
    with_equal_droplets,
)
from volfluid.pipeline.inputs.moving_solids import with_found_containers, with_numbered_meshes
from volfluid.pipeline.inputs.phases import files_settings, source_frames
from volfluid.pipeline.inputs.statements import statement_in, with_stated_axes
from volfluid.pipeline.inputs.upgrades import with_stored_physics
from volfluid.pipeline.request import Request
from volfluid.renderers.plate import default_size, with_numbered_plates
from volfluid.renderers.renderer import checked_size
from volfluid.scene.defaults import is_resolved
from volfluid.scene.fields import Stage
from volfluid.scene.loader import bundled_scenes, load_scene, varied
from volfluid.scene.overlays import overlaid
from volfluid.scene.schema import Scene
from volfluid.scene.transfer import Input


def _read(scene: Scene, survey: dict[str, Any], ref: FrameRef) -> Particles:
    stated = statement_in(survey)
    _, particles = load(ref.entry, scene, stated, conventions_in(survey), scene.fluid.spacing)
    return particles


@dataclass
class Source:
    """What a command works on: its frames, its resolved scene and its run folder."""

    name: str
    folder: Path  # the run folder to write
    scene: Scene  # resolved, in the files' axes
    extent: Extent
    size: tuple[int, int]
    backend: str
    refs: list[FrameRef]
    home: Path | None = None  # the run folder that it was read from
    survey: dict[str, Any] = field(default_factory=dict)  # of particle files
    pattern: str | None = None  # that names them, if they lie in the run folder itself
    origin: str | None = None  # tells it from another source of the same name
    chosen: list[str] = field(default_factory=list)  # the scene keys that this command sets

    @property
    def simulated(self) -> bool:
        return self.refs[0].file is None

    def read(self, ref: FrameRef) -> Particles:
        """Return a frame of particle files, in their own axes."""
        return _read(self.scene, self.survey, ref)

    def ranges(self) -> Ranges:
        """Return each attribute's range over particle files, or nothing for a simulation."""
        if self.simulated or "ranges" in self.survey:
            return dict(self.survey.get("ranges", {}))
        ranges: Ranges = {}
        for index in set(spread_picks(len(self.refs))):  # version 1 did not note them
            with contextlib.suppress(InputError):
                widen(ranges, self.read(self.refs[index]))
        return ranges

    def varied(self, overrides: Mapping[str, Any]) -> Scene:
        return self.extent.resolve(varied(self.scene, overrides), self.size[0] / self.size[1])

    def facts(self) -> dict[str, Any]:
        """Return what the run folder must remember, to be a source itself."""
        facts: dict[str, Any] = {"name": self.name, "extent": list(self.extent)}
        files = None if self.simulated else [ref.row(self.folder) for ref in self.refs]
        facts |= {"backend": self.backend, "files": files, "survey": self.survey}
        return facts | {"size": list(self.size), "pattern": self.pattern, "origin": self.origin}


def names_scene(source: str | Path | Scene) -> bool:
    if isinstance(source, Scene):
        return True
    path = Path(source)
    return path.suffix.lower() == ".toml" or (str(source) in bundled_scenes() and not path.exists())


def particle_files(source: str, scene: Scene) -> list[Entry]:
    if entries := source_frames(source, scene):
        return entries
    is_word = re.fullmatch(r"[\w-]+", source)
    cure = suggest(source, bundled_scenes()) if is_word else "check the path"
    raise InputError(f"{source}: no such file, folder or bundled scene; {cure}")


def source_name(source: str | Path | Scene) -> str:
    if isinstance(source, Scene):
        return "scene"
    path = Path(source)
    if path.is_dir():
        return path.resolve().name
    stem = path.name.removesuffix(".gz").rsplit(".", 1)[0]
    if not path.is_file():  # a glob
        stem = re.sub(r"\[.*?\]|[*?]", "", stem)
    return stem.strip("._- ") or path.resolve().parent.name


def _default_folder(name: str, origin: str | None) -> Path:
    """Return outputs/NAME, or NAME-2 and so on where that holds a run of another source."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    for folder in (Path("outputs") / one for one in names):
        theirs = Manifest(folder).facts.get("origin")
        if theirs in (None, origin):
            if folder.name != name and theirs is None:
                log.warning(f"outputs/{name} holds a run of another source, so this is {folder}")
            return folder
    raise AssertionError


def _origin(request: Request) -> str:
    source, scratch = request.source, request.scratch
    if isinstance(source, Scene) or (scratch and name_within(Path(source), scratch)):
        return digest(None)
    return digest(os.path.relpath(Path(source).resolve()))


class _Found(NamedTuple):
    """The part of a `Source` that depends on what kind of source it is."""

    scene: Scene
    extent: Extent
    refs: list[FrameRef]  # of particle files
    survey: dict[str, Any]
    pattern: str | None = None


def _simulated(scene: Scene) -> _Found:
    return _Found(scene, scene_extent(scene), [], {})


def _from_run(request: Request, manifest: Manifest, stored: Scene, scene: Scene) -> _Found:
    home, facts, refs = manifest.folder, manifest.facts, stored_refs(manifest)
    if not refs:
        return _simulated(scene)
    if files_settings(scene) != files_settings(stored):
        raise InputError(f"{home}: [input] cannot change in a run; name the files as the source")
    # Version 1 noted no pattern.
    are_inside = all(name_within(Path(str(ref.file)), home) for ref in refs)
    entries = []
    if pattern := facts.get("pattern", "." if are_inside else None):
        with contextlib.suppress(InputError):  # with its files gone, the run has its copies
            place = home / pattern
            named = str(place) if place.exists() else f"{glob.escape(str(home))}/{pattern}"
            entries = source_frames(named, scene, manifest.name_of)
    if entries:
        stated = statement_in(facts["survey"])
        refs, found = imported_refs(str(home), entries, scene, stated, manifest, request.progress)
        return _Found(scene, Extent(*facts["extent"]), refs, found, pattern)
    if scene.time.fps != stored.time.fps:
        log.warning(f"{home}: its frames keep their times; set video.fps, and not time.fps")
    return _Found(scene, Extent(*facts["extent"]), refs, facts["survey"], pattern)


def _from_files(request: Request, manifest: Manifest, like: Input | None) -> _Found:
    source, scene = str(request.source), load_scene(request.scene, request.overrides)
    entries = particle_files(source, scene)
    if manifest.name_of(entries[0].path):
        raise InputError(f"{source}: this run would replace its own input; choose another -o")
    stated = statement_for(entries, scene, manifest, like)
    scene = with_stated_axes(scene, stated, like)
    refs, found = imported_refs(source, entries, scene, stated, manifest, request.progress)
    pattern = name_within(Path(source).expanduser(), manifest.folder)
    return _Found(scene, Extent(*found["extent"]), refs, found, pattern)


def _frames_of(scene: Scene, backend: str) -> list[FrameRef]:
    time = scene.time
    if time.duration * time.fps >= MOST_FRAMES:
        raise InputError(
            f"time.duration x time.fps gives {time.duration * time.fps:.3g} frames, and the limit "
            f"is {MOST_FRAMES:,}; lower one of them. A run can be lengthened later"
        )
    cache_key = stage_key(scene, Stage.SIMULATION, backend)
    return [FrameRef(number, number / time.fps, cache_key) for number in range(time.frames)]


def _suited(found: _Found) -> Scene:
    """Return the scene with the defaults that follow from its particle files."""
    scene = with_equal_droplets(found.scene) if found.survey.get("shuffled") else found.scene
    rate, has_times = frame_rate(found.refs), None not in found.survey.get("times", {}).values()
    if has_times and rate and not math.isclose(rate, scene.time.fps):
        return load_scene(scene, {"time.fps": rate})  # for the shutter and the motion vectors
    return scene


def open_source(
    request: Request, *, draws: bool = False, all_around: bool = False, like: Input | None = None
) -> Source:
    """Find out what there is to do. Nothing is written.

    A command that `draws` nothing keeps the folder's size, and so its camera and its pictures.
    One that looks from `all_around` cannot have a camera that fits the liquid from one side.
    Particle files that state no unit or upward axis take them from `like`.
    """
    given, name, origin = request.source, source_name(request.source), _origin(request)
    home = None if isinstance(given, Scene) or not is_run_folder(Path(given)) else Path(given)
    folder = request.output or home or _default_folder(name, origin)
    manifest = Manifest(home or folder)
    kept, stored = manifest.facts if home else {}, Scene()
    if home is None and not names_scene(given):
        found = _from_files(request, manifest, like)
    elif home is None:
        found = _simulated(overlaid(given, request.scene, request.overrides))
        if is_resolved(found.scene):  # a run's scene.toml
            stored = load_scene(given)
    elif kept:
        stored = request.stored_scene or load_scene(home / SCENE_FILE)
        scene = overlaid(stored, request.scene, request.overrides)
        found = _from_run(request, manifest, stored, scene)
    else:
        raise InputError(f"{home}: this run was stopped before it began; run its command again")
    backend = check_backend(request.backend or kept.get("backend", "compiled"))
    if not found.refs:
        found = _simulated(with_stored_physics(found.scene, manifest, backend))
    usual = (kept if draws else manifest.facts).get("size") or default_size(found.scene)
    size = checked_size(request.size or usual)
    numbers = [ref.number for ref in found.refs]
    numbered = with_numbered_plates(with_numbered_meshes(_suited(found), numbers), numbers)
    read = functools.partial(_read, numbered, found.survey)
    numbered = with_found_containers(numbered, found.refs, read, home)
    scene = (found.extent._replace(bulk=None) if all_around else found.extent).resolve(
        numbered, size[0] / size[1]
    )
    before = {key: value for key, _, value in settings(stored)}
    chosen = [key for key, _, value in settings(found.scene) if before.get(key) != value]
    in_place = home is None or home.resolve() == folder.resolve()
    return Source(
        name=kept.get("name", name),
        folder=folder,
        scene=scene,
        extent=found.extent,
        size=size,
        backend=backend,
        refs=found.refs or _frames_of(scene, backend),
        home=home,
        survey=found.survey,
        pattern=found.pattern if in_place else None,
        origin=kept.get("origin") if home else origin,
        chosen=[key for key in chosen if key not in request.implied],
    )
