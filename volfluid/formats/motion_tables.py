"""A table of poses over time, as a spreadsheet or a data logger saves it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.core.text import decode
from volfluid.formats.particles.cloud import UNIT, Malformed, plain
from volfluid.formats.particles.readers.text import columns_under

_TIME, _POSE = ("time", "t"), ("x", "y", "z", "rx", "ry", "rz")
_LENGTHS, _ANGLES = {"m": 1.0, "cm": 0.01, "mm": 0.001}, {"deg": 1.0, "rad": 180 / np.pi}
_UNITS = {name: {"s": 1.0, "ms": 0.001} for name in _TIME} | {
    name: _ANGLES if name[0] == "r" else _LENGTHS for name in _POSE
}


def _scale(name: str) -> float:
    if plain(name) not in _UNITS:
        raise Malformed(f"has a column '{name}'; remove it, or name it one of {', '.join(_POSE)}")
    units, stated = _UNITS[plain(name)], UNIT.search(name)
    if stated and stated[1].strip() not in units:
        raise Malformed(f"the column '{name}' has an unknown unit; use {' or '.join(units)}")
    return units[stated[1].strip()] if stated else 1.0


def _poses(text: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    lines, named = columns_under(text, _TIME)
    columns = {plain(name): _scale(name) * values for name, values in named.items()}
    times = next(columns.pop(name) for name in _TIME if name in columns)
    if not len(times) or not set(columns) & set(_POSE):
        raise Malformed(f"holds no poses; add rows, and any of the columns {', '.join(_POSE)}")
    poses = np.stack([columns.get(name, np.zeros_like(times)) for name in _POSE], 1)
    if len(bad := np.flatnonzero(~np.isfinite(times + poses.sum(1)))):
        raise Malformed(f"line {lines[bad[0]]} lacks a number; correct or remove that line")
    if len(back := np.flatnonzero(np.diff(times) <= 0)):
        raise Malformed(
            f"line {lines[back[0] + 1]}: expected a later time than on the line before; sort the "
            "rows, and save the times with more digits"
        )
    return times, poses


def read_motion_table(path: Path) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the (K,) times, and the (K, 6) translations in metres and rotations in degrees."""
    try:
        return _poses(decode(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except Malformed as error:
        raise InputError(f"{path}: {error}") from None
