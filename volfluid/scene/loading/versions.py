"""The versions of the scene format, as plain data.

In version 1, two values stood for a key that was not given: the orange of a solid, which left
glass clear and metal steel, and the default radius of a nozzle, which was allowed beside a size.
In version 2 every value means what it says. So it does in a file that states no version, except
that one which version 1 took is never refused.
"""

from typing import Any

FORMAT_VERSION = 2

_VERSION_1_UNSET = {"solid": ("color", (0.75, 0.3, 0.14)), "emitter": ("radius", 0.05)}


def _without(table: Any, key: str, unset: object) -> Any:
    """Return a table without its `key`, if that has the value `unset`. It may be malformed."""
    if not isinstance(table, dict):
        return table
    value = table.get(key)
    if isinstance(value, list):
        value = tuple(value)
    if not isinstance(value, tuple | float) or value != unset:
        return table
    return {name: value for name, value in table.items() if name != key}


def upgraded(data: dict[str, Any]) -> dict[str, Any]:
    """Return a scene's data as the current version has it, with no version stated."""
    version = data.get("format_version")
    if type(version) is not int or version not in (1, FORMAT_VERSION):
        return data

    current = {key: value for key, value in data.items() if key != "format_version"}
    if version == 1:
        for name, (key, unset) in _VERSION_1_UNSET.items():
            if isinstance(current.get(name), list | tuple):
                current[name] = [_without(table, key, unset) for table in current[name]]
    return current


def upgraded_file(data: dict[str, Any]) -> dict[str, Any]:
    """As `upgraded`, for a file. One that states no version may have been written for the first."""
    emitters = data.get("emitter")
    if "format_version" in data or not isinstance(emitters, list):
        return upgraded(data)
    return data | {"emitter": [_without_idle_radius(emitter) for emitter in emitters]}


def _without_idle_radius(emitter: Any) -> Any:
    has_size = isinstance(emitter, dict) and "size" in emitter
    return _without(emitter, *_VERSION_1_UNSET["emitter"]) if has_size else emitter


def in_oldest_version(data: dict[str, Any]) -> dict[str, Any]:
    """Return a dump of all of a scene's keys in the oldest version that keeps its meaning.

    A run's stored settings then stay the same from one release to the next.
    """
    _, orange = _VERSION_1_UNSET["solid"]
    if all(solid["color"] != orange for solid in data["solid"]):
        solids = [solid | {"color": solid["color"] or orange} for solid in data["solid"]]
        return data | {"format_version": 1, "solid": solids}

    emitters = [_without(emitter, *_VERSION_1_UNSET["emitter"]) for emitter in data["emitter"]]
    return data | {"format_version": FORMAT_VERSION, "emitter": emitters}
