"""A file's contents under the file's own names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError, suggest
from volfluid.core.limits import MOST_PARTICLES, require_memory
from volfluid.core.particles import Particles
from volfluid.core.units import metres, seconds, speed
from volfluid.formats.labels import first_named, plain, unit_in
from volfluid.formats.particles.statement import Statement
from volfluid.formats.particles.vectors import (
    NamedArrays,
    in_space,
    position_axes,
    rows_of,
    velocity_name,
)
from volfluid.formats.titles import Units, own_or_stated, units_in

Arrays = dict[str, NDArray[Any]]

_IDS = ("ids", "id", "idp", "originalid", "particleid", "pid", "index")
_UNIT_ENTRIES = ("lengthunit", "unit", "units")
_CLOCKS = ("time", "t", "frame", "step", "timestep")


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


def column(values: NDArray[Any]) -> NDArray[Any]:
    """Return (N, 1) values as (N,), and others as they are."""
    return values[:, 0] if values.shape[1:] == (1,) else values


def seconds_in(name: str, stated: float | None = None) -> float:
    """Return the seconds in the unit of a time that has this name, such as "time [ms]".

    The file may have `stated` a unit for all its times.
    """
    unit = unit_in(name)
    if unit and seconds(unit) is None:
        raise Malformed(f"'{name}' has an unknown unit; use one such as s or ms")
    return own_or_stated("time", seconds(unit or ""), stated) or 1.0


def _entries(named: Arrays) -> dict[str, str]:
    """Return the entries of text beside the arrays, such as `"units": "mm"`."""
    return {name: str(one) for name, one in named.items() if one.dtype.kind == "U" and not one.ndim}


def _statement(length_unit: str | None, speed_unit: str | None) -> tuple[Statement, str | None]:
    """Return what these units mean, and a notice if one of them is not known."""
    stated = Statement(
        length=metres(length_unit) if length_unit else None,
        speed=speed(speed_unit) if speed_unit else None,
    )
    if length_unit and stated.length is None:
        return stated, f"{length_unit!r} is no known unit of length, so input.unit is used"
    if speed_unit and stated.speed is None:
        return stated, f"{speed_unit!r} is no known unit of speed, so input.unit per second is used"
    return stated, None


@dataclass
class Cloud:
    """One frame as a reader finds it: arrays in the file's own axes and unit, not yet checked."""

    positions: NDArray[Any]  # (N, 3)
    attributes: Arrays = field(default_factory=dict)  # each with N rows
    time: float | None = None
    spacing: float | None = None
    notice: str | None = None  # what had to be assumed
    stated: Statement = field(default_factory=Statement)

    @classmethod
    def from_named(
        cls, named: Arrays, positions: NDArray[Any] | None = None, units: Units | None = None
    ) -> "Cloud":
        """Gather columns into vectors, and find the positions among them unless they are given.

        The whole file's `units` are by default those that entries of text among the arrays state.
        """
        numeric = {name: rows for name, rows in named.items() if rows.dtype.kind in "biuf"}
        scalars = {name: float(one) for name, one in numeric.items() if one.ndim == 0}
        axes = position_axes([name for name, rows in numeric.items() if rows.ndim == 1])
        found = NamedArrays(numeric)
        found.gather("xyz")
        notice = None
        entries = _entries(named)
        units = units or units_in(f"{name}: {text}" for name, text in entries.items())
        length_unit = None
        if positions is None:
            name = found.position_name(is_alone=len(named) == 1)
            if name is None and axes:
                found.gather(axes)
                name = found.position_name(is_alone=False)
                notice = f"it has only {' and '.join(axes)}, so it is 2D"
            if name is None:
                raise Malformed(
                    f"has no positions among {', '.join(named) or 'its contents'}; name them x, y "
                    "and z, or positions with the shape (N, 3)"
                )
            positions = cls.from_matrix(found.arrays.pop(name)).positions
            length_unit = found.units[name]
        found.keep_rows(len(positions))
        found.complete_velocities(positions)
        speed_unit = found.units.get(velocity_name(found.arrays) or "")
        stated, unknown = _statement(length_unit, speed_unit)
        cloud = cls(positions, found.arrays, notice=unknown or notice, stated=stated)
        cloud = cloud.with_units(units)
        if not any(cloud.stated) and (name := first_named(entries, _UNIT_ENTRIES)):
            cloud.notice = f"{entries[name]!r} is no known unit of length, so input.unit is used"
        if (name := first_named(scalars, ["time"])) is not None:
            cloud.time = scalars[name] * seconds_in(name, units.time)
        if (name := first_named(scalars, ["spacing"])) is not None:
            own = metres(unit_in(name) or "")
            length = cloud.stated.length
            cloud.spacing = scalars[name] * (own / length if own and length else 1)
        return cloud

    def with_units(self, units: Units) -> "Cloud":
        """Add what the whole file states of its positions, its velocities and its upward axis."""
        stated = self.stated._replace(
            length=own_or_stated("length", self.stated.length, units.length),
            speed=own_or_stated("speed", self.stated.speed, units.speed),
            up=own_or_stated("up", self.stated.up, units.up),
        )
        return replace(self, stated=stated)

    def in_one_unit(self, length: float) -> "Cloud":
        """Return it with times in seconds, and velocities in the positions' unit per second.

        The positions are taken to be in units of `length` metres.
        """
        attributes = self.attributes
        scale = self.stated.velocity_scale(length)
        if scale != 1 and (name := velocity_name(attributes)) is not None:
            attributes = attributes | {name: attributes[name].astype(np.float64) * scale}
        time = self.time and self.time * (self.stated.time or 1)
        stated = self.stated._replace(speed=None, time=None)
        return replace(self, attributes=attributes, time=time, stated=stated)

    def transformed(self, matrix: NDArray[np.float64]) -> "Cloud":
        """Return it with its positions and velocities turned and scaled by a (3, 3) matrix."""
        attributes = self.attributes
        if (name := velocity_name(attributes)) is not None:
            attributes = attributes | {name: attributes[name] @ matrix.T}
        spacing = self.spacing and self.spacing * float(np.linalg.norm(matrix[0]))
        positions = self.positions @ matrix.T
        return replace(self, positions=positions, attributes=attributes, spacing=spacing)

    @classmethod
    def merged(cls, parts: Sequence["Cloud"], notice: str | None = None) -> "Cloud":
        """Return the particles of all `parts`, with the attributes that they all have."""
        first, *rest = filled = [p for p in parts if len(p.positions)] or [*parts, NO_PARTICLES][:1]
        lengths = {part.stated.length for part in filled} - {None}
        speeds = {part.stated.speed for part in filled} - {None}
        if len(lengths) > 1 or len(speeds) > 1:
            raise Malformed("its groups state different units; choose one with input.group")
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
            return cls(in_space(values))
        if (positions := rows_of(values)) is not None:
            return cls(positions)
        if values.ndim == 2 and values.shape[1] == 6:
            notice = "its six unnamed columns are taken as x, y, z and the velocity"
            return cls(values[:, :3], {"velocity": values[:, 3:]}, notice=notice)
        if (pairs := rows_of(values, 2)) is not None:
            return cls(in_space(pairs))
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
        whole = [n for n, rows in others.items() if rows.ndim == 1 and _can_be_ids(n, rows)]
        keys = velocity_name(others), first_named(whole, _IDS)
        velocities, ids = (None if key is None else others.pop(key) for key in keys)
        if ids is not None:
            _require_one_instant(ids, others)
        try:
            return Particles(
                self.positions, velocities, spacing=self.spacing, ids=ids, attributes=others
            )
        except InputError as error:
            raise Malformed(str(error)) from None


NO_PARTICLES = Cloud(np.zeros((0, 3)))


def _require_one_instant(ids: NDArray[Any], attributes: Arrays) -> None:
    """Refuse a table that lists the same particles again for each of several times."""
    clock = first_named((name for name, rows in attributes.items() if rows.ndim == 1), _CLOCKS)
    if clock is None or len(times := np.unique(attributes[clock])) < 2:
        return
    instances = len(np.unique(np.stack([ids, attributes[clock]], 1), axis=0))
    if len(np.unique(ids)) < instances == len(ids):
        raise Malformed(
            f"lists its particles for {len(times):,} values of '{clock}'; save a file for each, or "
            f"choose one with --set input.keep.{plain(clock)}={times[0]:g}"
        )


def _can_be_ids(name: str, values: NDArray[Any]) -> bool:
    if plain(name) == "pid" and len(np.unique(values)) < len(values):  # the number of a process
        return False
    return values.dtype.kind != "f" or bool(
        (np.isfinite(values) & (values == values.round())).all()
    )
