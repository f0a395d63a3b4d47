"""A file's contents under the file's own names, and how the usual names are recognised."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError, suggest
from volfluid.core.limits import MOST_PARTICLES, require_memory
from volfluid.core.particles import Particles

Arrays = dict[str, NDArray[Any]]

POSITIONS = (
    "positions", "position", "pos", "points", "point", "coordinates", "coordinate", "coords",
    "coord", "xyz", "p", "x", "particles", "", "r",
)  # fmt: skip
_VELOCITIES = ("velocities", "velocity", "vel", "v", "u")
_IDS = ("ids", "id", "idp", "originalid", "particleid", "pid", "index")
UNIT = re.compile(r"\s*[\[(]\s*([A-Za-zµ][^\])]*)[\])]")


class Malformed(Exception):
    """What is wrong with a file's contents, and the cure. The reader adds the file's name."""


def require_count(count: int, room: int, bytes_each: float) -> None:
    """Check a header's particle count against the `room` in bytes that the file has for them."""
    if count < 0 or count * bytes_each > room:
        raise Malformed(
            f"its header claims {count:,} particles, more than the file holds; it was probably "
            "cut short, so export or copy it again"
        )
    if count > MOST_PARTICLES:
        raise Malformed(f"holds {count:,} particles, and the limit is {MOST_PARTICLES:,}; split it")
    require_memory(100 * count, f"reading {count:,} particles", "split the file")


def plain(name: str) -> str:
    """Return a name without its unit, case and punctuation: "Pos.x [m]" gives "posx"."""
    return re.sub(r"[\W_]", "", UNIT.sub("", name)).lower()


def _components(names: Iterable[str], axes: str = "xyz") -> dict[str, list[str]]:
    """Find the columns that are a vector's components on these `axes`, by its plain name."""
    known = {plain(name): name for name in names}
    on = ["xyz".index(axis) for axis in axes]
    spellings = [
        (first[:-1], [first[:-1] + marks[axis] for axis in on])
        for first in known
        for marks in ("xyz", "0123", "1234")
        if first.endswith(marks[0])
        and (marks == "xyz" or (len(first) > 1 and first[:-1] + marks[3] not in known))
    ]
    spellings += [(first[1:], [a + first[1:] for a in axes]) for first in known if first[:1] == "x"]
    found: dict[str, list[str]] = {}
    for stem, parts in [*spellings, ("velocity", ["uvw"[axis] for axis in on])]:
        if all(part in known for part in parts):
            found.setdefault(stem, [known[part] for part in parts])
    return found


def position_axes(names: Sequence[str]) -> str | None:
    """Return the axes on which columns of these names give positions: "xyz", "xy" or "xz"."""
    spanned = (a for a in ("xyz", "xy", "xz") if _components(names, a).keys() & set(POSITIONS))
    return next(spanned, None)


def vector_columns(names: Sequence[str]) -> set[str]:
    """Return the names of the columns that are components of a position or a velocity."""
    vectors = _components(names, position_axes(names) or "xyz").items()
    return {name for stem, parts in vectors if stem in POSITIONS + _VELOCITIES for name in parts}


def _rows_of(values: NDArray[Any], width: int = 3) -> NDArray[Any] | None:
    if values.size == 0:
        return values.reshape(0, width)
    if values.ndim != 2 or width not in values.shape:
        return None
    return values if values.shape[1] == width else values.T


def column(values: NDArray[Any]) -> NDArray[Any]:
    """Return (N, 1) values as (N,), and others as they are."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def _in_space(pairs: NDArray[Any], lacking: int = 2) -> NDArray[Any]:
    return np.insert(pairs, lacking, 0, axis=1)


def _gather(arrays: Arrays, axes: str) -> str | None:
    """Replace components by their vectors. Return the unit that the positions' names state."""
    unit = None
    for stem, parts in _components((n for n in arrays if arrays[n].ndim == 1), axes).items():
        is_meant = len(axes) == 3 or stem in POSITIONS + _VELOCITIES
        if is_meant and all(p in arrays and len(arrays[p]) == len(arrays[parts[0]]) for p in parts):
            if stem in POSITIONS and (stated := UNIT.search(parts[0])):
                unit = stated[1].strip()
            spelled = re.search(re.escape(stem), parts[0], re.IGNORECASE)
            name = (spelled[0] if spelled else stem) or "position"
            rows = np.stack([arrays.pop(part) for part in parts], 1)
            arrays[name] = rows if len(axes) == 3 else _in_space(rows, 1 + (axes == "xy"))
    return unit


def _take_positions(arrays: Arrays, is_alone: bool) -> NDArray[Any] | None:
    """Remove the positions from `arrays`, and return them in 3D. One alone needs no usual name."""
    for width in (3, 2):
        vectors = [name for name, rows in arrays.items() if _rows_of(rows, width) is not None]
        if (key := first_named(vectors, POSITIONS)) is not None or (is_alone and vectors):
            return Cloud.from_matrix(arrays.pop(vectors[0] if key is None else key)).positions
    return None


@dataclass
class Cloud:
    """One frame as a reader finds it: arrays in the file's own axes and unit, not yet checked."""

    positions: NDArray[Any]  # (N, 3)
    attributes: Arrays = field(default_factory=dict)  # each with N rows
    time: float | None = None
    spacing: float | None = None
    unit: str | None = None  # of the positions, where a header names one
    notice: str | None = None  # what had to be assumed
    up: str | None = None  # the upward axis, where a header names one

    @classmethod
    def from_named(cls, named: Arrays, positions: NDArray[Any] | None = None) -> "Cloud":
        """Gather columns into vectors, and find the positions among them unless they are given."""
        arrays = {name: rows for name, rows in named.items() if rows.dtype.kind in "biuf"}
        scalars = {plain(name): float(one) for name, one in arrays.items() if one.ndim == 0}
        axes = position_axes([name for name, rows in arrays.items() if rows.ndim == 1])
        unit, notice = _gather(arrays, "xyz"), None
        if positions is None:
            positions = _take_positions(arrays, len(named) == 1)
        if positions is None and axes:
            unit, notice = _gather(arrays, axes), f"it has only {' and '.join(axes)}, so it is 2D"
            positions = _take_positions(arrays, False)
        if positions is None:
            raise Malformed(
                f"has no positions among {', '.join(named) or 'its contents'}; name them x, y "
                "and z, or positions with the shape (N, 3)"
            )
        count = len(positions)
        turned = {
            n: rows.T if rows.shape == (3, count) != (3, 3) else rows for n, rows in arrays.items()
        }
        kept = {name: rows for name, rows in turned.items() if rows.shape[:1] == (count,)}
        _complete_velocities(positions, kept)
        return cls(positions, kept, scalars.get("time"), scalars.get("spacing"), unit, notice)

    @classmethod
    def merged(cls, parts: Sequence["Cloud"], notice: str | None = None) -> "Cloud":
        """Return the particles of all `parts`, with the attributes that they all have."""
        first, *rest = filled = [p for p in parts if len(p.positions)] or [*parts, NO_PARTICLES][:1]
        shared = {
            name: np.concatenate([part.attributes[name] for part in filled])
            for name, rows in first.attributes.items()
            if all(
                name in p.attributes and p.attributes[name].shape[1:] == rows.shape[1:]
                for p in rest
            )
        }
        positions = np.concatenate([part.positions for part in filled])
        return replace(first, positions=positions, attributes=shared, notice=notice or first.notice)

    @staticmethod
    def numbered_apart(parts: Sequence["Cloud"]) -> list["Cloud"]:
        """Return files that each count their own ids, with id x their number + their index."""
        apart = []
        for index, part in enumerate(parts):
            key = first_named((n for n, rows in part.attributes.items() if rows.ndim == 1), _IDS)
            ids = {key: part.attributes[key].astype(np.int64) * len(parts) + index} if key else {}
            apart.append(replace(part, attributes=part.attributes | ids))
        return apart

    @classmethod
    def from_matrix(cls, values: NDArray[Any]) -> "Cloud":
        """Take numbers that have no names: three or two columns or rows, or six with velocities."""
        if values.dtype.kind not in "iuf":
            raise Malformed(f"holds values of the type {values.dtype}; save plain numbers")
        if values.shape[1:] == (2,):
            return cls(_in_space(values))
        if (positions := _rows_of(values)) is not None:
            return cls(positions)
        if values.ndim == 2 and values.shape[1] == 6:
            notice = "its six unnamed columns are taken as x, y, z and the velocity"
            return cls(values[:, :3], {"velocity": values[:, 3:]}, notice=notice)
        if (pairs := _rows_of(values, 2)) is not None:
            return cls(_in_space(pairs))
        raise Malformed(
            f"holds unnamed numbers of the shape {values.shape}, so the positions cannot be told; "
            "save the shape (N, 3), or name the columns x, y and z"
        )

    def keep(self, wanted: Mapping[str, Any]) -> "Cloud":
        """Return the particles whose attributes have the `wanted` value, or one of a list."""
        return self.only(self.matching(wanted, "input.keep"))

    def matching(self, wanted: Mapping[str, Any], asked_by: str) -> NDArray[np.bool_]:
        chosen = np.ones(len(self.positions), dtype=bool)
        for name, values in wanted.items() if len(chosen) else ():
            scalars = [key for key, rows in self.attributes.items() if column(rows).ndim == 1]
            key = first_named(scalars, [plain(name)])
            if key is None:
                cure = suggest(name, scalars) if scalars else "the file has none, so remove the key"
                raise Malformed(f"{asked_by} names the unknown attribute '{name}'; {cure}")
            rows = column(self.attributes[key])
            chosen &= np.isin(
                rows, np.array(values, rows.dtype if rows.dtype.kind == "f" else None)
            )
        return chosen

    def only(self, chosen: NDArray[np.bool_]) -> "Cloud":
        kept = {name: rows[chosen] for name, rows in self.attributes.items()}
        return replace(self, positions=self.positions[chosen], attributes=kept)

    def particles(self) -> Particles:
        others = dict(self.attributes)
        vectors = [name for name, rows in others.items() if rows.shape[1:] == (3,)]
        whole = [n for n, rows in others.items() if rows.ndim == 1 and _can_be_ids(n, rows)]
        keys = first_named(vectors, _VELOCITIES), first_named(whole, _IDS)
        velocities, ids = (None if key is None else others.pop(key) for key in keys)
        try:
            return Particles(
                self.positions, velocities, spacing=self.spacing, ids=ids, attributes=others
            )
        except InputError as error:
            raise Malformed(str(error)) from None


NO_PARTICLES = Cloud(np.zeros((0, 3)))


def _complete_velocities(positions: NDArray[Any], named: Arrays) -> None:
    """Give a third component to velocities that have two, where the particles lie in a plane."""
    if first_named((n for n in named if named[n].shape[1:] == (3,)), _VELOCITIES) is not None:
        return
    for lacking, axes in ((2, "xy"), (1, "xz")):
        if (positions[:, lacking] == positions[:1, lacking]).all():
            pairs = (name for name, rows in named.items() if rows.shape[1:] == (2,))
            if (key := first_named(pairs, _VELOCITIES)) is not None:
                named[key] = _in_space(named[key], lacking)
            columns = _components((n for n in named if named[n].ndim == 1), axes)
            if key is None and (stem := first_named(columns, _VELOCITIES)) is not None:
                named[stem] = _in_space(np.stack([named.pop(n) for n in columns[stem]], 1), lacking)
            return


def _can_be_ids(name: str, values: NDArray[Any]) -> bool:
    if plain(name) == "pid" and len(np.unique(values)) < len(values):  # the number of a process
        return False
    return values.dtype.kind != "f" or bool(
        (np.isfinite(values) & (values == values.round())).all()
    )


def first_named(names: Iterable[str], usual: Iterable[str]) -> str | None:
    known = {plain(name): name for name in names}
    return next((known[name] for name in usual if name in known), None)
