"""Find the files of one sequence in a folder, a glob or a .pvd, and put them in order."""

import glob
import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from volfluid.core.errors import InputError, log
from volfluid.formats.particles.reader import FORMATS, open_stack

_KNOWN = "|".join(re.escape(suffix) for one in FORMATS for suffix in one.suffixes)
_SUFFIX = re.compile(rf"({_KNOWN})(\.gz)?$", re.I)
_DIGITS = re.compile(r"\d+")
_DECIMAL = re.compile(r"\d+\.\d+")


class Entry(NamedTuple):
    """One frame of a sequence: its file and its number."""

    path: Path
    number: int
    time: float | None = None  # where a .pvd gives it
    place: int | None = None  # within a file that holds many frames


def _parts(path: Path, suffix: re.Pattern[str]) -> tuple[str, str]:
    ending = suffix.search(path.name)
    cut = ending.start() if ending else len(path.name)
    return path.name[:cut], path.name[cut:]


def _numbered(paths: list[Path], suffix: re.Pattern[str]) -> dict[str, list[Entry]]:
    """Split files whose names differ only in digits into sequences, each under its glob."""
    stems = [_parts(path, suffix)[0] for path in paths]
    fields = [tuple(_DIGITS.findall(stem)) for stem in stems]
    varying = [i for i, column in enumerate(zip(*fields, strict=True)) if len(set(column)) > 1]
    decimals = [_DECIMAL.findall(stem) for stem in stems]
    are_times = all(decimals) and any(found[-1].startswith("0.") for found in decimals)
    if are_times and len(paths) > 1 and len({float(d[-1]) for d in decimals}) == len(paths):
        ordered = sorted(zip((float(found[-1]) for found in decimals), paths, strict=True))
        pattern = paths[0].with_name(_DECIMAL.sub("*", paths[0].name))
        return {str(pattern): [Entry(path, i) for i, (_, path) in enumerate(ordered)]}
    unique = [i for i in varying if len({row[i] for row in fields}) == len(paths)]
    if varying and unique != varying:
        starred, counter = varying[-1:], varying[-1]
    else:
        starred, counter = varying, (varying[0] if varying else len(fields[0]) - 1)
    found = defaultdict(list)
    for path, stem, row in zip(paths, stems, fields, strict=True):
        digits = ["*" if i in starred else part for i, part in enumerate(row)]
        pieces = itertools.zip_longest(_DIGITS.split(stem), digits, fillvalue="")
        name = "".join(itertools.chain(*pieces)) + _parts(path, suffix)[1].lower()
        found[str(path.with_name(name))].append(Entry(path, int(row[counter]) if row else 0))
    return found


def _one_sequence(source: str, paths: list[Path], suffix: re.Pattern[str]) -> list[Entry]:
    alike = defaultdict(list)
    for path in sorted(paths):
        stem, ending = _parts(path, suffix)
        alike[path.parent, _DIGITS.sub("#", stem), ending.lower()].append(path)
    found = {k: v for group in alike.values() for k, v in _numbered(group, suffix).items()}
    longer = {pattern: entries for pattern, entries in found.items() if len(entries) > 1}
    if len(longer or found) > 1:
        listed = [f"'{name}' ({len(entries)})" for name, entries in (longer or found).items()]
        raise InputError(
            f"{source}: holds {len(listed)} sequences; name one, in quotes: "
            f"{', '.join(listed[:12])}{', ...' if len(listed) > 12 else ''}"
        )
    (pattern, entries), *_ = (longer or found).items()
    if others := [Path(name).name for name in found if name != pattern]:
        log.warning(f"{source}: using {Path(pattern).name}, and not {', '.join(others[:5])}")
    entries.sort(key=lambda entry: entry.number)
    for before, after in itertools.pairwise(entries):
        if before.number == after.number:
            raise InputError(f"{before.path} and {after.path.name} are the same frame; remove one")
    return entries


def _collection(path: Path) -> list[Entry]:
    try:
        sets = ElementTree.parse(path).getroot().iter("DataSet")
        files = sorted((float(s.get("timestep", 0)), s.attrib["file"]) for s in sets)
    except (ElementTree.ParseError, KeyError, ValueError, LookupError) as error:
        raise InputError(
            f"{path}: is cut short, or not a .pvd ({error}); export it again"
        ) from None
    if not files or len({time for time, _ in files}) < len(files):
        raise InputError(f"{path}: must list one file for each time; name the files by a glob")
    paths = [path.parent / name.replace("\\", "/") for _, name in files]
    named = _numbered(paths, _SUFFIX) if len({_DIGITS.sub("#", p.name) for p in paths}) == 1 else {}
    numbers = [entry.number for entry in next(iter(named.values()), [])]
    if len(numbers) < len(paths) or numbers != sorted(set(numbers)):
        numbers = list(range(len(paths)))
    return [Entry(p, n, time) for p, n, (time, _) in zip(paths, numbers, files, strict=True)]


def _is_collection(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(re.search(rb"<VTKFile[^>]*[\"']Collection", file.read(1024)))
    except OSError:
        return False


def find_sequence(
    source: str, suffix: re.Pattern[str] = _SUFFIX, skip: Callable[[Path], object] = lambda _: False
) -> list[Entry]:
    """Return the frames that `source` names, in order. In a folder only those with the `suffix`."""
    entries = _files(source, suffix, skip)
    if suffix is _SUFFIX and len(entries) == 1 and (stack := open_stack(entries[0].path)):
        return [Entry(entries[0].path, index, None, index) for index in range(stack.length)]
    return entries


def _files(source: str, suffix: re.Pattern[str], skip: Callable[[Path], object]) -> list[Entry]:
    path = Path(source).expanduser()
    if path.is_file():
        return _collection(path) if _is_collection(path) else _one_sequence(source, [path], suffix)
    if not path.is_dir():
        matches = glob.glob(str(path))  # noqa: PTH207 - pathlib takes no absolute pattern
        paths = [Path(name) for name in matches if Path(name).is_file() and not skip(Path(name))]
        return _one_sequence(source, paths, suffix) if paths else []
    if len(collections := list(path.glob("*.pvd"))) == 1 and suffix is _SUFFIX:
        return _collection(collections[0])
    for depth in ("*", "*/*"):
        visible = [p for p in path.glob(depth) if p.is_file() and not p.name.startswith(".")]
        if paths := [p for p in visible if suffix.search(p.name) and not skip(p)]:
            return _one_sequence(source, paths, suffix)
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
