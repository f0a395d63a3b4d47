"""A simulation that was begun by another release: its physics stays, and its solver is named."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from volfluid.core.errors import InputError, log
from volfluid.framing import WIDE, scene_extent
from volfluid.pipeline.cache.defaults import current_defaults, first_defaults, is_table_list
from volfluid.pipeline.cache.keys import SOLVER_VERSION, matches, stage_key
from volfluid.pipeline.cache.kinds import PARTICLES
from volfluid.pipeline.cache.manifest import Manifest
from volfluid.scene.fields import Stage, Table
from volfluid.scene.layers import layer_of
from volfluid.scene.schema import Scene
from volfluid.solvers.extent import scene_spacing

_SPACING = "fluid.spacing"


def solver_name(scene: Scene) -> str:
    """Return the entry of `SOLVER_VERSIONS` for what simulates a scene."""
    simulator = layer_of(scene).simulator
    return scene.fluid.solver if simulator == "sph" else simulator


def _tables(table: Table, prefix: str = "") -> Iterator[tuple[str, type[Table]]]:
    """Yield the kind of each table in a scene, and its dotted name without indices."""
    yield prefix, type(table)
    for name, value in table:
        if name == "keyframes":  # there may be thousands, all alike
            value = value[:1]
        for inner in value if is_table_list(value) else [value]:
            if isinstance(inner, Table):
                yield from _tables(inner, f"{prefix}{name}.")


def _defaults(scene: Scene) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the first and the current defaults of a scene's physics, by dotted name."""
    first = {}
    current = {}
    for prefix, kind in dict(_tables(scene)).items():
        own = current_defaults(kind)
        for name, value in first_defaults(kind).items():
            first[prefix + name] = value
            current[prefix + name] = own[name]
    return first, current


def _automatic_spacing(scene: Scene) -> float | None:
    fluid = scene.fluid.model_copy(update={"spacing": None})
    try:
        return scene_spacing(scene.model_copy(update={"fluid": fluid}))
    except InputError:
        return None


def _simulation_key(manifest: Manifest) -> str | None:
    """Return the cache key that all the simulated frames in a folder have."""
    stamps = (manifest.cache_keys(name).values() for name in manifest.names(PARTICLES))
    return next(itertools.chain.from_iterable(stamps), None)


def defaults_to_store(scene: Scene, cache_key: str, places: Iterable[Manifest]) -> dict[str, Any]:
    """Return the defaults under which the simulation with this `cache_key` was begun.

    That is now, unless one of the `places` holds it already. With the resolved settings, they say
    what every key of the physics was, also one that scene.toml leaves out.
    """
    for manifest in places:
        if matches(_simulation_key(manifest), cache_key):
            stored: dict[str, Any] = manifest.facts.get("defaults", {})
            return stored
    automatic = {_SPACING: _automatic_spacing(scene), "time.duration": scene.time.duration}
    return _defaults(scene)[1] | automatic


def _with_defaults(
    table: Any, defaults: Mapping[str, Any], used: set[str], prefix: str = ""
) -> Any:
    """Give these `defaults` to the keys that a table leaves unset, and add those to `used`."""
    changes = {}
    for name, value in table:
        key = prefix + name
        if isinstance(value, Table):
            new = _with_defaults(value, defaults, used, f"{key}.")
        elif is_table_list(value):
            new = tuple(_with_defaults(item, defaults, used, f"{key}.") for item in value)
        elif key in defaults and name not in table.model_fields_set:
            new = defaults[key]
            used.add(key)
        else:
            continue
        if new != value:
            changes[name] = new
    return table.model_copy(update=changes)


def _changed_defaults(scene: Scene, stored: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return each default that has changed since it was `stored`, as it was and as it is."""
    first, current = _defaults(scene)
    # With emitters, the automatic spacing also follows the duration, which is the user's choice.
    is_comparable = not scene.emitter or stored.get("time.duration") == scene.time.duration
    if stored.get(_SPACING) and scene.fluid.spacing is None and is_comparable:
        current[_SPACING] = _automatic_spacing(scene)
    else:
        del current[_SPACING]
    changed = {}
    for key, now in current.items():
        then = stored.get(key, first[key])
        then = tuple(then) if isinstance(then, list) else then
        if then != now:
            changed[key] = then, now
    return changed


def _holds(manifest: Manifest, scene: Scene, backend: str) -> bool:
    resolved = scene_extent(scene).resolve(scene, WIDE)
    return matches(_simulation_key(manifest), stage_key(resolved, Stage.SIMULATION, backend))


def _as_text(value: Any) -> str:
    return "unset" if value is None else json.dumps(value)


def with_stored_physics(scene: Scene, manifest: Manifest, backend: str) -> Scene:
    """Return `scene` with the defaults that a run folder's simulation of it was begun with.

    It is unchanged if no default has changed since, or if the folder holds another simulation.
    """
    if manifest.facts.get("files") or _simulation_key(manifest) is None:
        return scene
    changed = _changed_defaults(scene, manifest.facts.get("defaults", {}))
    if not changed:
        return scene
    used: set[str] = set()
    earlier: Scene = _with_defaults(scene, {key: pair[0] for key, pair in changed.items()}, used)
    if not used or not _holds(manifest, earlier, backend):
        return scene
    differences = (
        f"{key} stays {_as_text(then)}, though its default is now {_as_text(now)}"
        for key, (then, now) in changed.items()
        if key in used
    )
    log.warning(
        f"{manifest.folder}: keeps the physics that it was simulated with: "
        f"{'; '.join(differences)}. Set it to simulate anew"
    )
    return earlier


def stored_version(manifest: Manifest, name: str) -> int | None:
    """Return the version of the solver that made a stored frame, if that is known."""
    version: int | None = manifest.notes(name).get(SOLVER_VERSION)
    return version


def version_spans(versions: Mapping[int, int | None]) -> list[dict[str, Any]]:
    """Group frames, given by number with their solver's version, into runs of one version."""
    spans = []
    for version, group in itertools.groupby(sorted(versions), key=versions.__getitem__):
        numbers = list(group)
        spans.append({"version": version, "first": numbers[0], "last": numbers[-1]})
    return spans


def spans_text(spans: list[dict[str, Any]]) -> str:
    texts = []
    for span in spans:
        version = "an unknown version" if span["version"] is None else f"version {span['version']}"
        frames = "frame {first}" if span["first"] == span["last"] else "frames {first} to {last}"
        texts.append(f"{frames.format(**span)} by {version}")
    return ", ".join(texts)


def notice_joined_solvers(folder: Path, solver: str, spans: list[dict[str, Any]]) -> None:
    log.warning(
        f"{folder}: joins the work of different versions of the {solver} solver: "
        f"{spans_text(spans)}. For one version throughout, run its scene.toml into a new folder"
    )
