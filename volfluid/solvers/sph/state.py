"""The solvers' state and constants, in particle spacings and seconds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from volfluid.solids.transforms import Array

_ATTRIBUTE = "attribute:"


@dataclass
class State:
    """The particles of a simulation, a row for each."""

    x: Tensor  # (N, 3) about the simulation's origin
    v: Tensor  # (N, 3)
    pressure: Tensor  # (N,) divided by the rest density
    ids: Tensor  # (N,) int64
    expiry: Tensor  # (N,) the time at which the particle is removed
    attributes: dict[str, Tensor] = field(default_factory=dict)  # carried along, whatever they are

    @property
    def motion(self) -> Sequence[Tensor]:
        """The columns that a compiled step can differentiate."""
        return self.x, self.v, self.pressure

    @motion.setter
    def motion(self, columns: Sequence[Tensor]) -> None:
        self.x, self.v, self.pressure = columns

    def columns(self) -> dict[str, Tensor]:
        """Return every tensor by name, as `from_columns` takes them."""
        own = {name: rows for name, rows in vars(self).items() if name != "attributes"}
        return own | {_ATTRIBUTE + name: rows for name, rows in self.attributes.items()}

    @classmethod
    def from_columns(cls, columns: dict[str, Tensor]) -> "State":
        own = {name: rows for name, rows in columns.items() if not name.startswith(_ATTRIBUTE)}
        more = {k.removeprefix(_ATTRIBUTE): rows for k, rows in columns.items() if k not in own}
        return cls(**own, attributes=more)

    def take(self, rows: Tensor, **taken: Tensor) -> "State":
        """Return some `rows`. Columns that have been `taken` already are used as they are."""
        rest = {k: v.index_select(0, rows) for k, v in self.columns().items() if k not in taken}
        return State.from_columns(rest | taken)

    def where(self, kept: Tensor) -> "State":
        """Return the rows that a mask keeps."""
        rows = kept.nonzero().flatten()
        return self if len(rows) == len(kept) else self.take(rows)

    def join(self, other: "State") -> "State":
        """Append `other`. An attribute that it lacks is zero for its particles."""
        more, joined = other.columns(), {}
        for name, rows in self.columns().items():
            added = more[name] if name in more else rows.new_zeros((len(other.x), *rows.shape[1:]))
            joined[name] = torch.cat([rows, added])
        return State.from_columns(joined)

    @classmethod
    def fresh(cls, x: Tensor, v: Tensor, ids: Tensor, expiry: float = math.inf) -> "State":
        return cls(x, v, x.new_zeros(len(x)), ids, x.new_full((len(x),), expiry))


@dataclass(frozen=True)
class Constants:
    """What stays the same through a simulation."""

    gravity: Tensor  # (3,) on the device
    host_gravity: Array
    viscosity: float  # kinematic
    tension: float  # divided by the rest density
    depth: float  # of the liquid at the start, along gravity
    top_speed: float  # what a fall from the highest point and the scene's own speeds add up to
    scripted_speed: float  # about the highest that any keyframes or motion give

    @property
    def g(self) -> float:
        return math.hypot(*self.host_gravity)
