"""An overlay: a scene file whose keys are laid over another scene, or over a run's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from volfluid.scene.environments import forget_preset
from volfluid.scene.loader import load_scene
from volfluid.scene.overrides import flattened
from volfluid.scene.schema import Scene


def overlay_settings(file: str | Path | Scene, later: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keys that a scene file sets, as overrides that come before `later` ones."""
    tables = load_scene(file).model_dump(exclude_unset=True, exclude_none=True)
    forget_preset(tables.get("environment"), flattened(later))
    tables = {name: table for name, table in tables.items() if table != {} or name == "camera"}
    # A camera is replaced as a whole, so that its position and its target stay a pair.
    return dict.fromkeys(tables.keys() & {"camera"}) | flattened(tables)
