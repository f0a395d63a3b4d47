"""Sort files into sequences by the numbers in their names."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

# A dash after a letter or a digit is a hyphen, and elsewhere a minus sign.
_SIGN = r"(?:(?<![^\W_])-)?"
_WHOLE = re.compile(rf"{_SIGN}\d+")
_SIGNED = re.compile(r"-?\d+")
_REAL = re.compile(rf"{_SIGN}\d+(?:\.\d+(?!\d|\.\d))?(?:[eE][-+]\d+)?")


class Entry(NamedTuple):
    """One frame of a sequence: its file and its number."""

    path: Path
    number: int
    time: float | None = None  # where an index of the files gives it
    place: int | None = None  # within a file that holds many frames


class _Name(NamedTuple):
    """A file's name, split before its suffix."""

    path: Path
    stem: str
    ending: str


Sequences = dict[str, list[Entry]]  # each under its glob


def _alike(names: Iterable[_Name], number: re.Pattern[str]) -> list[list[_Name]]:
    groups = defaultdict(list)
    for name in names:
        groups[name.path.parent, number.sub("#", name.stem), name.ending].append(name)
    return list(groups.values())


def _varying(fields: list[list[str]]) -> list[int]:
    return [i for i, column in enumerate(zip(*fields, strict=True)) if len(set(column)) > 1]


def _glob(name: _Name, number: re.Pattern[str], starred: list[int]) -> str:
    place = itertools.count()
    stem = number.sub(lambda found: "*" if next(place) in starred else found[0], name.stem)
    return str(name.path.with_name(stem + name.ending))


def _is_even(values: Iterable[float]) -> bool:
    gaps = [b - a for a, b in itertools.pairwise(sorted(values))]
    return max(gaps) < 1.25 * min(gaps)


def _are_fractions(words: list[str]) -> bool:
    """Tell times and sub-frames from two whole numbers, as in "take2.0010" or "body1.7"."""
    values = [float(word) for word in words]
    if len(set(values)) < len(values) or all(_SIGNED.fullmatch(word) for word in words):
        return False
    if not all(re.fullmatch(r"\d+\.\d+", word) for word in words):
        return True
    wholes, parts = ({int(word.split(".")[k]) for word in words} for k in (0, 1))
    if len(wholes) == 1:
        return wholes == {0} or (_is_even(values) and len(parts) > 2 and not _is_even(parts))
    return len(wholes) * len(parts) > len(words) or len(parts) == 1 or _is_even(values)


def _by_fraction(names: list[_Name]) -> Sequences:
    """Return the one sequence of files that are named after times or sub-frames, if they are."""
    fields = [_REAL.findall(name.stem) for name in names]
    for column in reversed(varying := _varying(fields)):
        if _are_fractions(words := [row[column] for row in fields]):
            ordered = sorted(zip(map(float, words), (name.path for name in names), strict=True))
            entries = [Entry(path, index) for index, (_, path) in enumerate(ordered)]
            return {_glob(names[0], _REAL, varying): entries}
    return {}


def _by_counter(names: list[_Name], number: re.Pattern[str]) -> Sequences:
    fields = [number.findall(name.stem) for name in names]
    varying = _varying(fields)
    unique = [i for i in varying if len({row[i] for row in fields}) == len(names)]
    if varying and unique != varying:
        starred, counter = varying[-1:], varying[-1]
    else:
        starred, counter = varying, (varying[0] if varying else len(fields[0]) - 1)
    found = defaultdict(list)
    for name, row in zip(names, fields, strict=True):
        found[_glob(name, number, starred)].append(
            Entry(name.path, int(row[counter]) if row else 0)
        )
    return found


def sequences_of(paths: Iterable[Path], suffix: re.Pattern[str]) -> Sequences:
    """Split files into sequences, whose entries are not yet in order."""
    names, rest, found = [], [], Sequences()
    for path in paths:
        cut = ending.start() if (ending := suffix.search(path.name)) else len(path.name)
        names.append(_Name(path, path.name[:cut], path.name[cut:].lower()))
    for group in _alike(names, _REAL):
        found |= (fractions := _by_fraction(group))
        rest += [] if fractions else group
    for group in _alike(rest, _SIGNED):
        split = _alike(group, _WHOLE)
        # In "f-1", "f0" and "f1", the dash is a sign too.
        if len(split) == 2 and any(re.search(r"(?<![-\d])0+\D*$", name.stem) for name in group):
            found |= _by_counter(group, _SIGNED)
        else:
            for part in split:
                found |= _by_counter(part, _WHOLE)
    return found
