"""Which files a command moves to previous/, and which it takes back from there.

It moves the outdated files of the kinds that it makes, and the files that show those. Other kinds
stay, whatever their settings, unless the particles that they were made from change.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

from volfluid.pipeline.cache.keys import CacheKeys, changed_key, matches, merged
from volfluid.pipeline.cache.kinds import PARTICLES, WHITEWATER, kind_of, kinds_shown_by
from volfluid.pipeline.cache.manifest import Manifest, split_kept
from volfluid.pipeline.cache.store import CHECKPOINT

# The kinds of file that a command makes, each with the names of the cache keys behind it.
Replaced = Mapping[str, Collection[str]]


def replaced_kinds(files: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
    """Group files, which are given with the names of their cache keys, by their kind."""
    kinds: dict[str, set[str]] = defaultdict(set)
    for name, key_names in files.items():
        kinds[kind_of(name)].update(key_names)
    return dict(kinds)


def _cause_to_move(
    manifest: Manifest, name: str, cache_keys: CacheKeys, replaced: Replaced
) -> str | None:
    stamps = manifest.cache_keys(name)
    if not stamps:
        return "unfinished"
    if kind_of(name) in replaced:
        return changed_key(stamps, cache_keys) if manifest.is_intact(name) else "edited"
    of_particles = ("frame ", "whitewater ") if WHITEWATER in replaced else ("frame ",)
    shown = [replaced.get(kind, ()) for kind in kinds_shown_by(name, stamps)]
    binding = {
        key: value
        for key, value in stamps.items()
        if key.startswith(of_particles) or any(key in key_names for key_names in shown)
    }
    return changed_key(binding, cache_keys)


def move_outdated(manifest: Manifest, cache_keys: CacheKeys, replaced: Replaced) -> None:
    """Set aside what must give way to files of the `replaced` kinds, made under `cache_keys`."""
    for name in manifest.output_names():
        if cause := _cause_to_move(manifest, name, cache_keys, replaced):
            manifest.set_aside(name, cause)


def outdated_names(manifest: Manifest, cache_keys: CacheKeys) -> list[str]:
    """Return the results in the folder that `cache_keys` contradict."""
    names = manifest.output_names()
    return [name for name in names if changed_key(manifest.cache_keys(name), cache_keys)]


def _take_over_former_keys(manifest: Manifest, cache_keys: CacheKeys) -> None:
    """Replace each key of version 1 that still holds by the current one."""
    for record in filter(None, map(manifest.record_of, manifest.names())):
        for name, stored in record.stamps.items():
            if matches(stored, cache_keys.get(name)):
                record.stamps[name] = cache_keys[name]


def take_back_fitting(manifest: Manifest, cache_keys: CacheKeys, only: str | None = None) -> int:
    """Take back what agrees with `cache_keys` and with the files in place, or `only` one kind.

    Return how many files that is.
    """
    outdated = set(outdated_names(manifest, cache_keys))
    occupied = {kind_of(name) for name in outdated}
    agreeing = (name for name in manifest.output_names() if name not in outdated)
    known = merged(*map(manifest.cache_keys, agreeing), cache_keys)
    count = 0
    for kept in reversed(manifest.kept_names()):
        name = split_kept(kept)[1]
        stamps = manifest.cache_keys(kept)
        if not stamps or changed_key(stamps, known) or only not in (None, kind_of(name)):
            continue
        if occupied & {kind_of(name), *kinds_shown_by(name, stamps)}:
            continue
        if not (manifest.folder / name).exists() and manifest.is_intact(kept):
            manifest.take_back(kept)
            count += 1
            for key, value in stamps.items():
                known.setdefault(key, value)
    return count


def make_way(manifest: Manifest, cache_keys: CacheKeys, replaced: Replaced) -> None:
    """Prepare the folder for a command that makes the `replaced` kinds, and any particles."""
    manifest.forget_missing()
    if CHECKPOINT in manifest.names(CHECKPOINT) and manifest.record_of(CHECKPOINT) is None:
        manifest.delete(CHECKPOINT)  # nothing says what state it holds
    _take_over_former_keys(manifest, cache_keys)
    move_outdated(manifest, cache_keys, {PARTICLES: (), **replaced})
    outdated = set(outdated_names(manifest, cache_keys))
    for name in manifest.output_names():
        if name not in outdated:
            manifest.confirm(name)
