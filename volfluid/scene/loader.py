"""Read scene files, apply overrides, and write scenes back."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from volfluid.core.errors import InputError, suggest
from volfluid.core.text import decode
from volfluid.scene.defaults import is_resolved
from volfluid.scene.environments import forget_preset
from volfluid.scene.fields import files_of
from volfluid.scene.overrides import assign, flattened, key_parts
from volfluid.scene.problems import describe
from volfluid.scene.schema import FORMAT_VERSION, Scene

_FROM_PRESET = "material.ior", "material.absorption", "material.scattering"
_PATHS = "sky", "path", "truth", "table", "background"  # the keys that name files


def bundled_scenes() -> dict[str, Path]:
    """Return the scenes that ship with volfluid, by name."""
    package = Path(__file__).parent.parent
    folder = package / "scenes" if (package / "scenes").is_dir() else package.parent / "scenes"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def _find(source: str | Path) -> Path:
    path, bundled = Path(source), bundled_scenes()
    if path.is_file():
        return path
    if str(source) in bundled:
        return bundled[str(source)]
    raise InputError(
        f"{source}: no such scene file or bundled scene; {suggest(path.stem, bundled)}"
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    try:
        return tomllib.loads(decode(raw))
    except RecursionError:
        raise InputError(f"{path}: its brackets are nested too deeply; remove them") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}; numbers take a decimal point, and text takes "
            "straight quotes ('single' ones around a Windows path)"
        ) from None


def _build(data: dict[str, Any], name: str, folder: Path, overrides: Mapping[str, Any]) -> Scene:
    version = data.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{name}: format_version {version} needs a newer volfluid; upgrade it")
    forget_preset(data.get("environment"), overrides)
    for key, value in overrides.items():
        last, is_path = key_parts(key)[-1], isinstance(value, str | Path)
        # A path is taken as typed in a shell, and not as in the scene file.
        here = is_path and (last == "root" or (last in _PATHS and files_of(value)))
        assign(data, key, str(Path(value).resolve()) if here else value)
    try:
        return Scene.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        key, complaint = describe(error)
        at = key_parts(key)
        given = map(key_parts, overrides)
        overridden = any(at[: len(parts)] == parts[: len(at)] for parts in given)
        place = f"{'--set' if overridden else name + ':'} {key}" if key else name
        raise InputError(f"{place}: {complaint}") from None


def load_scene(
    source: str | Path | Scene | None = None, overrides: Mapping[str, object] | None = None
) -> Scene:
    """Load a scene file or a bundled scene; with no `source`, the defaults; or vary a `Scene`.

    `overrides` maps dotted keys, such as "fluid.spacing" or "solid[0].color", to values. A value
    of None removes the key, and a nested table changes only the keys that it has.
    """
    flat = flattened(overrides or {})
    if isinstance(source, Scene) and "material.preset" in flat and is_resolved(source):
        flat = dict.fromkeys(_FROM_PRESET) | flat
    if flat.get("material.color") is not None:  # each takes the other's place
        flat = {"material.absorption": None} | flat
    elif flat.get("material.absorption") is not None:
        flat = {"material.color": None, "material.depth": None} | flat
    if "render.background" in flat:
        flat = {"render.plate_frames": None} | flat
    if source is None or isinstance(source, Scene):
        data = source.model_dump(exclude_unset=True, exclude_none=True) if source else {}
        return _build(data, "scene", Path(), flat)
    path = _find(source)
    return _build(_read(path), str(path), path.parent, flat)


def varied(scene: Scene, overrides: Mapping[str, Any]) -> Scene:
    """Apply `overrides`, and unset the sun where it followed from what they change."""
    overrides, sun = flattened(overrides), "environment.sun"
    unset = [f"{sun}.intensity", f"{sun}.direction"] * (
        is_resolved(scene) and "environment.sky" in overrides
    )
    if (
        f"{sun}.direction" in overrides
        and is_resolved(scene)
        and not scene.environment.sun.intensity
    ):
        unset.append(f"{sun}.intensity")
    return load_scene(scene, {key: None for key in unset if key not in overrides} | overrides)


def scene_data(scene: Scene, rename: Callable[[Path], str] = str) -> dict[str, Any]:
    """Return every setting of `scene` as plain data, with `rename` applied to its files."""
    files = scene.files

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [plain(inner) for inner in value]
        return rename(Path(value)) if value in files else value

    data: dict[str, Any] = plain(scene.model_dump(exclude_none=True))
    return data
