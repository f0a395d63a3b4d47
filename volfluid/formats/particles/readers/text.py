"""Tables of particles, with or without a header."""

from collections.abc import Sequence

import numpy as np

from volfluid.core.errors import InputError
from volfluid.core.units import metres
from volfluid.formats.checks import MalformedFile
from volfluid.formats.labels import unit_in
from volfluid.formats.particles.format import Format
from volfluid.formats.particles.point_cloud import PointCloud
from volfluid.formats.particles.vectors import position_axes, vector_columns
from volfluid.formats.tables.columns import number_columns
from volfluid.formats.tables.header import HeaderFit, TableKind, find_header
from volfluid.formats.tables.lines import (
    DELIMITERS,
    Lines,
    cells_of,
    count_numbers,
    lines_of,
    without_comments,
)
from volfluid.formats.tables.numbers import is_number
from volfluid.formats.tables.reader import read_table
from volfluid.formats.titles import units_in


def _fit(names: Sequence[str]) -> HeaderFit:
    if (axes := position_axes(names)) is None:
        return HeaderFit.NONE
    return HeaderFit.FULL if axes == "xyz" else HeaderFit.PARTIAL


_PARTICLES = TableKind(_fit, vector_columns)


def _row_fit(line: str, delimiter: str | None) -> HeaderFit:
    """A row of positions has three numbers or more, or else just two."""
    count = count_numbers(line, delimiter)
    if count >= 3:
        return HeaderFit.FULL
    is_pair = count == len(cells_of(line, delimiter)) == 2
    may_be_one_number = delimiter == "," and "." not in line
    return HeaderFit.PARTIAL if is_pair and not may_be_one_number else HeaderFit.NONE


def _unnamed(lines: Lines) -> PointCloud:
    """Read a table in which no line names the positions."""
    body = without_comments(lines)
    if not body:
        raise MalformedFile("holds no data; an empty frame still needs its header, such as x,y,z")
    last = body[-1][1]
    # Spaces win over commas where both split a line into numbers, as in "0,5 1,5 2,5".
    delimiter = max(DELIMITERS, key=lambda one: (_row_fit(last, one), one != ","))
    width = count_numbers(last, delimiter)
    if not _row_fit(last, delimiter):
        raise MalformedFile(
            "is in no particle format that volfluid reads; a table needs columns named x, y and z, "
            "or three columns of numbers"
        )

    first = next(i for i, (_, line) in enumerate(body) if count_numbers(line, delimiter) >= 2)
    # The line above the first row may be a header with unusual names.
    above = cells_of(body[first - 1][1], delimiter) if first else []
    if len(above) == width != 3:
        raise MalformedFile(f"has no positions among {', '.join(above)}; name them x, y and z")

    cells = cells_of(last, delimiter)
    names = [str(column + 1) for column in range(len(cells))]
    needed = [n for n, cell in zip(names, cells, strict=True) if is_number(cell)]
    table = np.stack(list(number_columns(body[first:], delimiter, names, needed).values()), 1)
    may_be_three = delimiter == "," and "." not in last  # with decimal commas
    if table.shape[1] not in (2, 3, 6) or (table.shape[1] == 6 and may_be_three):
        raise MalformedFile(
            f"has {table.shape[1]} unnamed columns, so the positions cannot be told; add a first "
            "line that names them, such as id,x,y,z"
        )

    cloud = PointCloud.from_matrix(table)
    if table.shape[1] == 2:
        cloud.notice = "its two unnamed columns are taken as x and y"
    if len(above) == width == table.shape[1]:
        units = [unit_in(name) or name for name in above]
        labels = [f"{a} [{u}]" if metres(u) else a for a, u in zip("xyz", units, strict=True)]
        cloud = PointCloud.from_named(dict(zip(labels, table.T, strict=True)))
        cloud.notice = f"its columns {', '.join(above)} are taken as x, y and z"
    titles = [line for number, line in lines if number < body[first][0]]
    return cloud.with_units(units_in(titles))


def _is_molecular(lines: Lines) -> bool:
    """Tell whether a count is followed by a comment, and then by rows of more than x, y and z."""
    if not lines or not lines[0][1].strip().isdecimal():
        return False
    atom = next((line for number, line in lines if number == lines[0][0] + 2), "").split()
    has_species = len(atom) > 3 and all(map(is_number, atom[1:4]))
    return has_species and find_header(lines[:2], _PARTICLES) is None


def _table(lines: Lines) -> PointCloud:
    if (header := find_header(lines, _PARTICLES)) is None:
        return _unnamed(lines)
    table = read_table(lines, header, _PARTICLES)
    return PointCloud.from_named(table.columns, units=table.units)


def read_text(text: str) -> PointCloud:
    """Read a table. Where that fails on a molecular XYZ file, the error says what it is."""
    lines = lines_of(text)
    try:
        return _table(lines)
    except InputError:
        if not _is_molecular(lines):
            raise
    raise MalformedFile(
        "is molecular XYZ, with a count and a species for each atom; export it from OVITO as a "
        "LAMMPS dump"
    )


_SUFFIXES = ".csv", ".tsv", ".txt", ".dat", ".xyz"
FORMATS = (
    Format(_SUFFIXES, lambda file: read_text(file.text or ""), (), lambda _: True, version=2),
)
