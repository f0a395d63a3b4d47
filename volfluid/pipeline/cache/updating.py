"""Which files a command moves to previous/, and which it takes back from there.

It moves the outdated files of the kinds that it makes, and the files that show those. Other kinds
stay, whatever their settings, unless the particles that they were made from change.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

from volfluid.pipeline.cache.manifest import Manifest, MoveCause, MoveReason
from volfluid.pipeline.keys.digests import changed_key
from volfluid.pipeline.keys.names import CacheKeys, KeyName, Subject, merged
from volfluid.pipeline.layout.kinds import kind_of, kinds_shown_by
from volfluid.pipeline.layout.paths import CHECKPOINT, PARTICLES, WHITEWATER, split_kept

# The kinds of file that a command makes, each with the names of the cache keys behind it.
ReplacedKinds = Mapping[str, Collection[KeyName]]


def replaced_kinds(files: Mapping[str, Collection[KeyName]]) -> ReplacedKinds:
    """Group files, which are given with the names of their cache keys, by their kind."""
    kinds: dict[str, set[KeyName]] = defaultdict(set)
    for name, key_names in files.items():
        kinds[kind_of(name)].update(key_names)
    return dict(kinds)


def _cause_to_move(
    manifest: Manifest, name: str, cache_keys: CacheKeys, replaced: ReplacedKinds
) -> MoveCause | None:
    """Return why a file must give way to files of the `replaced` kinds, or None if it may stay."""
    stamps = manifest.cache_keys(name)
    if not stamps:
        return MoveReason.UNFINISHED
    if kind_of(name) in replaced:
        if not manifest.is_intact(name):
            return MoveReason.EDITED
        return changed_key(stamps, cache_keys)

    # A file of another kind is judged only by its frames, and by the replaced files that it shows.
    frame_subjects = {Subject.FRAME}
    if WHITEWATER in replaced:
        frame_subjects.add(Subject.WHITEWATER)
    shown = [replaced.get(kind, ()) for kind in kinds_shown_by(name, stamps)]
    binding = {
        key_name: key
        for key_name, key in stamps.items()
        if key_name.subject in frame_subjects or any(key_name in names for names in shown)
    }
    return changed_key(binding, cache_keys)


def move_outdated(manifest: Manifest, cache_keys: CacheKeys, replaced: ReplacedKinds) -> None:
    """Set aside what must give way to files of the `replaced` kinds, made under `cache_keys`."""
    for name in manifest.output_names():
        cause = _cause_to_move(manifest, name, cache_keys, replaced)
        if cause is not None:
            manifest.set_aside(name, cause)


def is_outdated(manifest: Manifest, name: str, cache_keys: CacheKeys) -> bool:
    """Tell whether `cache_keys` contradict those that a file was made under."""
    return changed_key(manifest.cache_keys(name), cache_keys) is not None


def outdated_names(manifest: Manifest, cache_keys: CacheKeys) -> list[str]:
    """Return the results in the folder that `cache_keys` contradict."""
    return [name for name in manifest.output_names() if is_outdated(manifest, name, cache_keys)]


def take_back_fitting(
    manifest: Manifest, cache_keys: CacheKeys, only_kind: str | None = None
) -> int:
    """Take back from previous/ what agrees with `cache_keys` and with the files in place.

    The newest version comes first. Return how many files that is.
    """
    outdated = set(outdated_names(manifest, cache_keys))
    outdated_kinds = {kind_of(name) for name in outdated}
    agreeing = (name for name in manifest.output_names() if name not in outdated)
    known = merged(*map(manifest.cache_keys, agreeing), cache_keys)

    count = 0
    for kept in reversed(manifest.kept_names()):
        name = split_kept(kept).name
        stamps = manifest.cache_keys(kept)
        is_wanted = only_kind is None or kind_of(name) == only_kind
        if not is_wanted or not stamps or changed_key(stamps, known) is not None:
            continue
        if outdated_kinds & {kind_of(name), *kinds_shown_by(name, stamps)}:
            continue  # it would stand among files of other settings, or show them
        if (manifest.folder / name).exists() or not manifest.is_intact(kept):
            continue

        manifest.take_back(kept)
        count += 1
        for key_name, key in stamps.items():
            known.setdefault(key_name, key)
    return count


def make_way(manifest: Manifest, cache_keys: CacheKeys, replaced: ReplacedKinds) -> None:
    """Prepare the folder for a command that makes the `replaced` kinds, and any particles."""
    manifest.forget_missing()
    if manifest.is_unfinished(CHECKPOINT):
        manifest.delete(CHECKPOINT)  # nothing says what state it holds
    manifest.adopt_keys(cache_keys)

    move_outdated(manifest, cache_keys, {PARTICLES: (), **replaced})
    for name in manifest.output_names():
        if not is_outdated(manifest, name, cache_keys):
            manifest.confirm(name)
