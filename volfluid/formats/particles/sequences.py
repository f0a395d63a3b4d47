"""Find the frames of one sequence in a file, a folder or a glob, and put them in order."""

import contextlib
import glob
import itertools
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from volfluid.core.errors import InputError, log
from volfluid.formats.particles.cloud import Malformed
from volfluid.formats.particles.format import WHOLE, Selection, require_frames, time_of
from volfluid.formats.particles.groups import is_liquid, listed
from volfluid.formats.particles.numbering import Entry, Sequences, sequences_of
from volfluid.formats.particles.reader import (
    FORMATS,
    blaming,
    frame_files,
    has_magic,
    open_file,
    open_stack,
    read_cloud,
)
from volfluid.formats.particles.readers.json_text import json_of
from volfluid.formats.particles.readers.vtk import xml_kind
from volfluid.formats.particles.readers.vtk_parts import collection_steps

_KNOWN = "|".join(re.escape(suffix) for one in FORMATS for suffix in one.suffixes)
_SUFFIX = re.compile(rf"({_KNOWN})(\.gz)?$", re.I)
_TIMED = ".pvd", ".series"  # files that list a sequence
_WRAPPERS = ".pvtu", ".pvtp", ".vtm", ".xdmf", ".xmf"  # files whose frames lie in others
# Files that often lie beside the particles as something else: meshes, scenes, restarts.
_SECOND_CHOICE = re.compile(
    r"\.(obj|usd[ac]?|hdf5?|h5part|vtkhdf|dump|lammpstrj|liggghts|vdb|prt)(\.gz)?$", re.I
)


def _without_members(paths: list[Path], selection: Selection) -> list[Path]:
    """Leave out the files that are parts of others."""
    members = set()
    for path in paths:
        with contextlib.suppress(InputError):
            stack = open_stack(path, selection) if path.suffix.lower() in _WRAPPERS else None
            for index in range(stack.length if stack else 0):
                named = {one.resolve() for one in frame_files(path, index, selection)}
                members |= named - {path.resolve()}
    return [path for path in paths if path.resolve() not in members] or paths


def _likeliest(found: Sequences, selection: Selection | None) -> Sequences:
    """Narrow down some sequences to those that are likely to be meant."""

    def is_readable(pattern: str) -> bool:
        with contextlib.suppress(InputError):
            (first, *rest), chosen = found[pattern], selection or WHOLE
            if not rest and not open_stack(first.path, chosen):
                read_cloud(first.path, None, chosen)
            return True
        return False

    tests: list[Callable[[str], object]] = [lambda pattern: len(found[pattern]) > 1]
    if selection is not None and any(map(_SECOND_CHOICE.search, found)):
        tests[:0] = [is_readable, lambda pattern: not _SECOND_CHOICE.search(pattern)]
    if selection is not None:
        tests += [lambda pattern: is_liquid(Path(pattern).name)]
    for test in tests:
        if len(found) > 1:
            found = {pattern: found[pattern] for pattern in filter(test, found)} or found
    return found


def _one_sequence(
    source: str, paths: list[Path], suffix: re.Pattern[str], selection: Selection | None
) -> list[Entry]:
    if selection is not None and len(paths) > 1:
        paths = _without_members(paths, selection)
    found = sequences_of(sorted(paths), suffix)
    if len(likely := _likeliest(found, selection)) > 1:
        named = [f"'{name}' ({len(entries)})" for name, entries in likely.items()]
        are_alike = len({re.sub(r"\d+", "", name) for name in likely}) == 1
        pieces = ". If they are the pieces of frames, list those in a .pvtu, a .pvtp or a .pvd"
        phases = ". If they are liquids of one run, give each an [[input.phase]] with its files"
        raise InputError(
            f"{source}: holds {len(named)} sequences; name one, in quotes: "
            f"{', '.join(named[:12])}{', ...' if len(named) > 12 else ''}"
            f"{pieces if are_alike else phases * (selection is not None)}"
        )
    ((pattern, entries),) = likely.items()
    if others := [Path(name).name for name in found if name != pattern]:
        log.warning(f"{source}: using {Path(pattern).name}, and not {', '.join(others[:5])}")
    entries.sort(key=lambda entry: entry.number)
    for before, after in itertools.pairwise(entries):
        if before.number == after.number:
            raise InputError(f"{before.path} and {after.path.name} are the same frame; remove one")
    return entries


def _timed(files: Iterable[tuple[float, Path]]) -> list[Entry]:
    """Return files in the order of their times, under their own numbers if those agree."""
    times, paths = zip(*sorted(files), strict=True)
    numbers = [entry.number for entry in next(iter(sequences_of(paths, _SUFFIX).values()))]
    if len(numbers) < len(paths) or numbers != sorted(set(numbers)):
        numbers = list(range(len(paths)))
    return list(map(Entry, paths, numbers, times))


def _listed_by(path: Path, selection: Selection) -> list[Entry] | None:
    """Return the files of a .series, or of a .pvd that has one for each time. Else return None."""
    file = open_file(path, selection)
    with blaming(path):
        if b'"file-series-version"' in file.head or path.suffix.lower() == ".series":
            rows = list(map(dict, json_of(file)["files"]))
            require_frames(len(rows))
            if len(times := {time_of(row.get("time")): row["name"] for row in rows}) < len(rows):
                raise Malformed("lists two files for one time; remove one")
            return _timed((time, file.allowed(name)) for time, name in times.items())
        steps = collection_steps(file) if xml_kind(file) == "Collection" else {}
        if not steps or any(len(step) > 1 for step in steps.values()):
            return None
        return _timed((time, file.allowed(step[0].attrib["file"])) for time, step in steps.items())


def _index_in(folder: Path, skip: Callable[[Path], object]) -> Path | None:
    """Return the .pvd or the .series that stands for a folder, if one does."""
    for suffix in _TIMED:
        found = sorted(path for path in folder.glob(f"*{suffix}") if not skip(path))
        liquid = [path for path in found if is_liquid(path.name)] if len(found) > 1 else found
        if len(liquid) == 1:
            if others := [path.name for path in found if path not in liquid]:
                log.warning(f"{folder}: using {liquid[0].name}, and not {listed(others)}")
            return liquid[0]
    return None


def find_frames(
    source: str, selection: Selection = WHOLE, skip: Callable[[Path], object] = lambda _: False
) -> list[Entry]:
    """Return the frames of particles that `source` names, in order."""
    path = Path(source).expanduser()
    if path.is_dir() and (index := _index_in(path, skip)):
        entries = [Entry(index, 0)]
    else:
        entries = _files(source, _SUFFIX, skip, selection)
    if len(entries) != 1:
        return entries
    path = entries[0].path
    if listed_files := _listed_by(path, selection):
        return listed_files
    if (stack := open_stack(path, selection)) is None or stack.length == 1:
        return entries
    numbers, times = stack.numbers or range(stack.length), stack.times
    return [Entry(path, n, times[i] if times else None, i) for i, n in enumerate(numbers)]


def find_sequence(source: str, suffix: re.Pattern[str]) -> list[Entry]:
    """Return the numbered files that `source` names. In a folder, only those with the `suffix`."""
    return _files(source, suffix, lambda _: False, None)


def _files(
    source: str,
    suffix: re.Pattern[str],
    skip: Callable[[Path], object],
    selection: Selection | None,  # None for files that are not particles
) -> list[Entry]:
    path = Path(source).expanduser()
    if path.is_file():
        return _one_sequence(source, [path], suffix, selection)
    if not path.is_dir():
        matches = glob.glob(str(path))  # noqa: PTH207 - pathlib takes no absolute pattern
        paths = [Path(name) for name in matches if Path(name).is_file() and not skip(Path(name))]
        return _one_sequence(source, paths, suffix, selection) if paths else []
    levels = []
    for depth in ("*", "*/*"):
        visible = [p for p in path.glob(depth) if p.is_file() and not p.name.startswith(".")]
        levels.append([p for p in visible if suffix.search(p.name) and not skip(p)])
        if not all(_SECOND_CHOICE.search(p.name) for p in levels[-1]):
            return _one_sequence(source, levels[-1], suffix, selection)
    known = set(levels[0])
    visible = [p for p in path.iterdir() if p.is_file() and not p.name.startswith(".")]
    sniffed = [p for p in visible if selection and not skip(p) and (p in known or has_magic(p))]
    if paths := sniffed or levels[0] or levels[1]:
        return _one_sequence(source, paths, suffix, selection)
    raise InputError(f"{source}: holds no files of a known kind; name the files by a quoted glob")


def steps_from_first(entries: list[Entry]) -> list[int]:
    """Return how many intervals each file lies after the first, and report any gaps."""
    numbers = [entry.number - entries[0].number for entry in entries]
    step = min((b - a for a, b in itertools.pairwise(numbers)), default=1)
    if any(number % step for number in numbers):  # step counts or clock ticks, not frame numbers
        return list(range(len(numbers)))
    gaps = [
        (a.number, b.number) for a, b in itertools.pairwise(entries) if b.number - a.number > step
    ]
    if gaps:
        listed = ", ".join(f"between {a} and {b}" for a, b in gaps[:5])
        log.warning(f"the sequence has {len(gaps)} gap(s): frames are missing {listed}")
    return [number // step for number in numbers]
