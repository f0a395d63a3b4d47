"""A table of poses over time, as a spreadsheet or a data logger saves it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.core.text import decode
from volfluid.core.units import measure, quantity_of
from volfluid.formats.labels import first_named, plain, unit_in
from volfluid.formats.tables.columns import has_unit, text_columns
from volfluid.formats.tables.header import Fit, Kind, find_header
from volfluid.formats.tables.lines import lines_of
from volfluid.formats.tables.reader import Table, read_table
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


def _fit(names: Sequence[str]) -> Fit:
    if len(names) < 2 or first_named(names, _TIME) is None:
        return Fit.NONE
    return Fit.FULL if first_named(names, _POSE) else Fit.PARTIAL


def _needed(names: Sequence[str]) -> dict[str, str]:
    return {name: _QUANTITIES[plain(name)] for name in names if plain(name) in _QUANTITIES}


_MOTION = Kind(_fit, _needed)


def _check_columns(table: Table) -> None:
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
    quantity = _QUANTITIES[plain(name)]
    unit = unit_in(name)
    if unit and quantity_of(unit) != quantity:
        raise InputError(
            f"the column '{name}' has an unknown unit; use one such as {_EXAMPLES[quantity]}"
        )
    return own_or_stated(quantity, measure(unit or ""), getattr(units, quantity)) or 1.0


def _poses(text: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    lines = lines_of(text)
    if (header := find_header(lines, _MOTION)) is None:
        raise InputError("has no line of names above its numbers; add one, as in time,x,y,z")
    table = read_table(lines, header, _MOTION)
    if table.rows:
        _check_columns(table)
    if not table.rows or first_named(table.columns, _POSE) is None:
        raise InputError(f"holds no poses; add rows, and any of the columns {', '.join(_POSE)}")
    columns = {
        plain(name): _scale(name, table.units) * values for name, values in table.columns.items()
    }
    times = next(columns[name] for name in _TIME if name in columns)
    poses = np.stack([columns.get(name, np.zeros_like(times)) for name in _POSE], 1)
    if len(bad := np.flatnonzero(~np.isfinite(times + poses.sum(1)))):
        line, _ = table.rows[bad[0]]
        raise InputError(f"line {line} lacks a number; correct or remove that line")
    if len(back := np.flatnonzero(np.diff(times) <= 0)):
        line, _ = table.rows[back[0] + 1]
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
        raise InputError(f"{path}: {error}") from None
