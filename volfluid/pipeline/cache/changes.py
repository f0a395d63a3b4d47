"""Tell the user what a command has moved to previous/, and what has other settings than the run."""

import itertools
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from volfluid.core.errors import log
from volfluid.pipeline.cache.kinds import pattern_of
from volfluid.pipeline.cache.manifest import Manifest, Moved, split_kept
from volfluid.pipeline.cache.records import PREVIOUS, Facts, Setup, setup_in

_MOST_NAMED = 3
# By the first word of a cache key's name, or by another of `Moved.cause`.
_CAUSES = {
    "edited": "files were edited or damaged",
    "unfinished": "files were left without a record",
    "replaced": "newer files take their place",
    "frame": "the frames have changed",
    "size": "the pictures' size has changed",
    "method": "a method or its input has changed",
    "reference": "the reference has changed",
}
_OTHER_CAUSE = "their settings, their input or the version of volfluid has changed"
_NOT_BY_SETTINGS = "edited", "unfinished", "replaced"


def _flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(inner, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, inner in enumerate(value):
            yield from _flat(inner, f"{key}[{index}]")
    else:
        yield key, value


def _changed_settings(before: Setup | None, after: Setup | None) -> list[str]:
    """Return the dotted keys in which two setups differ, as far as both are known."""
    if before is None or after is None:
        return []

    def flat(setup: Setup) -> dict[str, Any]:
        return dict(_flat(setup["settings"])) | {"size": setup["size"], "backend": setup["backend"]}

    old = flat(before)
    new = flat(after)
    return [key for key in new | old if old.get(key) != new.get(key)]


def _settings_that_differ(manifest: Manifest, names: Iterable[str], facts: Facts) -> list[str]:
    """Return the keys in which the settings of some files differ from those in `facts`."""
    setups = {id(setup): setup for setup in map(manifest.setup_of, names)}
    lists = (_changed_settings(setup, setup_in(facts)) for setup in setups.values())
    return list(dict.fromkeys(itertools.chain.from_iterable(lists)))


def listed(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    """Name the first few of some things, and count the others."""
    text = ", ".join(names[:most])
    return f"{text} and {len(names) - most:,} more" if len(names) > most else text


def amount(count: int, size: int) -> str:
    megabytes = f"{size / 1e6:,.0f}" if size >= 1e8 else f"{size / 1e6:.3g}"
    return f"{count:,} {'file' if count == 1 else 'files'} ({megabytes} MB)"


def _reasons(manifest: Manifest, moved: dict[str, Moved], facts: Facts) -> str:
    causes = {kept: one.cause.split()[0] for kept, one in moved.items()}
    outdated = [kept for kept, cause in causes.items() if cause not in _NOT_BY_SETTINGS]
    reasons = []
    if changed := _settings_that_differ(manifest, outdated, facts):
        reasons.append(f"{listed(changed)} changed")
        causes = {kept: cause for kept, cause in causes.items() if cause in _NOT_BY_SETTINGS}
    reasons += dict.fromkeys(_CAUSES.get(cause, _OTHER_CAUSE) for cause in causes.values())
    return ", and ".join(reasons[:_MOST_NAMED])


def notice_moves(manifest: Manifest, facts: Facts) -> None:
    """Say what has moved since the last such notice, for a run that now has these `facts`."""
    generations: dict[str, dict[str, Moved]] = defaultdict(dict)
    for kept, one in manifest.moved.items():
        if manifest.record_of(kept):  # or else it is back already
            generations[split_kept(kept)[0]][kept] = one
    manifest.moved.clear()
    for generation, moved in generations.items():
        how_much = amount(len(moved), sum(one.size for one in moved.values()))
        patterns = sorted({pattern_of(split_kept(kept)[1]) for kept in moved})
        command = shlex.join(["volfluid", "restore", str(manifest.folder), str(int(generation))])
        log.warning(
            f"moved {how_much} to {manifest.folder / PREVIOUS / generation}, since "
            f"{_reasons(manifest, moved, facts)}: {', '.join(patterns)}. To bring them back: "
            f"{command}"
        )


def other_settings(manifest: Manifest, outdated: list[str], facts: Facts) -> dict[str, list[str]]:
    """Return, for each pattern of the `outdated` files, the keys in which its settings differ.

    There are none where the version of volfluid or the content of an input is all that differs.
    """
    groups = defaultdict(list)
    for name in sorted(outdated):
        groups[pattern_of(name)].append(name)
    return {
        pattern: _settings_that_differ(manifest, names, facts) for pattern, names in groups.items()
    }
