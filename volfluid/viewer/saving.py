"""Save what was changed in the viewer as an overlay, and name the command that renders it."""

import itertools
import os
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from volfluid.core.errors import VolfluidError
from volfluid.formats.files import name_within
from volfluid.pipeline.request import Request
from volfluid.pipeline.runs.job import Job
from volfluid.pipeline.runs.opening import names_scene
from volfluid.renderers.cameras.view import Size
from volfluid.scene.loader import KeyChanges, apply_changes, load_scene, scene_data
from volfluid.scene.loading.overlays import overlay_tables
from volfluid.scene.loading.overrides import flattened, key_parts
from volfluid.scene.loading.versions import as_file_data, upgraded
from volfluid.scene.schema import Scene


class Shot(NamedTuple):
    """What one browser shows."""

    scene: Scene  # resolved, with that browser's camera
    changes: Mapping[str, Any]  # the keys that the panel sets
    method: str
    size: Size
    position: int  # of the frame


def _automatic_view(job: Job, scene: Scene, size: Size) -> list[float]:
    """Return where the camera would stand and look if `scene` left that open."""
    open_view = load_scene(scene, {"camera.position": None, "camera.look_at": None})
    camera = job.extent.resolve(open_view, round(size[0] / size[1], 2)).camera
    return [*(camera.position or ()), *(camera.look_at or ())]


def _panel_keys(job: Job, shot: Shot) -> dict[str, Any]:
    """Return the keys that turn the source's scene into the one that is shown."""
    keys = dict(shot.changes)
    camera = shot.scene.camera
    home = job.scene.camera
    was_moved = (camera.position, camera.look_at) != (home.position, home.look_at)
    # A command frames the liquid anew for another lens or shape of picture. The viewer does not.
    usual_view = _automatic_view(job, job.scene, job.size)
    is_reframed = _automatic_view(job, shot.scene, shot.size) != usual_view
    if was_moved or (is_reframed and not camera.keyframes):
        keys["camera.position"] = camera.position
        keys["camera.look_at"] = camera.look_at
    if home.keyframes and not camera.keyframes:
        keys["camera.keyframes"] = []
    if "environment.sun.direction" in keys and not shot.scene.environment.sun.intensity:
        keys["environment.sun.intensity"] = 0.0  # or else a direction would turn the sun on
    return keys


def _look_tables(job: Job, request: Request, shot: Shot) -> tuple[dict[str, Any], list[str]]:
    """Return the keys of `--scene`, `--set` and the panel as one file's data.

    A file cannot say that a key is removed, so also return the keys that the command must remove.
    """
    is_overlay = job.home is not None or names_scene(request.source)
    whole = upgraded(scene_data(shot.scene))
    tables = overlay_tables(request.scene)
    given = flattened(request.overrides)
    apply_changes(tables, KeyChanges(given), is_partial=is_overlay)
    panel = _panel_keys(job, shot)
    for name in tables.keys() & {"material", "environment"}:
        if f"{name}.preset" in panel:  # which replaces the keys that stood beside the former one
            tables[name]["preset"] = getattr(job.scene, name).preset
    apply_changes(tables, KeyChanges(panel), is_partial=is_overlay)
    removed = [key for key, value in (given | panel).items() if value is None]

    # Removing a list's entry renumbers the others, so such a table is written whole.
    in_lists = [key for key in removed if any(part.isdecimal() for part in key_parts(key))]
    for name in {key_parts(key)[0] for key in in_lists} & whole.keys():
        tables[name] = whole[name]
    kept = [f"{key}." for key in flattened(tables)]
    removed = [key for key in removed if key not in in_lists]
    return tables, [key for key in removed if not any(one.startswith(f"{key}.") for one in kept)]


def _with_relative_paths(value: Any, files: list[str], folder: Path) -> Any:
    """Return plain data in which those of the `files` that lie in `folder` are named from it."""
    if isinstance(value, dict):
        return {key: _with_relative_paths(inner, files, folder) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_with_relative_paths(inner, files, folder) for inner in value]
    if value in files:
        return name_within(Path(value), folder) or value
    return value


def _free_path(wanted: Path, suffix: str = "") -> Path:
    """Return `wanted`, or if that exists the first free name with a number before its `suffix`."""
    stem = wanted.name.removesuffix(suffix)
    numbered = (wanted.with_name(f"{stem}-{count}{suffix}") for count in itertools.count(2))
    return next(path for path in itertools.chain([wanted], numbered) if not path.exists())


def _write(path: Path, tables: dict[str, Any]) -> None:
    try:
        with path.open("xb") as file:
            tomli_w.dump(tables, file)
    except OSError as error:
        raise VolfluidError(
            f"{path}: cannot be written: {error.strerror}; choose another --look"
        ) from None


def _command(look: Path, removed: list[str], job: Job, request: Request, shot: Shot) -> str:
    """Return the command line that renders a shot with the look that was saved for it."""
    words = ["volfluid", "render", str(request.source), "--scene", str(look)]
    words += ["--methods", shot.method, "--size", f"{shot.size[0]}x{shot.size[1]}"]
    words += ["--frames", f"{shot.position}:{shot.position + 1}"]
    for key in removed:
        words += ["--set", f"{key}="]
    if request.device != "auto":
        words += ["--device", request.device]
    # Pictures of another look or size would displace those of a run, so they go beside it.
    usual_folder = Path("outputs") / job.name
    if job.home is not None or usual_folder.exists():
        words += ["-o", str(_free_path(usual_folder.with_name(f"{job.name}-{look.stem}")))]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def save_look(wanted: Path, job: Job, request: Request, shot: Shot) -> tuple[Path, str]:
    """Write a look under a name that is free. Return its path, and the command that renders `shot`.

    It holds only what was changed, so later edits to the source's other keys still count.
    """
    tables, removed = _look_tables(job, request, shot)
    path = _free_path(wanted, wanted.suffix)
    _write(path, as_file_data(_with_relative_paths(tables, shot.scene.files, path.parent)))
    return path, _command(path, removed, job, request, shot)
