"""Read the table under a header: its columns of numbers, and the units that it states."""

import re
from typing import NamedTuple

from volfluid.core.errors import InputError
from volfluid.core.units import measure, quantity_of
from volfluid.formats.labels import plain_name, unit_in
from volfluid.formats.tables.columns import Columns, has_unit, is_missing, number_columns
from volfluid.formats.tables.header import Header, TableKind
from volfluid.formats.tables.lines import (
    Lines,
    best_delimiter,
    cells_of,
    count_numbers,
    is_comment,
    uncommented,
    without_comments,
)
from volfluid.formats.tables.numbers import is_number
from volfluid.formats.titles import Units, units_in

_LABEL = re.compile(r"^\s*(units?|columns)\s*[:=]\s*", re.I)


class NumberTable(NamedTuple):
    """A table's columns of numbers. The name of each that is needed carries its unit, if any."""

    names: list[str]  # of all columns, those of text included
    columns: Columns
    rows: Lines
    delimiter: str | None
    units: Units  # that its titles and comments give for the whole table


def _require_distinct(names: list[str]) -> None:
    spelled = [plain_name(name) for name in names if name]
    if twice := next((name for name in spelled if spelled.count(name) > 1), None):
        raise InputError(f"has two columns named '{twice}'; rename or remove one")


def _words(line: str, delimiter: str | None) -> list[str]:
    cells = cells_of(_LABEL.sub("", uncommented(line)), delimiter)
    return [cell.strip("[]() ") for cell in cells]


def _words_under(line: str, header: Header, needed: dict[str, str]) -> dict[str, str]:
    """Return what a line has in each of the needed columns, unless that is a blank or a rule."""
    pairs = zip(header.names, _words(line, header.delimiter), strict=False)
    return {name: word for name, word in pairs if name in needed and word.strip("-=")}


def _is_caption(line: str, header: Header, needed: dict[str, str]) -> bool:
    """Tell whether a line under the header describes the columns, as a row of units does."""
    words = _words_under(line, header, needed).values()
    if any(is_number(word) or has_unit(word) or is_missing(word) for word in words):
        return False
    return any(map(measure, words)) or not any(character.isdigit() for character in line)


def _is_row_of_units(line: str, header: Header, needed: dict[str, str], *, is_below: bool) -> bool:
    """Tell whether a line beside the header has units that suit the needed columns.

    A comment or a title may have commas by chance, so each of its words must suit its column.
    """
    words = _words_under(line, header, needed)
    count = len(_words(line, header.delimiter))
    if count > len(header.names):
        return False
    suited = sum(quantity_of(word) == needed[name] for name, word in words.items())
    is_short = header.delimiter is None and count < len(header.names)  # such as "in mm"
    if is_below and not is_comment(line) and not is_short:
        return 2 * suited > len(words)
    return suited == len(words) >= 2


def _row_of_units(
    above: Lines, below: Lines, header: Header, needed: dict[str, str]
) -> tuple[int | None, dict[str, str]]:
    """Return the number of the row of units, if there is one, and the needed columns' units."""
    for number, line in below + above[-1:]:
        if not _is_row_of_units(line, header, needed, is_below=(number, line) in below):
            continue
        count = len(_words(line, header.delimiter))
        if header.delimiter is None and count < len(header.names):
            raise InputError(
                f"line {number} has {count} units for {len(header.names)} columns; write - for "
                "each column that has none"
            )
        return number, _words_under(line, header, needed)
    # Words that are no known units are passed on too, so that the caller can name them.
    captions = [line for _, line in without_comments(below) if not any(units_in([line]))]
    words = _words_under(captions[0], header, needed) if captions else {}
    return None, {n: word for n, word in words.items() if word[0].isalpha() and not unit_in(n)}


def _with_unit(name: str, unit: str | None) -> str:
    own = unit_in(name)
    if unit is None or (own and measure(own) == measure(unit)):
        return name
    if own and measure(own):
        raise InputError(f"the column '{name}' has {unit!r} in the row of units; correct one")
    return f"{name} [{unit}]"


def read_table(lines: Lines, header: Header, kind: TableKind) -> NumberTable:
    """Read the rows under a header, past any comments and a row of units."""
    _require_distinct(header.names)
    needed = kind.needed(header.names)
    first_row = header.place + 1
    for _, line in lines[first_row:]:
        if not is_comment(line) and not _is_caption(line, header, needed):
            break
        first_row += 1
    above = lines[: header.place]
    below = lines[header.place + 1 : first_row]
    units_line, units = _row_of_units(above, below, header, needed)
    names = [_with_unit(name, units.get(name)) for name in header.names]

    rows = without_comments(lines[first_row:])
    delimiter = header.delimiter
    if rows and count_numbers(rows[0][1], delimiter) < 2:  # the header has delimiters of its own
        other = best_delimiter(rows[0][1])
        delimiter = other if count_numbers(rows[0][1], other) > 1 else delimiter
    columns = number_columns(rows, delimiter, names, kind.needed(names))
    titles = [line for number, line in above + below if number != units_line]
    return NumberTable(names, columns, rows, delimiter, units_in(titles))
