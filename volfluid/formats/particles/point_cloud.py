"""The particles of one frame as a file has them, with the file's own names, axes and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from volfluid.core.errors import InputError, suggest
from volfluid.core.options import setting
from volfluid.core.particles import Particles
from volfluid.core.units import metres, seconds, speed
from volfluid.formats.checks import MalformedFile
from volfluid.formats.labels import first_named, plain_name, unit_in
from volfluid.formats.particles.stated_units import StatedUnits
from volfluid.formats.particles.vectors import (
    NamedArrays,
    in_space,
    rows_of,
    squeeze_column,
    velocity_name,
)
from volfluid.formats.titles import Units, own_or_stated, units_in

Arrays = dict[str, NDArray[Any]]

_IDS = ("ids", "id", "idp", "originalid", "particleid", "pid", "index")
_UNIT_ENTRIES = ("lengthunit", "unit", "units")
_CLOCKS = ("time", "t", "frame", "step", "timestep")


def seconds_in(name: str, stated: float | None = None) -> float:
    """Return the seconds in the unit of a time that has this name, such as "time [ms]".

    The file may have `stated` a unit for all its times.
    """
    unit = unit_in(name)
    if unit and seconds(unit) is None:
        raise MalformedFile(f"'{name}' has an unknown unit; use one such as s or ms")
    return own_or_stated("time", seconds(unit or ""), stated) or 1.0


def _text_entries(named: Arrays) -> dict[str, str]:
    """Return the entries of text beside the arrays, such as `"units": "mm"`."""
    return {name: str(one) for name, one in named.items() if one.dtype.kind == "U" and not one.ndim}


def _unknown_length(unit: str) -> str:
    return f"{unit!r} is no known unit of length, so input.unit is used"


def _stated_units(
    length_unit: str | None, speed_unit: str | None
) -> tuple[StatedUnits, str | None]:
    """Return what these units mean, and a notice if one of them is not known."""
    stated = StatedUnits(
        length=metres(length_unit) if length_unit else None,
        speed=speed(speed_unit) if speed_unit else None,
    )
    if length_unit and stated.length is None:
        return stated, _unknown_length(length_unit)
    if speed_unit and stated.speed is None:
        return stated, f"{speed_unit!r} is no known unit of speed, so input.unit per second is used"
    return stated, None


def _find_positions(found: NamedArrays, all_names: list[str]) -> tuple[str, str | None]:
    """Return the name of the positions among some arrays, and a notice if they are 2D."""
    name = found.position_name(is_alone=len(all_names) == 1)
    if name is not None:
        return name, None
    if found.position_axes:
        found.gather(found.position_axes)
        name = found.position_name(is_alone=False)
        if name is not None:
            return name, f"it has only {' and '.join(found.position_axes)}, so it is 2D"
    raise MalformedFile(
        f"has no positions among {', '.join(all_names) or 'its contents'}; name them x, y "
        "and z, or positions with the shape (N, 3)"
    )


@dataclass
class PointCloud:
    """One frame as a reader finds it: arrays in the file's own axes and unit, not yet checked."""

    positions: NDArray[Any]  # (N, 3)
    attributes: Arrays = field(default_factory=dict)  # each with N rows
    time: float | None = None
    spacing: float | None = None
    notice: str | None = None  # what had to be assumed
    stated: StatedUnits = field(default_factory=StatedUnits)

    @classmethod
    def from_named(
        cls, named: Arrays, positions: NDArray[Any] | None = None, units: Units | None = None
    ) -> "PointCloud":
        """Gather columns into vectors, and find the positions among them unless they are given.

        The whole file's `units` are by default those that entries of text among the arrays state.
        """
        numeric = {name: rows for name, rows in named.items() if rows.dtype.kind in "biuf"}
        scalars = {name: float(one) for name, one in numeric.items() if one.ndim == 0}
        found = NamedArrays(numeric)
        found.gather("xyz")
        texts = _text_entries(named)
        units = units or units_in(f"{name}: {text}" for name, text in texts.items())

        notice = None
        length_unit = None
        if positions is None:
            name, notice = _find_positions(found, list(named))
            positions = cls.from_matrix(found.arrays.pop(name)).positions
            length_unit = found.units[name]
        found.keep_rows(len(positions))
        found.complete_velocities(positions)

        speed_unit = found.units.get(velocity_name(found.arrays) or "")
        stated, unit_notice = _stated_units(length_unit, speed_unit)
        cloud = cls(positions, found.arrays, notice=unit_notice or notice, stated=stated)
        cloud = cloud.with_units(units)
        unit_entry = first_named(texts, _UNIT_ENTRIES)
        if unit_entry and not any(cloud.stated):
            cloud.notice = _unknown_length(texts[unit_entry])
        return cloud._with_time_and_spacing(scalars, units)

    def _with_time_and_spacing(self, scalars: dict[str, float], units: Units) -> "PointCloud":
        """Take the time and the spacing from single numbers that are named so."""
        cloud = replace(self)
        time_name = first_named(scalars, ["time"])
        if time_name is not None:
            cloud.time = scalars[time_name] * seconds_in(time_name, units.time)

        spacing_name = first_named(scalars, ["spacing"])
        if spacing_name is not None:
            cloud.spacing = scalars[spacing_name]
            spacing_unit = metres(unit_in(spacing_name) or "")
            if spacing_unit and self.stated.length:
                cloud.spacing *= spacing_unit / self.stated.length
        return cloud

    def with_units(self, units: Units) -> "PointCloud":
        """Add what the whole file states of its positions, its velocities and its upward axis."""
        stated = self.stated._replace(
            length=own_or_stated("length", self.stated.length, units.length),
            speed=own_or_stated("speed", self.stated.speed, units.speed),
            up=own_or_stated("up", self.stated.up, units.up),
        )
        return replace(self, stated=stated)

    def in_one_unit(self, length: float) -> "PointCloud":
        """Return it with times in seconds, and velocities in the positions' unit per second.

        The positions are taken to be in units of `length` metres.
        """
        attributes = self.attributes
        scale = self.stated.velocity_scale(length)
        if scale != 1 and (name := velocity_name(attributes)) is not None:
            attributes = attributes | {name: attributes[name].astype(np.float64) * scale}
        time = self.time
        if time is not None and self.stated.time:
            time *= self.stated.time
        stated = self.stated._replace(speed=None, time=None)
        return replace(self, attributes=attributes, time=time, stated=stated)

    def transformed(self, matrix: NDArray[np.float64]) -> "PointCloud":
        """Return it with its positions and velocities turned and scaled by a (3, 3) matrix."""
        attributes = self.attributes
        if (name := velocity_name(attributes)) is not None:
            attributes = attributes | {name: attributes[name] @ matrix.T}
        spacing = self.spacing and self.spacing * float(np.linalg.norm(matrix[0]))
        positions = self.positions @ matrix.T
        return replace(self, positions=positions, attributes=attributes, spacing=spacing)

    @classmethod
    def merged(cls, parts: Sequence["PointCloud"], notice: str | None = None) -> "PointCloud":
        """Return the particles of all `parts`, with the attributes that they all have.

        Empty parts are left out, since they may lack attributes.
        """
        filled = [part for part in parts if len(part.positions)]
        if not filled:
            filled = [parts[0] if parts else NO_PARTICLES]
        lengths = {part.stated.length for part in filled} - {None}
        speeds = {part.stated.speed for part in filled} - {None}
        if len(lengths) > 1 or len(speeds) > 1:
            raise MalformedFile("its groups state different units; choose one with input.group")

        first = filled[0]
        shared = {}
        for name, rows in first.attributes.items():
            arrays = [part.attributes[name] for part in filled if name in part.attributes]
            are_alike = all(array.shape[1:] == rows.shape[1:] for array in arrays)
            if len(arrays) == len(filled) and are_alike:
                shared[name] = np.concatenate(arrays)
        positions = np.concatenate([part.positions for part in filled])
        return replace(first, positions=positions, attributes=shared, notice=notice or first.notice)

    @staticmethod
    def numbered_apart(parts: Sequence["PointCloud"]) -> list["PointCloud"]:
        """Give distinct ids to the particles of files that each count their own.

        In part i of n, an id k becomes k n + i.
        """
        apart = []
        for index, part in enumerate(parts):
            attributes = dict(part.attributes)
            key = first_named(_scalar_names(attributes), _IDS)
            if key:
                attributes[key] = attributes[key].astype(np.int64) * len(parts) + index
            apart.append(replace(part, attributes=attributes))
        return apart

    @classmethod
    def from_matrix(cls, values: NDArray[Any]) -> "PointCloud":
        """Take numbers that have no names: three or two columns or rows, or six with velocities."""
        if values.dtype.kind not in "iuf":
            raise MalformedFile(f"holds values of the type {values.dtype}; save plain numbers")
        if values.shape[1:] == (2,):
            return cls(in_space(values))
        if (positions := rows_of(values)) is not None:
            return cls(positions)
        if values.ndim == 2 and values.shape[1] == 6:
            notice = "its six unnamed columns are taken as x, y, z and the velocity"
            return cls(values[:, :3], {"velocity": values[:, 3:]}, notice=notice)
        if (pairs := rows_of(values, 2)) is not None:
            return cls(in_space(pairs))
        raise MalformedFile(
            f"holds unnamed numbers of the shape {values.shape}, so the positions cannot be told; "
            "save the shape (N, 3), or name the columns x, y and z"
        )

    def keep(self, wanted: Mapping[str, Any]) -> "PointCloud":
        """Return the particles whose attributes have the `wanted` value, or one of a list."""
        return self.only(self.matching(wanted, "input.keep"))

    def matching(self, wanted: Mapping[str, Any], asked_by: str) -> NDArray[np.bool_]:
        """Return a mask of the particles that have the `wanted` values of their attributes.

        `asked_by` is the scene key that an error names.
        """
        chosen = np.ones(len(self.positions), dtype=bool)
        if len(chosen) == 0:  # an empty frame may have no attributes at all
            return chosen
        columns = {name: squeeze_column(rows) for name, rows in self.attributes.items()}
        scalars = _scalar_names(columns)
        for name, values in wanted.items():
            key = first_named(scalars, [plain_name(name)])
            if key is None:
                cure = suggest(name, scalars) if scalars else "the file has none, so remove the key"
                raise MalformedFile(f"{asked_by} names the unknown attribute '{name}'; {cure}")
            column = columns[key]
            # Rounded as the file's own numbers are, or 0.1 would match no float32.
            dtype = column.dtype if column.dtype.kind == "f" else None
            chosen &= np.isin(column, np.array(values, dtype))
        return chosen

    def only(self, chosen: NDArray[np.bool_]) -> "PointCloud":
        kept = {name: rows[chosen] for name, rows in self.attributes.items()}
        return replace(self, positions=self.positions[chosen], attributes=kept)

    def particles(self) -> Particles:
        """Return it as `Particles`, with its velocities and its ids found among the attributes."""
        attributes = dict(self.attributes)
        velocity_key = velocity_name(attributes)
        velocities = None if velocity_key is None else attributes.pop(velocity_key)

        candidates = [n for n in _scalar_names(attributes) if _can_be_ids(n, attributes[n])]
        id_key = first_named(candidates, _IDS)
        ids = None
        if id_key is not None:
            ids = attributes.pop(id_key)
            _require_one_instant(ids, attributes)
        try:
            return Particles(
                self.positions, velocities, spacing=self.spacing, ids=ids, attributes=attributes
            )
        except InputError as error:
            raise MalformedFile(error.message) from None


NO_PARTICLES = PointCloud(np.zeros((0, 3)))


def _scalar_names(attributes: Arrays) -> list[str]:
    """Return the attributes that have one number for each particle."""
    return [name for name, rows in attributes.items() if rows.ndim == 1]


def _require_one_instant(ids: NDArray[Any], attributes: Arrays) -> None:
    """Refuse a table that lists the same particles again for each of several times."""
    clock = first_named(_scalar_names(attributes), _CLOCKS)
    if clock is None:
        return
    times = np.unique(attributes[clock])
    if len(times) < 2:
        return
    pairs = np.unique(np.stack([ids, attributes[clock]], 1), axis=0)
    has_repeated_ids = len(np.unique(ids)) < len(ids)
    if has_repeated_ids and len(pairs) == len(ids):
        raise MalformedFile(
            f"lists its particles for {len(times):,} values of '{clock}'; save a file for each, or "
            "choose one with " + setting(f"input.keep.{plain_name(clock)}", f"{times[0]:g}")
        )


def _can_be_ids(name: str, values: NDArray[Any]) -> bool:
    """Tell whether an attribute holds whole numbers. A "pid" that repeats numbers a process."""
    if plain_name(name) == "pid" and len(np.unique(values)) < len(values):
        return False
    if values.dtype.kind != "f":
        return True
    return bool(np.isfinite(values).all() and (values == values.round()).all())
