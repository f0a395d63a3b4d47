"""A table of poses over time, as a spreadsheet or a data logger saves it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.core.text import decode
from volfluid.core.units import measure, quantity_of
from volfluid.formats.labels import first_named, plain_name, unit_in
from volfluid.formats.tables.columns import has_unit, text_columns
from volfluid.formats.tables.header import HeaderFit, TableKind, find_header
from volfluid.formats.tables.lines import lines_of
from volfluid.formats.tables.reader import NumberTable, read_table
from volfluid.formats.titles import Units, own_or_stated

_TIME = ("time", "t")
_ROTATION = ("rx", "ry", "rz")
_POSE = ("x", "y", "z", *_ROTATION)
_QUANTITIES = (
    dict.fromkeys(_TIME, "time")
    | dict.fromkeys("xyz", "length")
    | dict.fromkeys(_ROTATION, "angle")
)
_EXAMPLES = {"time": "s or ms", "length": "m, mm or in", "angle": "deg or rad"}


def _fit(names: Sequence[str]) -> HeaderFit:
    if len(names) < 2 or first_named(names, _TIME) is None:
        return HeaderFit.NONE
    return HeaderFit.FULL if first_named(names, _POSE) else HeaderFit.PARTIAL


def _needed(names: Sequence[str]) -> dict[str, str]:
    return {
        name: _QUANTITIES[plain_name(name)] for name in names if plain_name(name) in _QUANTITIES
    }


_MOTION = TableKind(_fit, _needed)


def _check_columns(table: NumberTable) -> None:
    """Refuse a column that may be a part of the motion, and would not be read."""
    needed = _needed(table.names)
    measured = list(table.columns)
    if len(measured) < len(table.names):
        texts = text_columns(table.rows, table.delimiter, table.names)
        measured += [name for name, cells in texts.items() if all(map(has_unit, cells))]
    for name in table.names:
        if name in needed and name not in table.columns:
            raise InputError(f"the column '{name}' has no numbers; fill or remove it")
        if name in measured and name not in needed:
            raise InputError(
                f"has a column '{name}'; remove it, or name it one of {', '.join(_POSE)}"
            )


def _scale(name: str, units: Units) -> float:
    """Return the seconds, the metres or the degrees that a column's unit stands for."""
    quantity = _QUANTITIES[plain_name(name)]
    unit = unit_in(name)
    if unit and quantity_of(unit) != quantity:
        raise InputError(
            f"the column '{name}' has an unknown unit; use one such as {_EXAMPLES[quantity]}"
        )
    return own_or_stated(quantity, measure(unit or ""), getattr(units, quantity)) or 1.0


def _poses(text: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Parse and check a table. An error names the line, but not the file."""
    lines = lines_of(text)
    header = find_header(lines, _MOTION)
    if header is None:
        raise InputError("has no line of names above its numbers; add one, as in time,x,y,z")
    table = read_table(lines, header, _MOTION)
    if table.rows:
        _check_columns(table)
    if not table.rows or first_named(table.columns, _POSE) is None:
        raise InputError(f"holds no poses; add rows, and any of the columns {', '.join(_POSE)}")

    columns = {
        plain_name(name): _scale(name, table.units) * values
        for name, values in table.columns.items()
    }
    times = next(columns[name] for name in _TIME if name in columns)
    poses = np.stack([columns.get(name, np.zeros_like(times)) for name in _POSE], 1)

    incomplete = np.flatnonzero(~np.isfinite(times + poses.sum(1)))
    if len(incomplete):
        line, _ = table.rows[incomplete[0]]
        raise InputError(f"line {line} lacks a number; correct or remove that line")
    out_of_order = np.flatnonzero(np.diff(times) <= 0)
    if len(out_of_order):
        line, _ = table.rows[out_of_order[0] + 1]
        raise InputError(
            f"line {line}: expected a later time than on the line before; sort the rows, and save "
            "the times with more digits"
        )
    return times, poses


def read_motion_table(path: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the (K,) times, and the (K, 6) translations in metres and rotations in degrees."""
    try:
        return _poses(decode(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: " + error.message) from None
