"""Numbers with decimal points or decimal commas, and with thousands separators.

One table has one decimal mark. Most numbers show which it is, but "1,250" and "1.250" do not.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from volfluid.core.errors import InputError

_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}


def _written_with(mark: str) -> re.Pattern[str]:
    """Return the pattern of a number that has this decimal mark, or none."""
    separator = rf"[{_OTHER_MARK[mark]} '’]"
    grouped = rf"[1-9]\d{{0,2}}(?:{separator}\d\d)*(?:{separator}\d{{3}})+"  # India groups by two
    digits = rf"(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:e[-+]?\d+)?|nan|inf(?:inity)?)", re.I)


_WRITTEN_WITH = {mark: _written_with(mark) for mark in _OTHER_MARK}
_WHOLE = re.compile(r"[-+]?\d+")
_NO_SEPARATORS = {
    mark: str.maketrans(mark, ".", f"{other} '’") for mark, other in _OTHER_MARK.items()
}


class Cell(NamedTuple):
    """A number as it is written, and its place."""

    line: int
    column: str
    text: str

    @property
    def place(self) -> str:
        return f"line {self.line}, column '{self.column}'"


def is_number(text: str) -> bool:
    return bool(_WRITTEN_WITH["."].fullmatch(text) or _WRITTEN_WITH[","].fullmatch(text))


def value_of(text: str, mark: str) -> float:
    """Return the value of a number whose decimal mark is known."""
    return float(text.translate(_NO_SEPARATORS[mark]))


def _marked(
    columns: Mapping[str, Sequence[str]], lines: Sequence[int], marks: str
) -> Iterator[Cell]:
    """Yield the cells that have one of the `marks`."""
    for name, texts in columns.items():
        for line, text in zip(lines, texts, strict=True):
            if any(mark in text for mark in marks):
                yield Cell(line, name, text)


def _needing(mark: str, columns: Mapping[str, Sequence[str]], lines: Sequence[int]) -> Cell | None:
    """Return the first cell that is a number only with this decimal mark."""
    fits_other = _WRITTEN_WITH[_OTHER_MARK[mark]].fullmatch
    for name, texts in columns.items():
        if (text := next(itertools.filterfalse(fits_other, texts), None)) is not None:
            return Cell(lines[texts.index(text)], name, text)
    return None


def _shown_mark(columns: Mapping[str, Sequence[str]], lines: Sequence[int]) -> str | None:
    """Return the decimal mark that some numbers need, as "0,5" and "1,250.5" do."""
    point = _needing(".", columns, lines)
    comma = _needing(",", columns, lines)
    if point and comma:
        raise InputError(
            f"line {point.line} has a decimal point in {point.text!r}, and line {comma.line} a "
            f"decimal comma in {comma.text!r}; use one of them, and no thousands separator"
        )
    if point or comma:
        return "." if point else ","
    return None


def _usual_mark(delimiter: str | None) -> str:
    """Spreadsheets separate cells by semicolons where the comma is the decimal mark."""
    return "," if delimiter == ";" else "."


def _is_disputed(mark: str, doubtful: Sequence[Cell], columns: Mapping[str, Sequence[str]]) -> bool:
    """Tell whether the other mark, as in "1,000" beside "0.5", may be a decimal mark all the same.

    It separates thousands if a number has two marks, or if its column has hundreds too.
    """
    if not all(_WRITTEN_WITH[_OTHER_MARK[mark]].fullmatch(cell.text) for cell in doubtful):
        return False
    hundreds = re.compile(rf"[-+]?\d{{3}}([{mark}]\d*)?")
    names = {cell.column for cell in doubtful}
    return bool(names) and not any(hundreds.fullmatch(t) for name in names for t in columns[name])


def _whole_digits(texts: Sequence[str]) -> set[int]:
    """Return how many digits the whole numbers among some cells have. Zero has none."""
    return {len(text.lstrip("+-0")) for text in texts if _WHOLE.fullmatch(text)}


def _inferred_mark(
    cells: Sequence[Cell],
    columns: Mapping[str, Sequence[str]],
    needed: Collection[str],
    delimiter: str | None,
) -> str | None:
    """Return the decimal mark of a table in which every mark is followed by just three digits.

    The whole numbers around those `cells` may settle it.
    """
    mark = cells[0].text[-4]
    if any(cell.text[-4] != mark for cell in cells):
        return None
    marked_columns = {cell.column for cell in cells}
    whole = {name: _whole_digits(texts) for name, texts in columns.items()}
    beside = set[int]().union(*(whole[name] for name in marked_columns))
    fewest_digits = min(len(cell.text.lstrip("+-")) - 1 for cell in cells)
    if max(beside, default=0) >= fewest_digits:  # "1400" shows that thousands are not separated
        return mark
    # What writes "800" with no decimals would write 1.25 without the last zero of "1,250".
    looks_grouped = any(cell.text.endswith("0") and 3 in whole[cell.column] for cell in cells)
    if mark == "." and delimiter in (",", None):  # as programs write
        return None if looks_grouped else mark
    if mark == _usual_mark(delimiter):
        return None if 3 in beside else mark
    if looks_grouped:
        return _OTHER_MARK[mark]
    others = set[int]().union(*(whole[name] for name in whole if name in needed)) - {0}
    has_fixed_decimals = not beside and not others
    return mark if has_fixed_decimals and mark == "." else None


def _ambiguous(cell: Cell) -> InputError:
    mark = cell.text[-4]
    return InputError(
        f"{cell.place}: {cell.text!r} is {value_of(cell.text, _OTHER_MARK[mark]):.0f} if the "
        f"{_MARK_NAMES[mark]} separates thousands, and else {value_of(cell.text, mark):g}; save "
        "the numbers with no thousands separator, or with four decimals"
    )


def decimal_mark(
    columns: Mapping[str, Sequence[str]],
    lines: Sequence[int],
    needed: Collection[str],
    delimiter: str | None,
) -> str:
    """Return the decimal mark of some columns of numbers, or refuse them if they leave it open."""
    if mark := _shown_mark(columns, lines):
        if mark != _usual_mark(delimiter):
            doubtful = list(_marked(columns, lines, _OTHER_MARK[mark]))
            if _is_disputed(mark, doubtful, columns):
                raise _ambiguous(doubtful[0])
        return mark
    cells = list(_marked(columns, lines, ".,"))
    if not cells:
        return "."
    if mark := _inferred_mark(cells, columns, needed, delimiter):
        return mark
    raise _ambiguous(cells[0])
