"""Cache keys: digests of what a file is made from. A file is made again when one of them changes.

Each scene key declares which stages read it, with `Stage` in its annotation. A stage's cache key is
a digest of those keys' resolved values, and of the stage's version.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from volfluid.formats.files import file_digest
from volfluid.formats.meshes import companion_files
from volfluid.pipeline.cache.version_1 import former_value
from volfluid.scene.defaults import mixed_materials
from volfluid.scene.fields import Stage, Table, files_of
from volfluid.scene.layers import layer_of
from volfluid.scene.mixing import own_materials
from volfluid.scene.schema import Scene

# Raise a stage's version when its results change, and users' files of that stage are made again.
# The stages that store particles have none: no upgrade invalidates a simulation.
VERSIONS = {Stage.SURFACE: 2, Stage.RENDER: 2, Stage.MESH: 1, Stage.SCORES: 2}


class CacheKey(str):
    """A digest. `former` is what stood for the same inputs in run folders of version 1."""

    former: Any

    def __new__(cls, value: str, former: Any = None) -> Self:
        key = super().__new__(cls, value)
        key.former = former
        return key


CacheKeys = Mapping[str, str]  # by name, such as "surface" or "frame 12"


def matches(stored: str | None, key: str | None) -> bool:
    """Tell whether a file that was `stored` under a key is still good under the current `key`."""
    return stored is not None and stored in (key, getattr(key, "former", None))


def _hash(values: Any) -> str:
    def plain(value: Any) -> Any:
        is_table = isinstance(value, Table)
        return value.model_dump(mode="json", exclude_defaults=True) if is_table else str(value)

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


def settings(table: Table, prefix: str = "", stage: Stage | None = None) -> Iterator[Any]:
    """Yield the dotted name, the stages and the value of each key that is not at its default.

    So a new key at its default changes no cache key.
    """
    for name, field in type(table).model_fields.items():
        own = next((mark for mark in field.metadata if isinstance(mark, Stage)), stage)
        assert own is not None, f"the table [{name}] must declare its stages"
        key, value = prefix + name, getattr(table, name)
        if value == field.get_default(call_default_factory=True):
            continue
        if isinstance(value, Table):
            if field.default is None:  # so that it counts as there with all its keys at default
                yield key, own, True
            yield from settings(value, f"{key}.", own)
        elif isinstance(value, tuple) and value and isinstance(value[0], Table):
            yield key, own, len(value)
            for index, item in enumerate(value):
                yield from settings(item, f"{key}.{index}.", own)
        else:
            yield key, own, table.model_dump(include={name})[name]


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
        for key, read_by, value in settings(scene)
        if read_by & stages
    }
    if stage == Stage.MESH and own_materials(scene):  # its vertices have their colours
        values["materials"] = mixed_materials(scene)
    versions = [version for one, version in VERSIONS.items() if one in stages]
    former = former_value(scene, stage, backend, values, _hash) if set(versions) <= {1} else None
    return CacheKey(_hash([stage.name, values, versions, backend]), former)
