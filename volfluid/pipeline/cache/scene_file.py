"""The run folder's scene.toml, and the settings that run.json holds as plain data."""

import contextlib
from pathlib import Path
from typing import Any

import tomli_w

from volfluid.core.errors import InputError
from volfluid.formats.files import name_within, write_text
from volfluid.pipeline.cache.manifest import SCENE_FILE, Manifest
from volfluid.scene.loader import load_scene, scene_data
from volfluid.scene.schema import Scene


def relative(path: Path, folder: Path) -> str:
    """Return a path as a run folder names it: relative to itself, if it lies within."""
    return name_within(path, folder) or path.resolve().as_posix()


def write_scene(path: Path, settings: dict[str, Any]) -> None:
    write_text(path, tomli_w.dumps(settings))


def store_scene(manifest: Manifest, settings: dict[str, Any]) -> None:
    """Write scene.toml, unless the one that is there says the same in the user's own words."""
    path = manifest.folder / SCENE_FILE
    with contextlib.suppress(InputError):
        if path.is_file():
            said = scene_data(load_scene(path), lambda file: relative(file, manifest.folder))
            if said == settings:
                return
    manifest.claim(SCENE_FILE, copy=True)  # so that no kill leaves the folder without its scene
    write_scene(path, settings)
    manifest.record(SCENE_FILE, {})


def scene_of(settings: dict[str, Any], folder: Path) -> Scene:
    """Return the scene for settings that the run in `folder` has stored."""
    try:
        return Scene.model_validate(settings, context={"folder": folder})
    except ValueError:
        raise InputError(
            f"{folder}: a file in assets/ that its pictures need is missing; draw them again"
        ) from None
