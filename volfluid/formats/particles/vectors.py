"""Recognise positions and velocities among named arrays, whole or as a column for each axis."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError
from volfluid.core.units import measure, quantity_of
from volfluid.formats.labels import first_named, plain_name, unit_in

POSITIONS = (
    "positions", "position", "pos", "points", "point", "coordinates", "coordinate", "coords",
    "coord", "xyz", "p", "x", "particles", "", "r",
)  # fmt: skip
VELOCITIES = ("velocities", "velocity", "vel", "v", "u")


def _spellings(plain_names: Collection[str], axes: str) -> Iterator[tuple[str, list[str]]]:
    """Yield vectors that some columns may spell: a name, and its components on these `axes`."""
    indices = ["xyz".index(axis) for axis in axes]

    # "vx", "vy", "vz"; or numbered from 0 or from 1, unless a fourth shows that it is no vector.
    for name in plain_names:
        stem = name[:-1]
        for marks in ("xyz", "0123", "1234"):
            if not name.endswith(marks[0]):
                continue
            if marks == "xyz" or (stem and stem + marks[3] not in plain_names):
                yield stem, [stem + marks[index] for index in indices]

    # "xvel", "yvel", "zvel"
    for name in plain_names:
        if name.startswith("x"):
            yield name[1:], [axis + name[1:] for axis in axes]

    # "velocity[i]" or "velocity u"
    for stem in ("position", "velocity", "vel"):
        for marks in ("ijk", "uvw"):
            yield stem, [stem + marks[index] for index in indices]

    yield "velocity", ["uvw"[index] for index in indices]


def _components(names: Iterable[str], axes: str = "xyz") -> dict[str, list[str]]:
    """Find the columns that are a vector's components on these `axes`, by its plain name."""
    spelled = {plain_name(name): name for name in names}
    found: dict[str, list[str]] = {}
    for stem, parts in _spellings(spelled, axes):
        if all(part in spelled for part in parts):
            found.setdefault(stem, [spelled[part] for part in parts])
    return found


def position_axes(names: Sequence[str]) -> str | None:
    """Return the axes on which columns of these names give positions: "xyz", "xy" or "xz"."""
    for axes in ("xyz", "xy", "xz"):
        if any(stem in POSITIONS for stem in _components(names, axes)):
            return axes
    return None


def vector_quantity(name: str) -> str | None:
    """Return "length" for a name of the positions, and "speed" for one of the velocities."""
    if plain_name(name) in POSITIONS:
        return "length"
    return "speed" if plain_name(name) in VELOCITIES else None


def vector_columns(names: Sequence[str]) -> dict[str, str]:
    """Return the columns that are components of a position or a velocity, with their quantities."""
    columns: dict[str, str] = {}
    for stem, parts in _components(names, position_axes(names) or "xyz").items():
        if quantity := vector_quantity(stem):
            columns |= dict.fromkeys(parts, quantity)
    return columns


def squeeze_column(values: NDArray[Any]) -> NDArray[Any]:
    """Return (N, 1) values as (N,), and others as they are."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def rows_of(values: NDArray[Any], width: int = 3) -> NDArray[Any] | None:
    """Return an (N, width) or a (width, N) array as rows, or None if it is neither."""
    if values.size == 0:
        return values.reshape(0, width)
    if values.ndim != 2 or width not in values.shape:
        return None
    return values if values.shape[1] == width else values.T


def in_space(rows: NDArray[Any], axes: str = "xy") -> NDArray[Any]:
    """Return (N, 3) vectors from their components on these `axes`. Any other component is zero."""
    if axes == "xyz":
        return rows
    return np.insert(rows, 2 if axes == "xy" else 1, 0, axis=1)


def velocity_name(arrays: dict[str, NDArray[Any]]) -> str | None:
    vectors = (name for name, rows in arrays.items() if rows.shape[1:] == (3,))
    return first_named(vectors, VELOCITIES)


def _ratio(name: str, unit: str | None) -> float:
    """Return the factor that takes a column from its own unit to that of its vector."""
    own = unit_in(name)
    if own is None or unit is None:
        return 1.0
    if quantity_of(own) != quantity_of(unit):
        raise InputError(
            f"the unit of '{name}' cannot be converted to {unit!r}; give all axes the same unit"
        )
    return (measure(own) or 1.0) / (measure(unit) or 1.0)  # "x (east)" and "y (north)" have none


class NamedArrays:
    """A file's arrays, while their columns are gathered into vectors.

    Attributes:
        arrays: by name.
        units: the unit of each array, as the file spells it, or None.
        position_axes: those on which the file's columns give positions, if they do.
    """

    def __init__(self, arrays: dict[str, NDArray[Any]]) -> None:
        self.arrays = arrays
        self.units = {name: unit_in(name) for name in arrays}
        self.position_axes = position_axes(self._columns())

    def _columns(self) -> list[str]:
        return [name for name, rows in self.arrays.items() if rows.ndim == 1]

    def _stack(self, name: str, parts: list[str], axes: str) -> None:
        """Replace the `parts` by a vector, in the unit of the first of them that states one."""
        unit = next(filter(None, map(unit_in, parts)), None)
        columns = []
        for part in parts:
            values = self.arrays.pop(part)
            ratio = _ratio(part, unit) if vector_quantity(name) else 1.0
            columns.append(values if ratio == 1 else values * ratio)
        self.arrays[name] = in_space(np.stack(columns, 1), axes)
        self.units[name] = unit

    def gather(self, axes: str) -> None:
        """Replace components on these `axes` by their vectors."""
        for stem, parts in _components(self._columns(), axes).items():
            is_meant = axes == "xyz" or stem in POSITIONS + VELOCITIES
            are_there = all(part in self.arrays for part in parts)
            if is_meant and are_there and len({len(self.arrays[part]) for part in parts}) == 1:
                spelled = re.search(re.escape(stem), parts[0], re.IGNORECASE)
                self._stack((spelled[0] if spelled else stem) or "position", parts, axes)

    def position_name(self, *, is_alone: bool) -> str | None:
        """Return the name of the positions. An array that is alone needs no usual name."""
        for width in (3, 2):
            vectors = [n for n, rows in self.arrays.items() if rows_of(rows, width) is not None]
            if (name := first_named(vectors, POSITIONS)) is not None:
                return name
            if is_alone and vectors:
                return vectors[0]
        return None

    def keep_rows(self, count: int) -> None:
        """Keep the arrays that have a row for each of `count` particles, or can be turned so."""
        turned = {
            name: rows.T if count != 3 and rows.shape == (3, count) else rows
            for name, rows in self.arrays.items()
        }
        self.arrays = {name: rows for name, rows in turned.items() if rows.shape[:1] == (count,)}

    def complete_velocities(self, positions: NDArray[Any]) -> None:
        """Give a third component to velocities that have two, if the particles lie in a plane."""
        is_flat = (positions == positions[:1]).all(0)
        if velocity_name(self.arrays) is not None or not (is_flat[2] or is_flat[1]):
            return
        axes = "xy" if is_flat[2] else "xz"
        pairs = (name for name, rows in self.arrays.items() if rows.shape[1:] == (2,))
        components = _components(self._columns(), axes)
        if (name := first_named(pairs, VELOCITIES)) is not None:
            self.arrays[name] = in_space(self.arrays[name], axes)
        elif (stem := first_named(components, VELOCITIES)) is not None:
            self._stack(stem, components[stem], axes)
