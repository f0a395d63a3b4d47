"""Find the line that names a table's columns, among titles, comments and metadata."""

import enum
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from volfluid.core.units import measure
from volfluid.formats.labels import UNIT, plain_name
from volfluid.formats.tables.lines import (
    DELIMITERS,
    Lines,
    best_delimiter,
    cells_of,
    count_numbers,
    is_comment,
    uncommented,
)

_MOST_TITLE_LINES = 100
_LETTER = re.compile(r"[^\W\d_eE]")  # which no number has
_BEFORE_UNIT = re.compile(r" in |_in_|[_/, ]+")


class HeaderFit(enum.IntEnum):
    """How well some names serve as a header."""

    NONE = 0
    PARTIAL = 1  # they will do, unless another line has all that is looked for
    FULL = 2


class TableKind(NamedTuple):
    """What a kind of table looks for in a list of names."""

    fit: Callable[[Sequence[str]], HeaderFit]
    # The columns that it interprets, each with its quantity, such as "length".
    needed: Callable[[Sequence[str]], dict[str, str]]


class Header(NamedTuple):
    """The line that names a table's columns."""

    place: int  # its index among the lines that are not empty
    delimiter: str | None
    names: list[str]


def _bracketed(name: str) -> str:
    """Return a name such as "x_mm", "x/mm" or "x in mm" as "x [mm]", and any other as it is."""
    for gap in _BEFORE_UNIT.finditer(name):
        unit = name[gap.end() :]
        if gap.start() and measure(unit):
            return f"{name[: gap.start()]} [{unit}]"
    return name


def _names(line: str, delimiter: str | None, kind: TableKind) -> list[str]:
    """Split a line into names. Those of needed columns get their unit in brackets, as "x [mm]"."""
    if delimiter is None:  # keep each unit with its name
        line = UNIT.sub(lambda unit: f"[{'·'.join(unit[1].split())}]", line)
    names = cells_of(line, delimiter)
    taken = set(map(plain_name, names))
    respelled = {name: _bracketed(name) for name in names}
    respelled = {name: new for name, new in respelled.items() if plain_name(new) not in taken}
    if not respelled:
        return names
    needed = kind.needed([respelled.get(name, name) for name in names])
    return [respelled[name] if respelled.get(name) in needed else name for name in names]


def _candidates(
    lines: Lines, place: int, kind: TableKind
) -> Iterator[tuple[tuple[HeaderFit, bool], Header]]:
    """Yield each way to take a line as the header, with its fit and whether the rows match it."""
    line = lines[place][1]
    if not _LETTER.search(line):
        return
    last = lines[-1][1]
    for delimiter in DELIMITERS:
        names = _names(uncommented(line), delimiter, kind)
        if not (fit := kind.fit(names)):
            continue
        widths = {one: len(cells_of(last, one)) for one in DELIMITERS}
        # A title may speak of x and y too, but has no number below each of its words.
        if fit == HeaderFit.PARTIAL and len(names) > max(widths.values()) + 1:
            continue
        row_delimiter = best_delimiter(last) if is_comment(line) else delimiter
        yield (fit, len(names) == widths[row_delimiter]), Header(place, delimiter, names)


def _is_row(line: str) -> bool:
    return not is_comment(line) and count_numbers(line, best_delimiter(line)) >= 2


def find_header(lines: Lines, kind: TableKind) -> Header | None:
    """Return the line that fits best. Of several, it is the last one above the first row."""
    best = None
    best_score = (HeaderFit.NONE, False)
    has_rows = False
    for place, (_, line) in enumerate(lines[:_MOST_TITLE_LINES]):
        found = max(_candidates(lines, place, kind), key=lambda one: one[0], default=None)
        if found is None:
            has_rows = has_rows or (best is not None and _is_row(line))
        elif found[0] > best_score or (found[0] == best_score and not has_rows):
            best_score, best = found
            has_rows = False
        if has_rows and best_score == (HeaderFit.FULL, True):
            break
    return best
