"""What a caller or the scene's scripts dictate to a liquid, in the `Model`'s units.

A `Schedule` covers the time up to the next frame, and a `Control` covers one step. Steps take no
notice of when a caller changes an acceleration: each gets the mean over its own length.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.rows import Rows
from volfluid.solids.transforms import Array
from volfluid.solvers.tank_frame import AT_REST, TankMotion

_WORLD_AXES = np.eye(3)


class Inlet(NamedTuple):
    """The liquid just before a nozzle. By expanding, it would make room for the new particles."""

    rows: Rows  # of M particles, which include all of it
    is_within: Tensor  # (M,)
    expansion: float  # the volume that each of its particles must gain in a second
    direction: Array  # (3,) of the jet, in the tank's axes


class Driven(NamedTuple):
    """The velocities that the scene dictates to some particles."""

    share: Tensor  # (N,) 1 where the velocity is dictated, 0 where it is free, or in between
    velocities: Tensor  # (N, 3)

    def imposed_on(self, free: Tensor) -> Tensor:
        """Return what becomes of the (N, 3) velocities that the particles would have if `free`."""
        return free.lerp(self.velocities, self.share[:, None])

    def then(self, later: "Driven") -> "Driven":
        """Return the record that has the effect of this one followed by a `later` one."""
        own_share = self.share * (1 - later.share)
        share = own_share + later.share
        own_weight = own_share / share.clamp_min(1e-20)
        return Driven(share, later.velocities.lerp(self.velocities, own_weight[:, None]))


@dataclass(frozen=True, eq=False)
class Control:
    """What is dictated for one step.

    Attributes:
        duration: the step's length, for which the particles and the solids move.
        lag_before: the `State.lag` of the velocities at its start.
        lag_after: and at its end. That is half its length in the leapfrog scheme, and otherwise 0.
        poses: for each scripted solid, by its index, the (4, 4) pose that its anchor reaches at
            the end of the step. It is in metres, in the tank's frame.
        acceleration: besides gravity, in the world's axes; (3,), or (N, 3) for the particles.
        tank_motion: how the tank's frame moves during the step.
        tank_axes: the (3, 3) rotation from the tank's axes to the world's, at the end of the step.
        driven: by nozzles and by melting, if any is at work. It is imposed after the solver's step.
        inlets: of the nozzles that are running.
        pace: 1, or less where something other than the bulk of the liquid has made the step short.
            What a solver does once in a step, such as undoing a compression, it must then do only
            by this share. Otherwise a fast solid would make a pool boil without touching it.
        rest_velocities: (N, 3) at which each particle rests in its container, if they are not 0.
        still_velocity: (3,) of the tank's walls, if the step is taken in a frame that slides along.
    """

    duration: float
    poses: Mapping[int, Array] = field(default_factory=dict)
    acceleration: Tensor | None = None
    tank_motion: TankMotion = AT_REST
    tank_axes: Array = field(default_factory=lambda: _WORLD_AXES)
    driven: Driven | None = None
    inlets: tuple[Inlet, ...] = ()
    pace: float = 1.0
    rest_velocities: Tensor | None = None
    still_velocity: Tensor | None = None
    lag_before: float = 0.0
    lag_after: float = 0.0

    @property
    def dt(self) -> float:
        """The time for which the forces act: from the old velocities' instant to the new ones'."""
        return self.duration + self.lag_before - self.lag_after


@dataclass(frozen=True, eq=False)
class Push:
    """An acceleration that a caller gives the particles between two times."""

    start: float
    end: float
    acceleration: Tensor  # (3,) for all particles, or (M, 3) for those with the `ids`
    ids: Tensor | None  # (M,) in rising order
    peak: float  # the greatest magnitude of the acceleration

    def acceleration_of(self, ids: Tensor) -> Tensor:
        """Return the acceleration of some particles. It is zero for one that was born since."""
        if self.ids is None:
            return self.acceleration
        rows = torch.searchsorted(self.ids, ids).clamp_max(len(self.ids) - 1)
        is_listed = self.ids[rows] == ids
        return self.acceleration.index_select(0, rows) * is_listed[:, None]


@dataclass(frozen=True, eq=False)
class Schedule:
    """The time of the next frame, and the caller's accelerations until then."""

    end: float  # the frame's time, beyond which the pushes are not known yet
    frame: int  # its number, for messages
    pushes: tuple[Push, ...] = ()

    def peak_acceleration(self, time: float) -> float:
        """Return the greatest acceleration of any push that lasts beyond a `time`."""
        return max((push.peak for push in self.pushes if push.end > time), default=0.0)

    def mean_acceleration(self, ids: Tensor, time: float, dt: float) -> Tensor | None:
        """Return the particles' mean acceleration over the known part of a step, if any."""
        until = min(time + dt, self.end)
        total = None
        for push in self.pushes:
            overlap = min(push.end, until) - max(push.start, time)
            if overlap > 0:
                part = overlap / (until - time) * push.acceleration_of(ids)
                total = part if total is None else total + part
        return total
