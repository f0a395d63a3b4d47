"""Cache keys: digests of what a file is made from. A file is made again when one of them changes.

Each scene key declares which stages read it, with `Stage` in its annotation. A stage's cache key is
a digest of those keys' resolved values, and of the stage's version.
"""

import functools
import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from volfluid.formats.files import file_digest
from volfluid.formats.meshes import companion_files
from volfluid.pipeline.cache.defaults import (
    current_defaults,
    is_table_list,
    omitted_values,
    without_omitted,
)
from volfluid.pipeline.cache.version_1 import former_value
from volfluid.scene.defaults import mixed_materials
from volfluid.scene.fields import Stage, Table, files_of
from volfluid.scene.keyframes import cached_by_identity
from volfluid.scene.layers import layer_of
from volfluid.scene.mixing import own_materials
from volfluid.scene.schema import Scene

# Raise a stage's version when its results change, and users' files of that stage are made again.
# The stages that store particles have none: no upgrade invalidates a simulation.
VERSIONS = {Stage.SURFACE: 3, Stage.RENDER: 3, Stage.MESH: 2, Stage.SCORES: 2}
# Raise a solver's version when its results change. It enters no key. Each stored frame notes it,
# and a run whose frames have two versions says where they meet.
SOLVER_VERSIONS = {"dfsph": 3, "wcsph": 3, "melting": 3, "cubes": 3, "smoke": 3, "whitewater": 3}
SOLVER_VERSION = "solver_version"  # the name of that note
# A command has such a key for every frame of its source, so one that it lacks is of another source.
_PER_FRAME = "frame ", "whitewater ", "physics"


class CacheKey(str):
    """A digest. `former` is what stood for the same inputs in run folders of version 1."""

    former: Any

    def __new__(cls, value: str, former: Any = None) -> Self:
        key = super().__new__(cls, value)
        key.former = former
        return key


CacheKeys = Mapping[str, str]  # by name, such as "surface" or "frame 12"
_Setting = tuple[str, Stage, Any]


def matches(stored: str | None, key: str | None) -> bool:
    """Tell whether a file that was `stored` under a key is still good under the current `key`."""
    return stored is not None and stored in (key, getattr(key, "former", None))


def changed_key(stamps: CacheKeys, cache_keys: CacheKeys) -> str | None:
    """Return the name of the first of a file's `stamps` that `cache_keys` contradict."""
    for name, stored in stamps.items():
        is_judged = name in cache_keys or name.startswith(_PER_FRAME)
        if is_judged and not matches(stored, cache_keys.get(name)):
            return name
    return None


def _hash(values: Any) -> str:
    def plain(value: Any) -> Any:
        return without_omitted(value) if isinstance(value, Table) else str(value)

    text = json.dumps(values, sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def digest(*values: Any) -> CacheKey:
    """Return the cache key of some plain values and other cache keys."""
    return CacheKey(_hash(values), _hash([getattr(value, "former", value) for value in values]))


def merged(*parts: CacheKeys) -> dict[str, str]:
    return {name: key for cache_keys in parts for name, key in cache_keys.items()}


def versioned(key: CacheKey, version: int) -> CacheKey:
    """Return a cache key that also changes with the `version` of the code behind it."""
    return key if version == 1 else CacheKey(_hash([key, version]))


@cached_by_identity
def _known_settings(tables: tuple[Table, ...]) -> dict[object, list[_Setting]]:
    """Return a place to keep the settings of a list, which may hold thousands of keyframes."""
    return {}


def settings(
    scene: Scene, defaults_of: Callable[[type[Table]], dict[str, Any]] = current_defaults
) -> Iterator[_Setting]:
    """Yield the dotted name, the stages and the value of each key that is not at its default.

    So a new key at its default changes no cache key.
    """

    @functools.cache
    def fields_of(kind: type[Table]) -> list[tuple[str, Stage | None, Any]]:
        defaults = defaults_of(kind)
        fields = kind.model_fields.items()
        return [(name, _stage_in(field.metadata), defaults[name]) for name, field in fields]

    def of_list(tables: tuple[Table, ...], key: str, stage: Stage) -> list[_Setting]:
        known = _known_settings(tables)
        if (key, defaults_of) not in known:
            walks = (of_table(one, f"{key}.{index}.", stage) for index, one in enumerate(tables))
            known[key, defaults_of] = list(itertools.chain.from_iterable(walks))
        return known[key, defaults_of]

    def of_table(table: Table, prefix: str, outer: Stage | None) -> Iterator[_Setting]:
        for name, declared, default in fields_of(type(table)):
            stage = outer if declared is None else declared
            assert stage is not None, f"the table [{name}] must declare its stages"
            key = prefix + name
            value = getattr(table, name)
            if isinstance(value, Table):
                if default is None:  # so that it counts as there with all its keys at default
                    yield key, stage, True
                yield from of_table(value, f"{key}.", stage)
            elif is_table_list(value):
                yield key, stage, len(value)
                yield from of_list(value, key, stage)
            elif value != default:
                yield key, stage, table.model_dump(include={name})[name]

    return of_table(scene, "", None)


def _stage_in(annotations: list[Any]) -> Stage | None:
    return next((mark for mark in annotations if isinstance(mark, Stage)), None)


def _content(path: Path) -> str:
    """Return a digest of a file, and of those that it cannot be read without."""
    if not path.is_file():
        return _hash({one.name: _content(one) for one in files_of(path)})
    others = [file_digest(path.parent / name) for name in companion_files(path)]
    return _hash([file_digest(path), others]) if others else file_digest(path)


def stage_key(scene: Scene, stage: Stage, backend: str | None = None) -> CacheKey:
    """Return the cache key of a `stage` for a resolved `scene`. A file counts by its content."""
    stages = stage | {Stage.SIMULATION: layer_of(scene).stage, Stage.RENDER: Stage.SURFACE}.get(
        stage, stage
    )
    files = scene.files
    values = {
        key: _content(Path(value)) if value in files else value
        for key, read_by, value in settings(scene, omitted_values)
        if read_by & stages
    }
    if stage == Stage.MESH and own_materials(scene):  # its vertices have their colours
        values["materials"] = mixed_materials(scene)
    versions = [version for one, version in VERSIONS.items() if one in stages]
    former = former_value(scene, stage, backend, values, _hash) if set(versions) <= {1} else None
    return CacheKey(_hash([stage.name, values, versions, backend]), former)
