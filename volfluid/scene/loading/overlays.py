"""An overlay: a scene file whose keys are laid over another scene, or over a run's.

It need not be a whole scene. `[[solid]]` replaces all solids, while `[solid.0]` changes the first.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from volfluid.scene.loader import KeyChanges, SceneLike, changed_scene, find_scene, read_tables
from volfluid.scene.loading.overrides import WHOLE_TABLE, flattened
from volfluid.scene.loading.versions import upgraded
from volfluid.scene.schema import Scene

_PATH_KEYS = "path", "root", "table", "truth"
_PATH_OR_WORD_KEYS = "background", "sky"  # a word, such as "studio", has no suffix


def _with_absolute_paths(value: Any, folder: Path, key: str = "") -> Any:
    """Return a file's data with its paths, which start from its `folder`, made absolute."""
    if isinstance(value, dict):
        return {name: _with_absolute_paths(inner, folder, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_absolute_paths(inner, folder) for inner in value]
    if not isinstance(value, str):
        return value
    is_path = key in _PATH_KEYS or (key in _PATH_OR_WORD_KEYS and Path(value).suffix)
    return str(folder / Path(value).expanduser()) if is_path else value


def overlay_tables(overlay: SceneLike | None) -> dict[str, Any]:
    """Return the keys that an overlay sets, as plain data with absolute paths."""
    if overlay is None:
        return {}
    if isinstance(overlay, Scene):
        return overlay.model_dump(exclude_unset=True, exclude_none=True)
    if isinstance(overlay, Mapping):
        return upgraded(dict(overlay))
    path = find_scene(overlay)
    tables: dict[str, Any] = _with_absolute_paths(read_tables(path), path.parent.resolve())
    return tables


def overlaid(
    source: str | Path | Scene, overlay: SceneLike | None, overrides: Mapping[str, object]
) -> Scene:
    """Return a scene with the keys of an `overlay` laid over it, and then the `overrides`."""
    keys = flattened(overlay_tables(overlay))
    # A table's heading with no key under it changes nothing.
    keys = {key: value for key, value in keys.items() if value != {} or key == WHOLE_TABLE}
    name = "scene" if isinstance(overlay, Scene | Mapping) else str(overlay)
    return changed_scene(source, [KeyChanges(keys, name), KeyChanges(flattened(overrides))])
