"""Read scene files, apply overrides, and write scenes back."""

import itertools
import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from volfluid.core.errors import InputError, OverrideError, suggest
from volfluid.core.text import decode
from volfluid.scene.defaults import is_resolved
from volfluid.scene.environments import forget_preset
from volfluid.scene.fields import files_of
from volfluid.scene.overrides import assign, flattened, key_parts
from volfluid.scene.problems import describe
from volfluid.scene.schema import FORMAT_VERSION, Scene

SceneLike: TypeAlias = str | Path | Scene | Mapping[str, object]

_FROM_PRESET = "ior", "absorption", "color", "depth", "scattering"  # of `[material]`
_PATHS = "sky", "path", "truth", "table", "background"  # the keys that name files


class Changes(NamedTuple):
    """Dotted keys to lay over a scene."""

    keys: Mapping[str, Any]
    file: str | None = None  # that they come from, which an error then names

    def touches(self, key: str) -> bool:
        """Tell whether these set `key`, a key inside it, or a table that holds it."""
        parts = key_parts(key)
        own = map(key_parts, self.keys)
        return any(parts[: len(other)] == other[: len(parts)] for other in own)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file}: {problem}") if self.file else OverrideError(problem)


def bundled_scenes() -> dict[str, Path]:
    """Return the scenes that ship with volfluid, by name."""
    package = Path(__file__).parent.parent
    folder = package / "scenes" if (package / "scenes").is_dir() else package.parent / "scenes"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find_scene(source: str | Path) -> Path:
    """Return the path of a scene file, or of a bundled scene."""
    path, bundled = Path(source), bundled_scenes()
    if path.is_file():
        return path
    if str(source) in bundled:
        return bundled[str(source)]
    raise InputError(
        f"{source}: no such scene file or bundled scene; {suggest(path.stem, bundled)}"
    )


def read_tables(path: Path) -> dict[str, Any]:
    """Return a scene file's plain data, unchecked but for its version."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    try:
        data = tomllib.loads(decode(raw))
    except RecursionError:
        raise InputError(f"{path}: its brackets are nested too deeply; remove them") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path}: not valid TOML: {error}; numbers take a decimal point, and text takes "
            "straight quotes ('single' ones around a Windows path)"
        ) from None
    version = data.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(f"{path}: format_version {version} needs a newer volfluid; upgrade it")
    return data


def _forget_material(table: Any, keys: Mapping[str, Any], *, is_resolved: bool) -> None:
    """Take out of `[material]`'s plain data what `keys` are to supply in another way."""
    if not isinstance(table, dict):
        return
    replaced: list[str] = []
    if "material.preset" in keys:
        is_another = table.get("preset", "water") != (keys["material.preset"] or "water")
        if is_another or is_resolved:
            replaced += _FROM_PRESET
    if keys.get("material.color") is not None:
        replaced += ["absorption"]
    if keys.get("material.absorption") is not None:
        replaced += ["color", "depth"]
    for key in replaced:
        table.pop(key, None)


def _forget_keyframed(table: Any, keys: Mapping[str, Any]) -> None:
    """Take out of the keyframes in `[camera]`'s plain data what would overrule one of `keys`."""
    keyframes = table.get("keyframes") if isinstance(table, dict) else None
    if not isinstance(keyframes, list | tuple):
        return
    given = [key for key in ("position", "look_at", "fov") if keys.get(f"camera.{key}") is not None]
    for keyframe, key in itertools.product(keyframes, given):
        if isinstance(keyframe, dict):
            keyframe.pop(key, None)


def apply_changes(
    data: dict[str, Any], changes: Changes, *, is_resolved: bool = False, is_partial: bool = False
) -> None:
    """Lay `changes` over a scene's plain data. A key also replaces those that it stands for.

    The data may be that of a scene that `is_resolved`, or of an overlay, which `is_partial`.
    """
    keys = changes.keys
    forget_preset(data.get("environment"), keys)
    _forget_keyframed(data.get("camera"), keys)
    _forget_material(data.get("material"), keys, is_resolved=is_resolved)
    if "render.background" in keys and isinstance(data.get("render"), dict):
        data["render"].pop("plate_frames", None)
    for key, value in keys.items():
        last = key_parts(key)[-1]
        is_path = isinstance(value, str | Path) and (
            last == "root" or (last in _PATHS and files_of(value))
        )
        if is_path:  # as it is typed in a shell, and not as in the scene file
            value = str(Path(value).resolve())
        try:
            assign(data, key, value, is_partial=is_partial)
        except OverrideError as error:
            raise changes.error(error.problem) from None


def _build(source: SceneLike | None, layers: Sequence[Changes]) -> Scene:
    name = "scene"
    folder = Path()
    data: dict[str, Any] = {}
    if isinstance(source, Scene):
        data = source.model_dump(exclude_unset=True, exclude_none=True)
    elif isinstance(source, Mapping):
        layers = [Changes(flattened(source), name), *layers]
    elif isinstance(source, str | os.PathLike):
        path = find_scene(source)
        data = read_tables(path)
        name = str(path)
        folder = path.parent
    elif source is not None:
        raise InputError(
            "scene: expected a file, the name of a bundled scene, a dict or a Scene, got "
            f"{type(source).__name__}"
        )
    for changes in layers:
        apply_changes(data, changes, is_resolved=isinstance(source, Scene) and is_resolved(source))
    try:
        return Scene.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        key, complaint = describe(error)
        if not key:
            raise InputError(f"{name}: {complaint}") from None
        culprits = (changes for changes in reversed(layers) if changes.touches(key))
        raise next(culprits, Changes({}, name)).error(f"{key}: {complaint}") from None


def load_scene(
    source: SceneLike | None = None, overrides: Mapping[str, object] | None = None
) -> Scene:
    """Load a scene file, a bundled scene or a dict of tables; or vary a `Scene` or the defaults.

    `overrides` maps dotted keys, such as "fluid.spacing" or "solid[0].color", to values. A value
    of None removes the key, and a nested table changes only the keys that it has.
    """
    return _build(source, [Changes(flattened({} if overrides is None else overrides))])


def as_scene(scene: SceneLike | None) -> Scene:
    """Return a public function's `scene` argument, which is whatever `load_scene` takes."""
    return scene if isinstance(scene, Scene) else load_scene(scene)


def _outdated_sun(scene: Scene, layers: Sequence[Changes]) -> Changes:
    """Unset the sun of a resolved `scene` where it followed from a key that is to change."""
    keys = {key for changes in layers for key in changes.keys}
    unset = []
    if "environment.sky" in keys:
        unset += ["environment.sun.intensity", "environment.sun.direction"]
    if "environment.sun.direction" in keys and not scene.environment.sun.intensity:
        unset += ["environment.sun.intensity"]
    return Changes(dict.fromkeys(unset))


def changed_scene(source: SceneLike, layers: Sequence[Changes]) -> Scene:
    """Lay several `layers` of changes over a scene in turn. It may be a run's, and so resolved."""
    if isinstance(source, Scene) and is_resolved(source):
        layers = [_outdated_sun(source, layers), *layers]
    return _build(source, layers)


def varied(scene: Scene, overrides: Mapping[str, Any]) -> Scene:
    """Apply `overrides` to a scene that may be resolved."""
    return changed_scene(scene, [Changes(flattened(overrides))])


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
