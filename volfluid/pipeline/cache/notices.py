"""Tell the user what a command has moved to previous/, and what has other settings than the run."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from volfluid.core.errors import log
from volfluid.pipeline.cache.manifest import Manifest, MoveCause, MovedFile, MoveReason
from volfluid.pipeline.keys.names import KeyName, Subject
from volfluid.pipeline.layout.kinds import pattern_of
from volfluid.pipeline.layout.paths import PREVIOUS, split_kept
from volfluid.pipeline.layout.records import Setup
from volfluid.pipeline.migrations.added_keys import with_added_keys

_MOST_NAMED = 3  # settings or reasons in one notice, which keeps it to a line or two
_REASON_TEXTS = {
    MoveReason.EDITED: "files were edited or damaged",
    MoveReason.UNFINISHED: "files were left without a record",
    MoveReason.REPLACED: "newer files take their place",
}
_CHANGED_KEY_TEXTS = {
    Subject.FRAME: "the frames have changed",
    Subject.SIZE: "the pictures' size has changed",
    Subject.METHOD: "a method or its input has changed",
    Subject.REFERENCE: "the reference has changed",
}
_OTHER_KEY_TEXT = "their settings, their input or the version of volfluid has changed"


def listed(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    """Name the first few of some things, and count the others."""
    text = ", ".join(names[:most])
    if len(names) > most:
        return f"{text} and {len(names) - most:,} more"
    return text


def amount_text(count: int, size: int) -> str:
    """Describe `count` files of `size` bytes in all, as in "3 files (1.2 MB)"."""
    megabytes = size / 1e6
    number = f"{megabytes:,.0f}" if megabytes >= 100 else f"{megabytes:.3g}"
    noun = "file" if count == 1 else "files"
    return f"{count:,} {noun} ({number} MB)"


def _leaves(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yield each value in a scene's plain data, under its key as a user writes it."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for index, inner in enumerate(value):
            yield from _leaves(inner, f"{key}[{index}]")
    else:
        yield key, value


def _flattened(setup: Setup) -> dict[str, object]:
    settings = with_added_keys(setup.settings)  # or those would pass for changed ones
    return dict(_leaves(settings)) | {"size": setup.size, "backend": setup.backend}


def _differing_settings(manifest: Manifest, names: Iterable[str], setup: Setup | None) -> list[str]:
    """Return the keys in which the settings of some files differ from `setup`, where known."""
    if setup is None:
        return []
    current = _flattened(setup)
    theirs = {id(one): one for one in map(manifest.setup_of, names) if one is not None}

    differing = []
    for earlier in map(_flattened, theirs.values()):
        differing += [key for key in current | earlier if earlier.get(key) != current.get(key)]
    return list(dict.fromkeys(differing))


def _cause_text(cause: MoveCause) -> str:
    if isinstance(cause, MoveReason):
        return _REASON_TEXTS[cause]
    return _CHANGED_KEY_TEXTS.get(cause.subject, _OTHER_KEY_TEXT)


def _reasons_text(manifest: Manifest, moves: dict[str, MovedFile], setup: Setup | None) -> str:
    """Say why files have moved: by the settings that changed, or else by their cache keys."""
    outdated = [kept for kept, move in moves.items() if isinstance(move.cause, KeyName)]
    changed = _differing_settings(manifest, outdated, setup)

    reasons = []
    causes = [move.cause for move in moves.values()]
    if changed:
        reasons.append(f"{listed(changed)} changed")
        causes = [cause for cause in causes if isinstance(cause, MoveReason)]
    reasons += dict.fromkeys(map(_cause_text, causes))
    return ", and ".join(reasons[:_MOST_NAMED])


def notice_moves(manifest: Manifest, setup: Setup | None) -> None:
    """Say what has moved since the last such notice, for a run that now has this `setup`."""
    generations: dict[str, dict[str, MovedFile]] = defaultdict(dict)
    for kept, move in manifest.take_moves().items():
        generations[split_kept(kept).generation][kept] = move

    for generation, moves in generations.items():
        amount = amount_text(len(moves), sum(move.size for move in moves.values()))
        reasons = _reasons_text(manifest, moves, setup)
        patterns = sorted({pattern_of(split_kept(kept).name) for kept in moves})
        command = shlex.join(["volfluid", "restore", str(manifest.folder), str(int(generation))])
        log.warning(
            f"moved {amount} to {manifest.folder / PREVIOUS / generation}, since {reasons}: "
            f"{', '.join(patterns)}. To bring them back: {command}"
        )


def other_settings(manifest: Manifest, outdated: list[str], setup: Setup) -> dict[str, list[str]]:
    """Return, for each pattern of the `outdated` files, the keys in which it differs from `setup`.

    There are none where the version of volfluid or the content of an input is all that differs.
    """
    groups = defaultdict(list)
    for name in sorted(outdated):
        groups[pattern_of(name)].append(name)
    return {
        pattern: _differing_settings(manifest, names, setup) for pattern, names in groups.items()
    }
