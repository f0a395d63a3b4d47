"""Keys that replace others. Setting one takes those out of a scene's plain data.

A run's scene spells out all that a preset supplied, so a new preset would otherwise change nothing.
The data has not been validated yet, so any table in it may be missing or malformed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

Keys = Mapping[str, Any]  # dotted keys, and their new values


def _remove(table: object, names: Iterable[str]) -> None:
    if isinstance(table, dict):
        for name in names:
            table.pop(name, None)


def _is_another_preset(table: dict[str, Any], keys: Keys, key: str, default: str) -> bool:
    return key in keys and table.get("preset", default) != (keys[key] or default)


def _replace_in_environment(environment: object, keys: Keys) -> None:
    if not isinstance(environment, dict):
        return
    if _is_another_preset(environment, keys, "environment.preset", "lab"):
        _remove(environment, ["sky", "sky_rotation", "sun"])
        _remove(environment.get("floor"), ["colors", "contrast", "fade"])


def _replace_in_camera(camera: object, keys: Keys) -> None:
    """A position, an aim or a field of view replaces that of each keyframe."""
    keyframes = camera.get("keyframes") if isinstance(camera, dict) else None
    if not isinstance(keyframes, list | tuple):
        return
    given = [key for key in ("position", "look_at", "fov") if keys.get(f"camera.{key}") is not None]
    for keyframe in keyframes:
        _remove(keyframe, given)


def _replace_in_material(material: object, keys: Keys, is_complete: bool) -> None:
    """A preset replaces what it supplies, and a colour and an absorption replace each other."""
    if not isinstance(material, dict):
        return
    is_restated = is_complete and "material.preset" in keys
    if is_restated or _is_another_preset(material, keys, "material.preset", "water"):
        _remove(material, ["ior", "absorption", "color", "depth", "scattering"])
    if keys.get("material.color") is not None:
        _remove(material, ["absorption"])
    if keys.get("material.absorption") is not None:
        _remove(material, ["color", "depth"])


def remove_replaced(data: dict[str, Any], keys: Keys, *, is_complete: bool) -> None:
    """Take out of `data` what the `keys` replace. If it `is_complete`, its defaults are filled."""
    _replace_in_environment(data.get("environment"), keys)
    _replace_in_camera(data.get("camera"), keys)
    _replace_in_material(data.get("material"), keys, is_complete)
    if "render.background" in keys:
        _remove(data.get("render"), ["plate_frames"])
