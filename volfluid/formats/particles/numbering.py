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


class SequenceEntry(NamedTuple):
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


Sequences = dict[str, list[SequenceEntry]]  # each under its glob


def _alike(names: Iterable[_Name], number: re.Pattern[str]) -> list[list[_Name]]:
    """Group the names that differ only in their numbers."""
    groups = defaultdict(list)
    for name in names:
        groups[name.path.parent, number.sub("#", name.stem), name.ending].append(name)
    return list(groups.values())


def _varying(fields: list[list[str]]) -> list[int]:
    """Given the numbers in each name, return the places at which they differ among the names."""
    return [i for i, column in enumerate(zip(*fields, strict=True)) if len(set(column)) > 1]


def _glob(name: _Name, number: re.Pattern[str], starred: list[int]) -> str:
    """Return a file's path with a star for its numbers at these places."""
    place = itertools.count()
    stem = number.sub(lambda found: "*" if next(place) in starred else found[0], name.stem)
    return str(name.path.with_name(stem + name.ending))


def _is_even(values: Iterable[float]) -> bool:
    """Tell whether some numbers are evenly spaced, apart from rounding."""
    gaps = [b - a for a, b in itertools.pairwise(sorted(values))]
    return max(gaps) < 1.25 * min(gaps)


def _are_fractions(words: list[str]) -> bool:
    """Tell times and sub-frames from two whole numbers, as in "take2.0010" or "body1.7"."""
    values = [float(word) for word in words]
    if len(set(values)) < len(values) or all(_SIGNED.fullmatch(word) for word in words):
        return False
    if not all(re.fullmatch(r"\d+\.\d+", word) for word in words):
        return True

    before_point = {int(word.split(".")[0]) for word in words}
    after_point = {int(word.split(".")[1]) for word in words}
    if before_point == {0}:
        return True
    if len(before_point) == 1:  # "2.25", "2.5" and "2.75" are even only as fractions
        return _is_even(values) and len(after_point) > 2 and not _is_even(after_point)
    is_every_pair = len(before_point) * len(after_point) <= len(words)  # as of bodies and frames
    return not is_every_pair or len(after_point) == 1 or _is_even(values)


def _by_fraction(names: list[_Name]) -> Sequences:
    """Return the one sequence of files that are named after times or sub-frames, if they are."""
    fields = [_REAL.findall(name.stem) for name in names]
    varying = _varying(fields)
    for column in reversed(varying):
        words = [row[column] for row in fields]
        if _are_fractions(words):
            ordered = sorted(zip(map(float, words), (name.path for name in names), strict=True))
            entries = [SequenceEntry(path, index) for index, (_, path) in enumerate(ordered)]
            return {_glob(names[0], _REAL, varying): entries}
    return {}


def _by_counter(names: list[_Name], number: re.Pattern[str]) -> Sequences:
    """Split files that are alike into sequences, by the number that counts their frames."""
    fields = [number.findall(name.stem) for name in names]
    varying = _varying(fields)
    never_repeat = all(len({row[place] for row in fields}) == len(names) for place in varying)
    if not varying:  # a single file
        counter = -1
        starred = []
    elif never_repeat:  # one sequence, such as "frame3_step1200"
        counter = varying[0]
        starred = varying
    else:  # several, such as "body2_frame3"
        counter = varying[-1]
        starred = [counter]

    found = defaultdict(list)
    for name, row in zip(names, fields, strict=True):
        frame = int(row[counter]) if row else 0
        found[_glob(name, number, starred)].append(SequenceEntry(name.path, frame))
    return found


def _split_name(path: Path, suffix: re.Pattern[str]) -> _Name:
    ending = suffix.search(path.name)
    cut = ending.start() if ending else len(path.name)
    return _Name(path, path.name[:cut], path.name[cut:].lower())


def sequences_of(paths: Iterable[Path], suffix: re.Pattern[str]) -> Sequences:
    """Split files into sequences, whose entries are not yet in order."""
    found: Sequences = {}
    counted = []  # the names with whole numbers
    for group in _alike((_split_name(path, suffix) for path in paths), _REAL):
        by_fraction = _by_fraction(group)
        if by_fraction:
            found |= by_fraction
        else:
            counted += group

    for group in _alike(counted, _SIGNED):
        split = _alike(group, _WHOLE)
        # In "f-1", "f0" and "f1", the dash is a sign too.
        if len(split) == 2 and any(re.search(r"(?<![-\d])0+\D*$", name.stem) for name in group):
            found |= _by_counter(group, _SIGNED)
        else:
            for part in split:
                found |= _by_counter(part, _WHOLE)
    return found
