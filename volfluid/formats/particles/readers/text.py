"""Columns of text, as programs and spreadsheets of any locale save them."""

import csv
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.formats.particles.cloud import (
    UNIT,
    Cloud,
    Malformed,
    plain,
    position_axes,
    vector_columns,
)
from volfluid.formats.particles.format import Format

_DELIMITERS = (";", "\t", ",", "|", None)  # None is any run of spaces
_MOST_TITLE_LINES = 100
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf(inity)?)", re.I)
_ACCOUNTING = re.compile(r"\(\s*[\d.,]*\d\s*\)|[\d.,]*\d\s*-")  # a negative number in a ledger
_CONTENT = re.compile(r'[^\s;,|"\x1a]')
_COMMENT = re.compile(
    r"\s*(%|#(?!N/A|[A-Z/0]+[!?]|#*[,;\t]\s*[-+.\d]))"
)  # not a spreadsheet's error
_QUOTED = re.compile(r'(?<![^,;\t\n])"[^"]*"(?![^,;\t\n])')
Lines = list[tuple[int, str]]  # each with its number in the file


def _cells(line: str, delimiter: str | None) -> list[str]:
    row = next(
        csv.reader(
            [line if delimiter else " ".join(line.split())],
            delimiter=delimiter or " ",
            skipinitialspace=True,
        ),
        [],
    )
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _possible_headers(lines: Lines) -> Iterator[tuple[int, str | None, list[str]]]:
    """Yield each of the first lines' index, with each delimiter and the names that it gives."""
    for index, (_, line) in enumerate(lines[:_MOST_TITLE_LINES]):
        line = re.sub(r"^\s*(#+|//|%|ITEM: ATOMS) *", "", line)
        for delimiter in _DELIMITERS:
            joined = line if delimiter else UNIT.sub(lambda unit: f"[{unit[1]}]", line)
            yield index, delimiter, _cells(joined, delimiter)


def _header(lines: Lines) -> tuple[int, str | None, list[str]] | None:
    """Find the line that names the positions. Return its index, its delimiter and its names."""
    flat = None
    for index, delimiter, names in _possible_headers(lines):
        if (axes := position_axes(names)) == "xyz":
            return index, delimiter, names
        # A title may speak of x and y too, but has no number below each of its words.
        if axes and (flat is None or index > flat[0]) and not _is_title(lines, index, names):
            flat = index, delimiter, names
    return flat


def _is_title(lines: Lines, index: int, names: list[str]) -> bool:
    widths = [len(_cells(lines[-1][1], delimiter)) for delimiter in _DELIMITERS]
    return index < len(lines) - 1 and len(names) > max(widths) + 1


def _numbers_in(line: str, delimiter: str | None) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in _cells(line, delimiter))


def _cure(cell: str, is_last: bool) -> str:
    if _ACCOUNTING.fullmatch(cell):
        return "write a negative number with a minus sign in front"
    return f"correct or remove that line{', or check whether the file is cut short' * is_last}"


def _slowly(lines: Lines, delimiter: str | None, names: list[str]) -> dict[str, NDArray[Any]]:
    """Parse cell by cell: for quotes, decimal commas and columns of text, and to name a fault."""
    rows = [_cells(line, delimiter) for _, line in lines]
    for (number, _), row in zip(lines, rows, strict=True):
        if len(row) > len(names):
            raise Malformed(
                f"line {number} has {len(row)} cells, and {len(names)} were expected; with decimal "
                "commas, separate the cells by semicolons"
            )
    columns, marks, components = {}, {}, vector_columns(names)
    for index, name in enumerate(names):
        cells = [row[index] if index < len(row) else "" for row in rows]
        fits = [_NUMBER.fullmatch(cell) for cell in cells]
        is_meant = any(fits) or any(map(_ACCOUNTING.fullmatch, cells))
        if not name or not (is_meant or (name in components and any(cells))):
            continue
        if not all(fits):
            at = fits.index(None)
            others = [other for other in names if other != name]
            if position_axes(others) == position_axes(names) is not None and not cells[at]:
                cells = [cell if fit else "nan" for cell, fit in zip(cells, fits, strict=True)]
            else:
                raise Malformed(
                    f"line {lines[at][0]}, column '{name}': expected a number, got {cells[at]!r}; "
                    + _cure(cells[at], is_last=at == len(lines) - 1)
                )
        for (number, _), cell in zip(lines, cells, strict=True):
            marks.update({mark: number for mark in ".," if mark in cell and mark not in marks})
        columns[name] = np.array([float(cell.replace(",", ".")) for cell in cells])
    if len(marks) == 2:
        raise Malformed(
            f"line {marks['.']} has a point in a number and line {marks[',']} a comma, so one may "
            "separate thousands; save the numbers with no thousands separator"
        )
    return columns


def number_columns(
    lines: Lines, delimiter: str | None, names: list[str]
) -> dict[str, NDArray[Any]]:
    if not lines:
        return {name: np.zeros(0) for name in names if name}
    rows = [line.rstrip(f"{delimiter or ''} ") for _, line in lines]
    if delimiter != "," and not any("." in row for row in rows):
        rows = [row.replace(",", ".") for row in rows]
    try:
        table = np.loadtxt(rows, delimiter=delimiter, ndmin=2, comments=None)
        return {name: column for name, column in zip(names, table.T, strict=True) if name}
    except ValueError:
        return _slowly(lines, delimiter, names)


def _is_row(line: str, delimiter: str | None) -> int:
    """Return 2 for three numbers or more, 1 for just two numbers, and else 0."""
    count = _numbers_in(line, delimiter)
    is_pair = count == len(_cells(line, delimiter)) == 2 and (delimiter != "," or "." in line)
    return 2 if count >= 3 else int(is_pair)


def _unnamed(lines: Lines) -> Cloud:
    last = lines[-1][1]
    # Spaces win over commas where both split a line into numbers, as in "0,5 1,5 2,5".
    delimiter = max(_DELIMITERS, key=lambda one: (_is_row(last, one), one != ","))
    width = _numbers_in(last, delimiter)
    if not _is_row(last, delimiter):
        raise Malformed(
            "is in no particle format that volfluid reads; a table needs columns named x, y and z, "
            "or three columns of numbers"
        )
    first = next(i for i, (_, line) in enumerate(lines) if _numbers_in(line, delimiter) >= 2)
    above = _cells(lines[first - 1][1], delimiter) if first else []
    if len(above) == width != 3:
        raise Malformed(f"has no positions among {', '.join(above)}; name them x, y and z")
    names = [str(column + 1) for column in range(len(_cells(last, delimiter)))]
    table = np.stack(list(number_columns(lines[first:], delimiter, names).values()), 1)
    if table.shape[1] not in (2, 3) and (
        table.shape[1] != 6 or (delimiter == "," and "." not in last)
    ):
        raise Malformed(
            f"has {table.shape[1]} unnamed columns, so the positions cannot be told; add a first "
            "line that names them, such as id,x,y,z"
        )
    cloud = Cloud.from_matrix(table)
    if table.shape[1] == 2:
        cloud.notice = "its two unnamed columns are taken as x and y"
    if len(above) == width:
        cloud.notice = f"its columns {', '.join(above)} are taken as x, y and z"
    return cloud


def _is_molecular(lines: Lines) -> bool:
    """Tell whether a count is followed by a comment, and then by rows of more than x, y and z."""
    if not lines or not lines[0][1].strip().isdecimal():
        return False
    atom = next((line for number, line in lines if number == lines[0][0] + 2), "").split()
    return len(atom) > 3 and all(map(_NUMBER.fullmatch, atom[1:4])) and _header(lines[:2]) is None


def _lines_of(text: str) -> Lines:
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
    text = _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), text) if '"' in text else text
    return [(n, line) for n, line in enumerate(text.split("\n"), 1) if _CONTENT.search(line)]


def _require_distinct(names: list[str]) -> None:
    spelled = [plain(name) for name in names if name]
    if twice := next((name for name in spelled if spelled.count(name) > 1), None):
        raise Malformed(f"has two columns named '{twice}'; rename or remove one")


def columns_under(text: str, keys: tuple[str, ...]) -> tuple[list[int], dict[str, NDArray[Any]]]:
    """Read the table whose header has one of `keys`. Return its rows' line numbers and columns."""
    lines = _lines_of(text)
    for index, delimiter, names in _possible_headers(lines):
        if len(names) > 1 and set(keys) & set(map(plain, names)):
            body = [(n, line) for n, line in lines[index + 1 :] if not _COMMENT.match(line)]
            if body and not _numbers_in(body[0][1], delimiter):
                continue  # it is a title
            _require_distinct(names)
            columns = number_columns(body, delimiter, names)
            if missing := [name for name in names if name and name not in columns]:
                raise Malformed(f"the column '{missing[0]}' has no numbers; fill or remove it")
            return [number for number, _ in body], columns
    raise Malformed(f"has no line of names right above its numbers; add one, as in {keys[0]},x,y,z")


def read_text(text: str) -> Cloud:
    lines = _lines_of(text)
    try:
        return _table(lines)
    except Malformed:
        if not _is_molecular(lines):
            raise
    raise Malformed(
        "is molecular XYZ, with a count and a species for each atom; export it from OVITO as a "
        "LAMMPS dump"
    )


def _table(lines: Lines) -> Cloud:
    found = _header(lines)
    body = lines[found[0] + 1 :] if found else lines
    body = [(number, line) for number, line in body if not _COMMENT.match(line)]
    if found is None:
        if not body:
            raise Malformed("holds no data; an empty frame still needs its header, such as x,y,z")
        return _unnamed(body)
    _, delimiter, names = found
    _require_distinct(names)
    if body and _numbers_in(body[0][1], delimiter) == 0:
        if not any(character.isdigit() for character in body[0][1]):  # a row of units
            body = body[1:]
        else:  # the header is a comment with delimiters of its own
            delimiter = max(_DELIMITERS, key=lambda one: _numbers_in(body[0][1], one))
    return Cloud.from_named(number_columns(body, delimiter, names))


_SUFFIXES = ".csv", ".tsv", ".txt", ".dat", ".xyz"
FORMATS = (Format(_SUFFIXES, lambda file: read_text(file.text or ""), (), lambda _: True),)
