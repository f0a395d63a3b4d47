"""A simulation that an earlier release began keeps its physics, though defaults have changed."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from volfluid.core.errors import InputError, log
from volfluid.pipeline.keys.defaults import current_defaults, first_defaults, is_table_list
from volfluid.pipeline.keys.digests import matches
from volfluid.pipeline.keys.stages import StageKeys
from volfluid.pipeline.migrations.version_1 import frames_key
from volfluid.resolving.framing import WIDE, scene_extent
from volfluid.resolving.sources import scene_spacing
from volfluid.scene.schema import Scene
from volfluid.scene.tables.fields import SceneTable, Stage

_SPACING = "fluid.spacing"
_DURATION = "time.duration"

Defaults = dict[str, Any]  # by dotted key, without the indices of lists
TableT = TypeVar("TableT", bound=SceneTable)


class StoredSimulation(NamedTuple):
    """The simulation that a run folder holds frames of."""

    folder: Path
    cache_key: str  # of all its frames
    defaults: Defaults  # with which it was begun


class _DefaultChange(NamedTuple):
    """A default as it was when a simulation was begun, and as it is in this release."""

    earlier: Any
    current: Any


def defaults_to_store(scene: Scene) -> Defaults:
    """Return the defaults of the physics for a simulation that begins in this release.

    With the resolved settings, they say what every key was, also one that scene.toml leaves out.
    """
    _, current = _defaults_of(scene)
    return current | {_SPACING: _automatic_spacing(scene), _DURATION: scene.time.duration}


def with_stored_physics(scene: Scene, stored: StoredSimulation, backend: str) -> Scene:
    """Return `scene` with the defaults that the `stored` simulation of it was begun with.

    It is unchanged if no default has changed since, or if that is a simulation of something else.
    """
    changes = _changed_defaults(scene, stored.defaults)
    if not changes:
        return scene

    earlier_defaults = {key: change.earlier for key, change in changes.items()}
    applied: set[str] = set()
    earlier_scene = _with_defaults(scene, earlier_defaults, applied)
    if not applied or not _is_simulation_of(stored, earlier_scene, backend):
        return scene

    differences = (
        f"{key} stays {_as_text(earlier)}, though its default is now {_as_text(current)}"
        for key, (earlier, current) in changes.items()
        if key in applied
    )
    log.warning(
        f"{stored.folder}: keeps the physics that it was simulated with: "
        f"{'; '.join(differences)}. Set it to simulate anew"
    )
    return earlier_scene


def _table_kinds(table: SceneTable, prefix: str = "") -> Iterator[tuple[str, type[SceneTable]]]:
    """Yield the dotted name of each table in a scene, without indices, and its class."""
    yield prefix, type(table)
    for name, value in table:
        if name == "keyframes":  # there may be thousands, all alike
            value = value[:1]
        items = value if is_table_list(value) else [value]
        for item in items:
            if isinstance(item, SceneTable):
                yield from _table_kinds(item, f"{prefix}{name}.")


def _defaults_of(scene: Scene) -> tuple[Defaults, Defaults]:
    """Return the first and the current defaults of the physics, for the tables that a scene has."""
    first = {}
    current = {}
    for prefix, kind in dict(_table_kinds(scene)).items():
        current_of_kind = current_defaults(kind)
        for name, value in first_defaults(kind).items():
            first[prefix + name] = value
            current[prefix + name] = current_of_kind[name]
    return first, current


def _automatic_spacing(scene: Scene) -> float | None:
    """Return the spacing that a scene would get if it set none, or None if it must set one."""
    fluid = scene.fluid.model_copy(update={"spacing": None})
    try:
        return scene_spacing(scene.model_copy(update={"fluid": fluid}))
    except InputError:
        return None


def _changed_defaults(scene: Scene, stored: Defaults) -> dict[str, _DefaultChange]:
    """Return the defaults that have changed. One that was not `stored` had its first value."""
    first, current = _defaults_of(scene)

    # With emitters, the automatic spacing also follows the duration, which is the user's choice.
    is_comparable = not scene.emitter or stored.get(_DURATION) == scene.time.duration
    if stored.get(_SPACING) and scene.fluid.spacing is None and is_comparable:
        current[_SPACING] = _automatic_spacing(scene)
    else:
        del current[_SPACING]

    changes = {}
    for key, value in current.items():
        earlier = stored.get(key, first[key])
        if isinstance(earlier, list):  # JSON has no tuples
            earlier = tuple(earlier)
        if earlier != value:
            changes[key] = _DefaultChange(earlier, value)
    return changes


def _with_defaults(
    table: TableT, defaults: Mapping[str, Any], applied: set[str], prefix: str = ""
) -> TableT:
    """Give these `defaults` to the keys that a table leaves unset, and add those to `applied`."""
    changes = {}
    for name, value in table:
        key = prefix + name
        new_value: Any
        if isinstance(value, SceneTable):
            new_value = _with_defaults(value, defaults, applied, f"{key}.")
        elif is_table_list(value):
            new_value = tuple(_with_defaults(item, defaults, applied, f"{key}.") for item in value)
        elif key in defaults and name not in table.model_fields_set:
            new_value = defaults[key]
            applied.add(key)
        else:
            continue
        if new_value != value:
            changes[name] = new_value
    return table.model_copy(update=changes)


def _is_simulation_of(stored: StoredSimulation, scene: Scene, backend: str) -> bool:
    resolved = scene_extent(scene).resolve(scene, WIDE)
    return matches(stored.cache_key, frames_key(StageKeys(resolved), Stage.SIMULATION, backend))


def _as_text(value: object) -> str:
    return "unset" if value is None else json.dumps(value)
