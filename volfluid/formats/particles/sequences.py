"""Find the frames of one sequence in a file, a folder or a glob, and put them in order."""

import contextlib
import glob
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from volfluid.core.errors import InputError, log
from volfluid.formats.checks import MalformedFile, errors_naming, require_frames
from volfluid.formats.input_file import DEFAULT_OPTIONS, ReadOptions, open_file
from volfluid.formats.particles.format import time_of
from volfluid.formats.particles.groups import is_liquid, listed
from volfluid.formats.particles.numbering import SequenceEntry, Sequences, sequences_of
from volfluid.formats.particles.reader import (
    FORMATS,
    frame_files,
    has_magic,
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


def _without_members(paths: list[Path], options: ReadOptions) -> list[Path]:
    """Leave out the files that are parts of others."""
    members = set()
    for path in paths:
        with contextlib.suppress(InputError):
            stack = open_stack(path, options) if path.suffix.lower() in _WRAPPERS else None
            for index in range(stack.length if stack else 0):
                named = {one.resolve() for one in frame_files(path, index, options)}
                members |= named - {path.resolve()}
    return [path for path in paths if path.resolve() not in members] or paths


def _is_readable(entries: list[SequenceEntry], options: ReadOptions) -> bool:
    """Try a sequence that has a single file. A longer one is taken to be readable."""
    with contextlib.suppress(InputError):
        if len(entries) == 1 and not open_stack(entries[0].path, options):
            read_cloud(entries[0].path, None, options)
        return True
    return False


def _preferring(found: Sequences, is_better: Callable[[str], object]) -> Sequences:
    """Keep the sequences whose glob passes a test, unless that leaves none."""
    if len(found) < 2:
        return found
    return {pattern: entries for pattern, entries in found.items() if is_better(pattern)} or found


def _likeliest(found: Sequences, options: ReadOptions | None) -> Sequences:
    """Narrow down some sequences to those that are likely to be meant."""
    likely = found
    if options is not None and any(map(_SECOND_CHOICE.search, found)):
        likely = _preferring(likely, lambda pattern: _is_readable(found[pattern], options))
        likely = _preferring(likely, lambda pattern: not _SECOND_CHOICE.search(pattern))
    likely = _preferring(likely, lambda pattern: len(found[pattern]) > 1)
    if options is not None:
        likely = _preferring(likely, lambda pattern: is_liquid(Path(pattern).name))
    return likely


def _several_sequences(source: str, found: Sequences, *, are_particles: bool) -> InputError:
    """Return the error for a source that could mean any of these sequences."""
    named = [f"'{pattern}' ({len(entries)})" for pattern, entries in found.items()]
    message = f"{source}: holds {len(named)} sequences; name one, in quotes: "
    message += ", ".join(named[:12])
    if len(named) > 12:
        message += ", ..."
    if len({re.sub(r"\d+", "", pattern) for pattern in found}) == 1:
        message += ". If they are the pieces of frames, list those in a .pvtu, a .pvtp or a .pvd"
    elif are_particles:
        message += ". If they are liquids of one run, give each an [[input.phase]] with its files"
    return InputError(message)


def _one_sequence(
    source: str, paths: list[Path], suffix: re.Pattern[str], options: ReadOptions | None
) -> list[SequenceEntry]:
    """Choose the sequence that is meant among some files, and put it in order."""
    if options is not None and len(paths) > 1:
        paths = _without_members(paths, options)
    found = sequences_of(sorted(paths), suffix)
    likely = _likeliest(found, options)
    if len(likely) > 1:
        raise _several_sequences(source, likely, are_particles=options is not None)

    ((pattern, entries),) = likely.items()
    others = [Path(name).name for name in found if name != pattern]
    if others:
        log.warning(f"{source}: using {Path(pattern).name}, and not {', '.join(others[:5])}")

    entries.sort(key=lambda entry: entry.number)
    for before, after in itertools.pairwise(entries):
        if before.number == after.number:
            raise InputError(f"{before.path} and {after.path.name} are the same frame; remove one")
    return entries


def _timed(files: Iterable[tuple[float, Path]]) -> list[SequenceEntry]:
    """Return files in the order of their times, under their own numbers if those agree."""
    times, paths = zip(*sorted(files), strict=True)
    numbers = [entry.number for entry in next(iter(sequences_of(paths, _SUFFIX).values()))]
    if len(numbers) < len(paths) or numbers != sorted(set(numbers)):
        numbers = list(range(len(paths)))
    return list(map(SequenceEntry, paths, numbers, times))


def _listed_by(path: Path, options: ReadOptions) -> list[SequenceEntry] | None:
    """Return the files of a .series, or of a .pvd that has one for each time. Else return None."""
    file = open_file(path, options)
    with errors_naming(path):
        if b'"file-series-version"' in file.head or path.suffix.lower() == ".series":
            rows = list(map(dict, json_of(file)["files"]))
            require_frames(len(rows))
            times = {time_of(row.get("time")): row["name"] for row in rows}
            if len(times) < len(rows):
                raise MalformedFile("lists two files for one time; remove one")
            return _timed((time, file.link_path(name)) for time, name in times.items())
        steps = collection_steps(file) if xml_kind(file) == "Collection" else {}
        if not steps or any(len(step) > 1 for step in steps.values()):
            return None
        return _timed(
            (time, file.link_path(step[0].attrib["file"])) for time, step in steps.items()
        )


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
    source: str,
    options: ReadOptions = DEFAULT_OPTIONS,
    skip: Callable[[Path], object] = lambda _: False,
) -> list[SequenceEntry]:
    """Return the frames of particles that `source` names, in order."""
    path = Path(source).expanduser()
    if path.is_dir() and (index := _index_in(path, skip)):
        entries = [SequenceEntry(index, 0)]
    else:
        entries = _files(source, _SUFFIX, skip, options)
    if len(entries) != 1:
        return entries
    path = entries[0].path
    if listed_files := _listed_by(path, options):
        return listed_files
    stack = open_stack(path, options)
    if stack is None or stack.length == 1:
        return entries
    return [
        SequenceEntry(path, number, stack.times[place] if stack.times else None, place)
        for place, number in enumerate(stack.numbers or range(stack.length))
    ]


def find_sequence(source: str, suffix: re.Pattern[str]) -> list[SequenceEntry]:
    """Return the numbered files that `source` names. In a folder, only those with the `suffix`."""
    return _files(source, suffix, lambda _: False, None)


def _visible_files(paths: Iterable[Path], skip: Callable[[Path], object]) -> list[Path]:
    visible = (path for path in paths if path.is_file() and not path.name.startswith("."))
    return [path for path in visible if not skip(path)]


def _files_in_folder(
    folder: Path, suffix: re.Pattern[str], skip: Callable[[Path], object], *, are_particles: bool
) -> list[Path]:
    """Return the files of a folder that may be frames, or else those of the folders in it.

    Files with a suffix that usually holds frames come first. Failing those, particle files are
    also known by their first bytes.
    """
    by_depth = []
    for depth in ("*", "*/*"):
        known = [p for p in _visible_files(folder.glob(depth), skip) if suffix.search(p.name)]
        if not all(_SECOND_CHOICE.search(path.name) for path in known):
            return known
        by_depth.append(known)

    here, below = by_depth
    if are_particles:
        visible = _visible_files(folder.iterdir(), skip)
        here = [path for path in visible if suffix.search(path.name) or has_magic(path)]
    return here or below


def _files(
    source: str,
    suffix: re.Pattern[str],
    skip: Callable[[Path], object],
    options: ReadOptions | None,  # None for files that are not particles
) -> list[SequenceEntry]:
    """Return the sequence that a file, a folder or a glob names. A glob may match nothing."""
    path = Path(source).expanduser()
    if path.is_file():
        paths = [path]
    elif path.is_dir():
        paths = _files_in_folder(path, suffix, skip, are_particles=options is not None)
        if not paths:
            raise InputError(
                f"{source}: holds no files of a known kind; name the files by a quoted glob"
            )
    else:
        matches = map(Path, glob.glob(str(path)))  # noqa: PTH207 - pathlib takes no absolute glob
        paths = [match for match in matches if match.is_file() and not skip(match)]
    return _one_sequence(source, paths, suffix, options) if paths else []


def _interval(numbers: Sequence[int]) -> int | None:
    """Return the step from one frame's number to the next, or None if they count no frames.

    Numbers that are no multiples of their smallest step are a solver's steps or a clock's ticks.
    """
    step = min((later - earlier for earlier, later in itertools.pairwise(numbers)), default=1)
    if any((number - numbers[0]) % step for number in numbers):
        return None
    return step


def steps_from_first(numbers: Sequence[int]) -> list[int]:
    """Return how many frame intervals each of a sequence's files lies after the first."""
    step = _interval(numbers)
    if step is None:
        return list(range(len(numbers)))
    return [(number - numbers[0]) // step for number in numbers]


def notice_gaps(numbers: Sequence[int]) -> None:
    """Say so if the numbers of a sequence's files show that some are missing."""
    step = _interval(numbers)
    if step is None:
        return
    gaps = [(a, b) for a, b in itertools.pairwise(numbers) if b - a > step]
    if gaps:
        places = ", ".join(f"between {a} and {b}" for a, b in gaps[:5])
        log.warning(f"the sequence has {len(gaps)} gap(s): frames are missing {places}")
