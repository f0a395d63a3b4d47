"""Compute a cache key from plain values, and compare stored keys with current ones."""

import hashlib
import json
from typing import Self

from volfluid.pipeline.keys.defaults import without_omitted
from volfluid.pipeline.keys.names import CacheKeys, KeyName, Subject
from volfluid.scene.tables.fields import SceneTable

_HEX_DIGITS = 16  # of a SHA-256. Stored keys have this length, so it cannot change
# A command has these keys for all frames of its source. One that it lacks is of another source.
_OF_THE_SOURCE = Subject.FRAME, Subject.WHITEWATER, Subject.PHYSICS


class CacheKey(str):
    """A digest of a file's inputs.

    Attributes:
        former: what stood for the same inputs in an earlier format, or None. A file that was
            stored under it is still current. `migrations` supplies it, and `digest` carries it on.
    """

    former: object

    def __new__(cls, value: str, former: object = None) -> Self:
        key = super().__new__(cls, value)
        key.former = former
        return key


def _as_json(value: object) -> object:
    if isinstance(value, SceneTable):
        return without_omitted(value)
    return str(value)


def hash_of(values: object) -> str:
    """Return the hash of plain data, which may hold tables of a scene."""
    text = json.dumps(values, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:_HEX_DIGITS]


def digest(*values: object) -> CacheKey:
    """Return the cache key of some plain values and other cache keys."""
    former_values = [value.former if isinstance(value, CacheKey) else value for value in values]
    return CacheKey(hash_of(values), hash_of(former_values))


def versioned(key: CacheKey, version: int) -> CacheKey:
    """Return a cache key that also changes with the `version` of the code behind it."""
    if version == 1:
        return key
    return CacheKey(hash_of([key, version]))


def matches(stored: str | None, current: str | None) -> bool:
    """Tell whether a file that was `stored` under a key is still good under the `current` one."""
    if stored is None:
        return False
    return stored == current or (isinstance(current, CacheKey) and stored == current.former)


def changed_key(stored: CacheKeys, current: CacheKeys) -> KeyName | None:
    """Return the name of the first of a file's `stored` keys that the `current` ones contradict."""
    for name, key in stored.items():
        is_judged = name in current or name.subject in _OF_THE_SOURCE
        if is_judged and not matches(key, current.get(name)):
            return name
    return None
