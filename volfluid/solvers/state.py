"""The `State`: all that changes while a liquid is simulated, in the `Model`'s units.

A state is never changed in place, and neither are its tensors and arrays. A step returns a new one
that shares whatever has stayed the same. So keeping a state is all it takes to copy a simulation,
to go back a step, or to make a checkpoint for a gradient.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.rows import LONG, join_rows, take_rows
from volfluid.core.pytorch.transfer import upload
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.tank_frame import AT_REST, TankMotion


@dataclass(frozen=True, eq=False)
class ParticleState:
    """The particles, a row for each, in the tank's frame and in no particular order."""

    positions: Tensor  # (N, 3)
    velocities: Tensor  # (N, 3)
    pressure: Tensor  # (N,) divided by the rest density
    ids: Tensor  # (N,) int64
    # (N,) the time at which the particle is removed. Where all have the same, it may be expanded.
    expiry: Tensor
    # These are carried along. Only the materials' shares change, as they diffuse.
    attributes: Mapping[str, Tensor] = field(default_factory=dict)

    @classmethod
    def new(cls, positions: Tensor, velocities: Tensor, ids: Tensor) -> "ParticleState":
        """Return particles with no pressure, which never expire."""
        pressure = positions.new_zeros(len(positions))
        expiry = positions.new_full((), math.inf).expand(len(positions))
        return cls(positions, velocities, pressure, ids, expiry)

    def __len__(self) -> int:
        return self.positions.shape[0]

    def take(self, rows: Tensor, positions: Tensor | None = None) -> "ParticleState":
        """Return the particles in some `rows`. A caller who has their `positions` may give them."""
        if positions is None:
            positions = take_rows(self.positions, rows)
        if len(self) > 0 and self.expiry.stride(0) == 0:  # it is expanded, and stays so
            expiry = self.expiry.as_strided([len(rows)], [0])
        else:
            expiry = take_rows(self.expiry, rows)
        return ParticleState(
            positions,
            take_rows(self.velocities, rows),
            take_rows(self.pressure, rows),
            take_rows(self.ids, rows),
            expiry,
            {name: take_rows(values, rows) for name, values in self.attributes.items()},
        )

    def emptied(self) -> "ParticleState":
        """Return no particles, with these ones' dtypes and attributes and none of their memory."""
        return self.take(self.ids.new_zeros(0))

    def where(self, is_kept: Tensor) -> "ParticleState":
        """Return the particles that an (N,) mask keeps."""
        if len(self) >= LONG and is_kept.is_cpu and is_kept.numpy().all():  # a tenth of the time
            return self
        rows = is_kept.nonzero().flatten()
        if len(rows) == len(self):
            return self
        return self.take(rows)

    def join(self, other: "ParticleState") -> "ParticleState":
        """Append `other`. An attribute that it lacks is zero for its particles."""
        attributes = {}
        for name, values in self.attributes.items():
            added = other.attributes.get(name)
            if added is None:
                added = values.new_zeros((len(other), *values.shape[1:]))
            attributes[name] = join_rows(values, added)

        return ParticleState(
            join_rows(self.positions, other.positions),
            join_rows(self.velocities, other.velocities),
            join_rows(self.pressure, other.pressure),
            join_rows(self.ids, other.ids),
            join_rows(self.expiry, other.expiry),
            attributes,
        )


@dataclass(frozen=True, eq=False)
class BodyState:
    """The solids, in the tank's frame."""

    obstacles: Obstacles  # their poses and shapes
    twists: Array  # (S, 6) each one's linear velocity in spacings/s, then its angular one in rad/s
    # (S, 6) the liquid's force and torque on each solid in the last step, if any solid is free.
    loads: Array | None = None

    @property
    def centres(self) -> Array:
        """The (S, 3) positions of the solids' anchors, about which their twists are given.

        An anchor is the origin of a solid's own frame. A free solid's is its centre of mass.
        """
        return np.array([solid.position for solid in self.obstacles.solids]).reshape(-1, 3)


@dataclass(frozen=True)
class Speeds:
    """The speeds that set the time step, WCSPH's stiffness and the check for a blow-up.

    A *push* is an acceleration that a caller gives the particles; see `control.Push`.
    """

    # `Scales.reference_speed` at first. A push a raises it to √(2 a span), and a `Journey` raises
    # it before its steady motion ends.
    reference: float
    max_gain_from_pushes: float = 0.0  # the most that all pushes so far can have given a particle
    fastest: float = 0.0  # of any particle against its container, at the start of the latest step


@dataclass(frozen=True, eq=False)
class State:
    """A liquid and its solids at one time."""

    time: float
    particles: ParticleState
    bodies: BodyState
    speeds: Speeds
    next_id: int  # of the next particle to be emitted
    smoothed_readings: Array  # (2, C) the memory of the probes' low-pass filter
    lag: float = 0.0  # the velocities and the free solids' twists are those of so much earlier
    retired: int = 0  # how many particles have been removed so far
    tank_motion: TankMotion = AT_REST  # during the step that led here
    is_settled: bool = False  # whether pools have found their packing, as they must before a step
    started_calm: bool = False  # whether all the liquid began as such pools, with no jet running
    # (3,) from the model's origin to the point about which this state's positions are given. It
    # follows a container that travels far; see `volfluid.solvers.liquid.travel.recentring`.
    offset: Array = field(default_factory=lambda: np.zeros(3))

    def with_particles(self, **columns: Tensor) -> "State":
        """Return this state with other values for some of the particles' tensors."""
        return replace(self, particles=replace(self.particles, **columns))  # type: ignore[arg-type]

    def with_offset_added(self, positions: Tensor) -> Tensor:
        """Return (N, 3) `positions` of this state about the model's origin, in float64 if far."""
        if not self.offset.any():
            return positions
        return positions.double() + upload(self.offset, positions.device, torch.float64)

    def differentiable_tensors(self) -> list[Tensor]:
        """Return the tensors through which a compiled step passes gradients."""
        return [self.particles.positions, self.particles.velocities, self.particles.pressure]

    def with_differentiable_tensors(self, tensors: Sequence[Tensor]) -> "State":
        """Return this state with others in place of its `differentiable_tensors`."""
        positions, velocities, pressure = tensors
        return self.with_particles(positions=positions, velocities=velocities, pressure=pressure)

    def detached(self) -> "State":
        """Return this state with its `differentiable_tensors` cut off from their graph."""
        tensors = self.differentiable_tensors()
        if not any(tensor.requires_grad for tensor in tensors):
            return self
        return self.with_differentiable_tensors([tensor.detach() for tensor in tensors])
