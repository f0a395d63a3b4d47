"""Turn a table's rows into columns of numbers, or name the cell that is at fault."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.core.units import measure
from volfluid.formats.tables.lines import Lines, cells_of
from volfluid.formats.tables.numbers import Cell, decimal_mark, is_number, value_of

Columns = dict[str, NDArray[np.float64]]

_ACCOUNTING = re.compile(r"\(\s*[\d.,]*\d\s*\)|[\d.,]*\d\s*-")  # a negative number in a ledger
_QUANTITY = re.compile(r"[-+]?[\d.,]*\d\s*(\D.*)")
_MISSING = re.compile(r"#.*|n/?a|null|none", re.I)
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum(me)?|gesamt|average|avg|mean):?", re.I)
# A point that cannot separate thousands, by the digits before it or after it.
_DECIMAL_POINT = re.compile(r"(?<!\d)0?\.|\d{4}\.|\.(?!\d{3}(?![\deE]))")


def has_unit(text: str) -> bool:
    """Tell whether a cell is a number with its unit, such as "5 mm"."""
    found = _QUANTITY.fullmatch(text)
    return found is not None and measure(found[1]) is not None


def is_missing(text: str) -> bool:
    """Tell whether a cell stands for no value, as R's "NA" and a spreadsheet's "#N/A" do."""
    return _MISSING.fullmatch(text) is not None


def _has_fixed_decimals(
    rows: list[str],
    delimiter: str | None,
    columns: Columns,
    names: list[str],
    needed: Collection[str],
) -> bool:
    """Tell whether each column has a point in every row, or else holds ids, flags or zeros."""
    first_row = zip(names, cells_of(rows[0], delimiter), strict=True)
    whole = [name for name, cell in first_row if "." not in cell]
    if sum(row.count(".") for row in rows) != len(rows) * (len(names) - len(whole)):
        return False
    return not any(columns[name].any() for name in whole if name in needed)


def _plain_numbers(
    lines: Lines, delimiter: str | None, names: list[str], needed: Collection[str]
) -> Columns | None:
    """Read at NumPy's speed, if every cell is a number and the decimal mark is beyond doubt."""
    rows = [line.rstrip(f"{delimiter or ''} ") for _, line in lines]
    has_points = any("." in row for row in rows)
    if delimiter != "," and not has_points:
        rows = [row.replace(",", ".") for row in rows]
    try:
        table = np.loadtxt(rows, delimiter=delimiter, ndmin=2, comments=None)
    except ValueError:
        return None
    if table.shape[1] != len(names):
        return None
    columns = {name: column for name, column in zip(names, table.T, strict=True) if name}
    may_be_fixed = has_points or delimiter == ";"  # elsewhere, "1,250" may well be thousands
    is_beyond_doubt = (
        not any("." in row for row in rows)
        or (may_be_fixed and _has_fixed_decimals(rows, delimiter, columns, names, needed))
        or any(map(_DECIMAL_POINT.search, rows))
    )
    return columns if is_beyond_doubt else None


def text_columns(lines: Lines, delimiter: str | None, names: list[str]) -> dict[str, list[str]]:
    """Return the cells of each column that has a name."""
    rows = []
    for number, line in lines:
        row = cells_of(line, delimiter)
        if len(row) > len(names):
            raise InputError(
                f"line {number} has {len(row)} cells, and {len(names)} were expected; save it with "
                "no thousands separator, and with semicolons if it has decimal commas"
            )
        rows.append(row + [""] * (len(names) - len(row)))
    cells = zip(names, zip(*rows, strict=True), strict=True)
    return {name: list(column) for name, column in cells if name}


def _not_a_number(cell: Cell, lines: Lines) -> InputError:
    """Return the error for a cell, with the cure that suits what it holds."""
    if _ACCOUNTING.fullmatch(cell.text):
        cure = "write a negative number with a minus sign in front"
    elif has_unit(cell.text):
        cure = "give the unit in the header, as in 'x [mm]'"
    elif cell.line == lines[-1][0]:
        cure = "correct or remove that line, or check whether the file is cut short"
    else:
        cure = "correct or remove that line"
    return InputError(f"{cell.place}: expected a number, got {cell.text!r}; {cure}")


def _refuse_summary(lines: Lines, labels: list[str]) -> None:
    """Refuse a last row that a column of text marks as the total or the average of the others."""
    if len(labels) > 1 and _SUMMARY.fullmatch(labels[-1]) and labels[-1] != labels[0]:
        raise InputError(f"line {lines[-1][0]} is a row of totals ({labels[-1]!r}); remove it")


def _is_gap(text: str, delimiter: str | None) -> bool:
    """Between spaces, an empty cell is no gap: it moves the later ones into the wrong columns."""
    return is_missing(text) if text else delimiter is not None


def _cell_by_cell(
    lines: Lines, delimiter: str | None, names: list[str], needed: Collection[str]
) -> Columns:
    """Read the columns that have numbers, checking each cell. Other columns are left out."""
    line_numbers = [number for number, _ in lines]
    numeric = {}
    for name, texts in text_columns(lines, delimiter, names).items():
        fits = list(map(is_number, texts))
        is_meant = any(fits) or any(map(_ACCOUNTING.fullmatch, texts))
        if not is_meant and not (name in needed and any(texts)):
            _refuse_summary(lines, texts)
            continue
        for number, text, fit in zip(line_numbers, texts, fits, strict=True):
            if not fit and (name in needed or not _is_gap(text, delimiter)):
                raise _not_a_number(Cell(number, name, text), lines)
        numeric[name] = [text if fit else "nan" for text, fit in zip(texts, fits, strict=True)]
    mark = decimal_mark(numeric, line_numbers, needed, delimiter)
    return {
        name: np.array([value_of(text, mark) for text in texts]) for name, texts in numeric.items()
    }


def number_columns(
    lines: Lines, delimiter: str | None, names: list[str], needed: Collection[str]
) -> Columns:
    """Return the columns that hold numbers. Those that are `needed` may have no empty cell."""
    if not lines:
        return {name: np.zeros(0) for name in names if name}
    columns = _plain_numbers(lines, delimiter, names, needed)
    return columns or _cell_by_cell(lines, delimiter, names, needed)
