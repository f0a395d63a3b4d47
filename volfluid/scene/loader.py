"""Read scene files, apply overrides, and write scenes back."""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pydantic import ValidationError

from volfluid.core.errors import InputError, OverrideError, suggest
from volfluid.core.text import decode
from volfluid.scene.defaults.look import is_complete
from volfluid.scene.loading.overrides import assign, flattened, key_parts
from volfluid.scene.loading.problems import describe
from volfluid.scene.loading.replacing import remove_replaced
from volfluid.scene.loading.versions import (
    FORMAT_VERSION,
    in_oldest_version,
    upgraded,
    upgraded_file,
)
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import files_of

SceneLike: TypeAlias = str | Path | Scene | Mapping[str, object]

_FILE_KEYS = "sky", "path", "truth", "table", "background"
_FOLDER_KEY = "root"


class KeyChanges(NamedTuple):
    """Dotted keys to lay over a scene."""

    keys: Mapping[str, Any]
    file: str | None = None  # that they come from, which an error then names

    def touches(self, key: str) -> bool:
        """Tell whether these set `key`, a key inside it, or a table that holds it."""
        parts = key_parts(key)
        for changed in map(key_parts, self.keys):
            shared = min(len(parts), len(changed))
            if parts[:shared] == changed[:shared]:
                return True
        return False

    def error(self, problem: str) -> InputError:
        """Return the error for a `problem` with one of these keys."""
        return InputError(f"{self.file}: " + problem) if self.file else OverrideError(problem)


def bundled_scenes() -> dict[str, Path]:
    """Return the scenes that ship with volfluid, by name."""
    package = Path(__file__).parent.parent
    folder = package / "scenes"
    if not folder.is_dir():  # in a checkout, they lie beside the package
        folder = package.parent / "scenes"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def find_scene(source: str | Path) -> Path:
    """Return the path of a scene file, or of a bundled scene."""
    path = Path(source)
    if path.is_file():
        return path
    bundled = bundled_scenes()
    if str(source) in bundled:
        return bundled[str(source)]
    raise InputError(
        f"{source}: no such scene file or bundled scene; {suggest(path.stem, bundled)}"
    )


def read_tables(path: Path) -> dict[str, Any]:
    """Return a scene file's plain data in the current format. Only its version is checked."""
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
    return upgraded_file(data)


def apply_changes(
    data: dict[str, Any],
    changes: KeyChanges,
    *,
    is_complete: bool = False,
    is_partial: bool = False,
) -> None:
    """Lay `changes` over a scene's plain data. A key also replaces those that it stands for.

    The data may be that of a scene that `is_complete`, or of an overlay, which `is_partial`.
    """
    remove_replaced(data, changes.keys, is_complete=is_complete)
    for key, value in changes.keys.items():
        if _names_a_path(key, value):  # it starts from the working folder, not from the scene file
            value = str(Path(value).resolve())
        try:
            assign(data, key, value, is_partial=is_partial)
        except OverrideError as error:
            raise changes.error(error.problem) from None


def _names_a_path(key: str, value: object) -> bool:
    """Tell whether a key's value is a path, and not a word such as "studio"."""
    if not isinstance(value, str | Path):
        return False
    name = key_parts(key)[-1]
    return name == _FOLDER_KEY or (name in _FILE_KEYS and bool(files_of(value)))


def _validated(
    data: dict[str, Any], name: str, folder: Path, layers: Sequence[KeyChanges]
) -> Scene:
    """Return the scene for `data`, whose paths start from `folder`.

    An error blames the last of the `layers` that touched its key, or else the scene's `name`.
    """
    try:
        return Scene.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        key, complaint = describe(error)

    if not key:
        raise InputError(f"{name}: {complaint}")
    for changes in reversed(layers):
        if changes.touches(key):
            raise changes.error(f"{key}: {complaint}")
    raise InputError(f"{name}: {key}: {complaint}")


def _build(source: SceneLike | None, layers: Sequence[KeyChanges]) -> Scene:
    """Take the plain data of any kind of `source`, lay the changes over it, and validate it."""
    name = "scene"
    folder = Path()
    data: dict[str, Any] = {}
    if isinstance(source, Scene):
        data = source.model_dump(exclude_unset=True, exclude_none=True)
    elif isinstance(source, Mapping):
        layers = [KeyChanges(flattened(upgraded(dict(source))), name), *layers]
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

    was_complete = isinstance(source, Scene) and is_complete(source)
    for changes in layers:
        apply_changes(data, changes, is_complete=was_complete)
    return _validated(data, name, folder, layers)


def load_scene(
    source: SceneLike | None = None, overrides: Mapping[str, object] | None = None
) -> Scene:
    """Load a scene file, a bundled scene or a dict of tables; or vary a `Scene` or the defaults.

    `overrides` maps dotted keys, such as "fluid.spacing" or "solid[0].color", to values. A value
    of None removes the key, and a nested table changes only the keys that it has.
    """
    return _build(source, [KeyChanges(flattened({} if overrides is None else overrides))])


def as_scene(scene: SceneLike | None) -> Scene:
    """Return a public function's `scene` argument, which is whatever `load_scene` takes."""
    return scene if isinstance(scene, Scene) else load_scene(scene)


def _outdated_sun(scene: Scene, layers: Sequence[KeyChanges]) -> KeyChanges:
    """Unset the sun of a complete `scene` where it followed from a key that is to change."""
    keys = {key for changes in layers for key in changes.keys}
    unset = []
    if "environment.sky" in keys:
        unset += ["environment.sun.intensity", "environment.sun.direction"]
    if "environment.sun.direction" in keys and not scene.environment.sun.intensity:
        unset += ["environment.sun.intensity"]
    return KeyChanges(dict.fromkeys(unset))


def changed_scene(source: SceneLike, layers: Sequence[KeyChanges]) -> Scene:
    """Lay several `layers` of changes over a scene in turn. It may be a run's, and so complete."""
    if isinstance(source, Scene) and is_complete(source):
        layers = [_outdated_sun(source, layers), *layers]
    return _build(source, layers)


def varied(scene: Scene, overrides: Mapping[str, Any]) -> Scene:
    """Apply `overrides` to a scene that may be complete."""
    return changed_scene(scene, [KeyChanges(flattened(overrides))])


def scene_data(scene: Scene, rename: Callable[[Path], str] = str) -> dict[str, Any]:
    """Return every setting of `scene` as data to store, with `rename` applied to its files."""
    files = set(scene.files)

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(inner) for key, inner in value.items() if inner is not None}
        if isinstance(value, list | tuple):
            return [plain(inner) for inner in value]
        return rename(Path(value)) if value in files else value

    data: dict[str, Any] = plain(in_oldest_version(scene.model_dump()))
    return data
