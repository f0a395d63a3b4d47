"""The versions of the scene format, as plain data.

In version 1, two values stood for a key that was not given: the orange of a solid, which left
glass clear and metal steel, and the default radius of a nozzle, which was allowed beside a size.
In version 2 every value means what it says. A file that states no version has version 1, since it
may have been written for that. A program's dict or override that states none has the current one.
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
    """As `upgraded`, for the data of a file."""
    return upgraded({"format_version": 1} | data)


def as_file_data(data: dict[str, Any]) -> dict[str, Any]:
    """Return current data to be written to a file. It states its version only if that matters."""
    if upgraded_file(data) == data:
        return data
    return {"format_version": FORMAT_VERSION} | data


def in_oldest_version(data: dict[str, Any]) -> dict[str, Any]:
    """Return a dump of all of a scene's keys in the oldest version that keeps its meaning.

    A run's stored settings then stay the same from one release to the next.
    """
    _, orange = _VERSION_1_UNSET["solid"]
    if any(solid["color"] == orange for solid in data["solid"]):
        return data | {"format_version": FORMAT_VERSION}

    _, radius = _VERSION_1_UNSET["emitter"]
    solids = [solid | {"color": solid["color"] or orange} for solid in data["solid"]]
    emitters = [emitter | {"radius": emitter.get("radius", radius)} for emitter in data["emitter"]]
    return data | {"format_version": 1, "solid": solids, "emitter": emitters}
