"""A table's lines, and the cells of a line."""

import csv
import re

from volfluid.formats.tables.numbers import is_number

DELIMITERS = (";", "\t", ",", "|", None)  # None is any run of spaces
_CONTENT = re.compile(r'[^\s;,|"\x1a]')
# A spreadsheet's errors, such as "#N/A" and "###", start as a comment does.
_COMMENT = re.compile(r"\s*(%|```|#(?!N/A|[A-Z/0]+[!?]|#*[,;\t]\s*[-+.\d]))")
_COMMENT_SIGN = re.compile(r"^\s*(#+|//|%|ITEM: ATOMS) *")
_QUOTED = re.compile(r'(?<![^,;\t\n])"[^"]*"(?![^,;\t\n])')

Lines = list[tuple[int, str]]  # each with its number in the file


def lines_of(text: str) -> Lines:
    """Return the lines that are not empty. A quoted cell may span several."""
    text = text.replace("\N{MINUS SIGN}", "-")
    for space in "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}":
        text = text.replace(space, " ")
    if '"' in text:
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", " "), text)
    return [(n, line) for n, line in enumerate(text.split("\n"), 1) if _CONTENT.search(line)]


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def without_comments(lines: Lines) -> Lines:
    return [(number, line) for number, line in lines if not _COMMENT.match(line)]


def uncommented(line: str) -> str:
    """Return a line without the sign that makes it a comment, as headers often have."""
    return _COMMENT_SIGN.sub("", line)


def cells_of(line: str, delimiter: str | None) -> list[str]:
    """Return a line's cells, without any empty ones at its end."""
    if delimiter is None:
        line = " ".join(line.split())
    row = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True), [])
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def count_numbers(line: str, delimiter: str | None) -> int:
    return sum(map(is_number, cells_of(line, delimiter)))


def best_delimiter(line: str) -> str | None:
    """Return the delimiter that splits a line into the most numbers."""
    return max(DELIMITERS, key=lambda delimiter: count_numbers(line, delimiter))
