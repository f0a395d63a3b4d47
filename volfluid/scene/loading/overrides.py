"""Overrides: dotted keys, such as "solid[0].color", that are laid over a scene's plain data."""

import copy
import itertools
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from volfluid.core.errors import OverrideError
from volfluid.core.pytorch.modes import wants_gradient

# Keys of which a table has only one, so that setting one removes the others.
_ALTERNATIVES = {"box", "sphere", "mesh"}, {"speed", "rate"}, {"density", "keyframes"}
_HAVE_ALTERNATIVES = "liquid", "solid", "emitter", "dissolve"
WHOLE_TABLE = "input.keep"  # a table whose keys are the user's own


def key_parts(key: str) -> list[str]:
    """Split a key such as "solid[0].color" or "solid.0.color" into "solid", "0" and "color"."""
    return re.sub(r"\[(\d+)\]", r".\1", key).split(".")


def _plain(key: str, value: Any) -> Any:
    """Return `value` with its arrays and tensors as lists, which can keep no gradient."""
    if wants_gradient(value):
        raise OverrideError(
            f"{key}: a scene holds plain numbers, so this tensor would get no gradient; give it "
            "whole in the `parameters` of render, simulate or Simulation, or to Camera, or else "
            "detach it"
        )
    if isinstance(value, Mapping):
        return {name: _plain(f"{key}.{name}", inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_plain(key, inner) for inner in value]
    if isinstance(value, tuple):
        return tuple(_plain(key, inner) for inner in value)
    return value.tolist() if hasattr(value, "tolist") else value


def _displaced_keys(key: str, table: Mapping[str, Any]) -> list[str]:
    """Return the dotted keys that are alternatives to those in the `table` at `key`."""
    if not key.startswith(_HAVE_ALTERNATIVES):
        return []
    displaced = []
    for alternatives in _ALTERNATIVES:
        if alternatives & table.keys():
            displaced += [f"{key}.{name}" for name in sorted(alternatives - table.keys())]
    return displaced


def flattened(overrides: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return `overrides` with each nested table as dotted keys, so that it changes only those."""
    if not isinstance(overrides, Mapping):
        raise OverrideError(
            f'expected a dict, as in {{"fluid.spacing": 0.01}}, got {type(overrides).__name__}'
        )

    flat: dict[str, Any] = {}
    for name, value in overrides.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and value and key != WHOLE_TABLE:
            flat |= dict.fromkeys(_displaced_keys(key, value))
            flat |= flattened(value, f"{key}.")
        else:
            flat.pop(key, None)  # the last one given is applied last
            flat[key] = _plain(key, value)
    return flat


def _slot(node: Any, key: str, depth: int) -> int | str:
    """Return the index or the name in `node` of the key's part at `depth`, and make sure it exists.

    A list may grow by one entry.
    """
    parts = key_parts(key)
    part = parts[depth]
    if not isinstance(node, list):
        node.setdefault(part, None)
        return part

    if not part.isdecimal() or int(part) > len(node):
        above = ".".join(parts[:depth])
        raise OverrideError(
            f"{key}: {above} is a list of {len(node)}; name an entry from 0, as in {above}[0]"
        )
    if int(part) == len(node):
        node.append(None)
    return int(part)


def assign(data: dict[str, Any], key: str, value: Any, *, is_partial: bool = False) -> None:
    """Set a dotted `key`, making the tables on its way. None removes it.

    Data that `is_partial` is an overlay's. It names an entry of a list that it lacks by its number.
    """
    parts = key_parts(key)
    node: Any = data
    for depth, (part, next_part) in enumerate(itertools.pairwise(parts)):
        slot = _slot(node, key, depth)
        child = node[slot]
        if depth > 0 and part == "material" and isinstance(child, str):
            child = {"preset": child}  # a source's material may be only the name of a preset
        elif isinstance(child, tuple):
            child = list(child)
        elif not isinstance(child, dict | list):
            child = [] if next_part.isdecimal() and not is_partial else {}
        node[slot] = child
        node = child

    slot = _slot(node, key, len(parts) - 1)
    if value is None:
        del node[slot]
    else:
        node[slot] = copy.deepcopy(value)


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """Parse texts of the form KEY=VALUE. A value is TOML or a bare word; an empty one removes."""
    overrides: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not key or not equals:
            raise OverrideError(f"{setting}: expected KEY=VALUE, as in fluid.spacing=0.01")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except RecursionError:
            raise OverrideError(f"{key}: its brackets are nested too deeply") from None
        except tomllib.TOMLDecodeError:
            overrides[key] = text or None
    return overrides
