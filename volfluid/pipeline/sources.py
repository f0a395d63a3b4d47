"""What SOURCE names: a scene, particle files or a run folder, as a list of frames and a look."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from volfluid.core.errors import InputError, suggest
from volfluid.core.runtime import check_backend
from volfluid.formats.particles.sequences import Entry, find_sequence, steps_from_first
from volfluid.framing import Extent, scene_extent
from volfluid.pipeline.importing import identity, survey
from volfluid.pipeline.ledger import Ledger, digest, is_run_folder
from volfluid.pipeline.request import DEFAULT_SIZE, Request
from volfluid.pipeline.stamps import physics_stamp
from volfluid.scene.loader import bundled_scenes, load_scene
from volfluid.scene.schema import Scene
from volfluid.solvers.extent import smoke_grid


class Shot(NamedTuple):
    """A frame that a source can give."""

    number: int
    time: float
    stamp: str
    file: str | None = None  # of imported particles


@dataclass
class Source:
    name: str
    folder: Path  # the run folder to write
    scene: Scene  # resolved, in the files' axes
    extent: Extent
    size: tuple[int, int]
    backend: str
    shots: list[Shot]
    home: Path | None = None  # the run folder that it was read from
    survey: dict[str, Any] = field(default_factory=dict)  # of particle files

    @property
    def simulated(self) -> bool:
        return self.shots[0].file is None

    def varied(self, overrides: Mapping[str, Any]) -> Scene:
        return self.extent.resolve(_varied(self.scene, overrides), self.size[0] / self.size[1])

    def facts(self) -> dict[str, Any]:
        """Return what the run folder must remember, to be a source itself."""
        facts = {"name": self.name, "extent": list(self.extent), "size": list(self.size)}
        files = None if self.simulated else [list(shot) for shot in self.shots]
        return facts | {"backend": self.backend, "files": files, "survey": self.survey}


def _varied(resolved: Scene, overrides: Mapping[str, Any]) -> Scene:
    """Apply `overrides`, and unset the resolved keys that followed from what they change."""
    follows = {
        "material.preset": ("material.ior", "material.absorption", "material.scattering"),
        "environment.sky": ("environment.sun.intensity", "environment.sun.direction"),
    }
    unset = [key for changed, keys in follows.items() if changed in overrides for key in keys]
    return load_scene(
        resolved, {key: None for key in unset if key not in overrides} | {**overrides}
    )


def names_scene(source: str | Path | Scene) -> bool:
    if isinstance(source, Scene):
        return True
    path = Path(source)
    is_shadowed = path.is_file() or is_run_folder(path)
    return path.suffix.lower() == ".toml" or (str(source) in bundled_scenes() and not is_shadowed)


def particle_files(source: str) -> list[Entry]:
    if entries := find_sequence(source):
        return entries
    is_word = re.fullmatch(r"[\w-]+", source)
    cure = suggest(source, bundled_scenes()) if is_word else "check the path"
    raise InputError(f"{source}: no such file, folder or bundled scene; {cure}")


def _name(source: str | Path | Scene) -> str:
    if isinstance(source, Scene):
        return "scene"
    path = Path(source)
    if path.is_dir():
        return path.resolve().name
    stem = path.name.removesuffix(".gz").rsplit(".", 1)[0]
    return re.sub(r"\[.*?\]|[*?]", "", stem).strip("._- ") or path.resolve().parent.name


def _file_shots(entries: list[Entry], scene: Scene, found: dict[str, Any]) -> list[Shot]:
    stated = list(found["times"].values())
    trusted = None not in stated and all(a < b for a, b in itertools.pairwise(stated))
    interval, shots = scene.input.frame_time or 1 / scene.time.fps, []
    for entry, steps in zip(entries, steps_from_first(entries), strict=True):
        time = found["times"].get(str(entry.number), 0.0) if trusted else steps * interval
        stamp = digest(identity(entry.path), scene.input, found["extent"][0], time)
        shots.append(Shot(entry.number, time, stamp, str(entry.path.resolve())))
    return shots


def open_source(request: Request) -> Source:
    """Find out what there is to do. Nothing is written."""
    given, name = request.source, _name(request.source)
    home = None if isinstance(given, Scene) or not is_run_folder(Path(given)) else Path(given)
    folder = request.output or home or Path("outputs") / name
    facts = Ledger(home or folder).facts
    backend = check_backend(
        request.backend or (facts.get("backend") if home else None) or "compiled"
    )
    shots, found = [], {}
    if home is not None:
        if not facts:
            raise InputError(f"{home}: this run was stopped before it began; run its command again")
        name, stored = facts["name"], load_scene(home / "scene.toml")
        if request.scene is not None:
            stored = load_scene(stored, scene_settings(request.scene))
        scene = _varied(stored, request.overrides)
        if facts["files"] is None:
            extent = scene_extent(scene)
        elif scene.input != load_scene(home / "scene.toml").input:
            raise InputError(
                f"{home}: [input] cannot change in a run; name the files as the source"
            )
        else:
            shots, found = [Shot(*row) for row in facts["files"]], facts["survey"]
            extent = Extent(*facts["extent"])
    elif names_scene(given):
        laid_over = {} if request.scene is None else scene_settings(request.scene)
        scene = load_scene(given, {**laid_over, **request.overrides})
        extent = scene_extent(scene)
    else:
        entries, scene = particle_files(str(given)), load_scene(request.scene, request.overrides)
        stamp = digest(
            [identity(entry.path) for entry in entries], scene.input, scene.fluid.spacing
        )
        found = facts.get("survey", {})
        if found.get("stamp") != stamp or found["faults"]:
            found = survey(str(given), entries, scene, request.progress) | {"stamp": stamp}
        shots, extent = _file_shots(entries, scene, found), Extent(*found["extent"])
    usual = smoke_grid(scene)[0] if scene.smoke and scene.smoke.dimensions == 2 else DEFAULT_SIZE
    width, height = request.size or facts.get("size", usual)
    scene = extent.resolve(scene, width / height)
    if not shots:
        stamp, time = physics_stamp(scene, backend), scene.time
        shots = [Shot(number, number / time.fps, stamp) for number in range(time.frames)]
    return Source(name, folder, scene, extent, (width, height), backend, shots, home, found)


def scene_settings(file: str | Path) -> dict[str, Any]:
    """Return the keys that a scene file sets, as overrides."""
    tables = load_scene(file).model_dump(exclude_unset=True, exclude_none=True)
    return {
        key: value
        for name, table in tables.items()
        for key, value in (
            ((f"{name}.{key}", value) for key, value in table.items())
            if isinstance(table, dict) and name != "camera"
            else [(name, table)]
        )
    }
