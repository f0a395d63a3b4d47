"""Overrides: dotted keys, such as "solid[0].color", that are laid over a scene's plain data."""

import copy
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any

from volfluid.core.errors import OverrideError
from volfluid.core.host import wants_gradient

# Keys of which a table has only one, so that setting one removes the others.
_ALTERNATIVES = {"box", "sphere", "mesh"}, {"speed", "rate"}, {"density", "keyframes"}
WHOLE_TABLE = "input.keep"  # a table whose keys are the user's own


def key_parts(key: str) -> list[str]:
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
            if key.startswith(("liquid", "solid", "emitter", "dissolve")):
                rivals = (group - value.keys() for group in _ALTERNATIVES if group & value.keys())
                flat |= {f"{key}.{rival}": None for group in rivals for rival in sorted(group)}
            flat |= flattened(value, f"{key}.")
        else:
            flat.pop(key, None)  # the last one given is applied last
            flat[key] = _plain(key, value)
    return flat


def assign(data: dict[str, Any], key: str, value: Any, *, is_partial: bool = False) -> None:
    """Set a dotted `key`, making the tables on its way. None removes it.

    Data that `is_partial` is an overlay's. It names an entry of a list that it lacks by its number.
    """
    parts = key_parts(key)
    node: Any = data
    for depth, part in enumerate(parts):
        place: int | str = part
        if isinstance(node, list):
            if not part.isdecimal() or int(part) > len(node):
                above = ".".join(parts[:depth])
                raise OverrideError(
                    f"{key}: {above} is a list of {len(node)}; name an entry from 0, as in "
                    f"{above}[0]"
                )
            place = int(part)
            node.extend([None] * (place + 1 - len(node)))
        else:
            node.setdefault(place, None)
        if depth < len(parts) - 1:
            if depth and part == "material" and isinstance(node[place], str):
                node[place] = {"preset": node[place]}
            if not isinstance(node[place], dict | list | tuple):
                is_list = parts[depth + 1].isdecimal() and not is_partial
                node[place] = [] if is_list else {}
            if isinstance(node[place], tuple):
                node[place] = list(node[place])
            node = node[place]
        elif value is None:
            del node[place]
        else:
            node[place] = copy.deepcopy(value)


def parse_settings(settings: Iterable[str]) -> dict[str, Any]:
    """Parse `--set KEY=VALUE` arguments. A value is TOML or a bare word; an empty one removes."""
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
