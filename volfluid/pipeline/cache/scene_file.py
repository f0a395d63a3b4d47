"""The run folder's scene.toml, and the settings that run.json holds as plain data."""

from pathlib import Path

import tomli_w

from volfluid.core.errors import InputError
from volfluid.formats.files import write_text
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.pipeline.layout.paths import SCENE_FILE, stored_path
from volfluid.pipeline.layout.records import SceneData
from volfluid.scene.loader import load_scene, scene_data
from volfluid.scene.schema import Scene


def stored_settings(scene: Scene, folder: Path) -> SceneData:
    """Return a scene as plain data, with the files that lie in `folder` named relative to it."""
    return scene_data(scene, lambda file: stored_path(file, folder))


def stored_scene(settings: SceneData, folder: Path) -> Scene:
    """Return the scene for settings that the run in `folder` has stored."""
    try:
        return Scene.model_validate(settings, context={"folder": folder})
    except ValueError:
        raise InputError(
            f"{folder}: a file in assets/ that its pictures need is missing; draw them again"
        ) from None


def write_scene(path: Path, settings: SceneData) -> None:
    write_text(path, tomli_w.dumps(settings))


def _has_settings(folder: Path, settings: SceneData) -> bool:
    try:
        return stored_settings(load_scene(folder / SCENE_FILE), folder) == settings
    except InputError:  # it is missing, or no longer a scene
        return False


def store_scene(manifest: Manifest, settings: SceneData) -> None:
    """Write scene.toml, unless the one that is there says the same in the user's own words."""
    if _has_settings(manifest.folder, settings):
        return
    manifest.claim(SCENE_FILE, copy=True)  # so that no kill leaves the folder without its scene
    write_scene(manifest.folder / SCENE_FILE, settings)
    manifest.record(SCENE_FILE, {})
