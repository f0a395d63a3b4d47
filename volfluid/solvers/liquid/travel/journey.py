"""Liquid that starts with its container's velocity. Lengths are in particle spacings.

Its scales leave that velocity out, so it behaves as at rest, until a script changes the motion or
something that stands still comes near. The container is the tank, or else the first `Carrier`.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.rows import top_speed
from volfluid.core.maths.tensors import dot
from volfluid.scene.settings import EmitterSettings, SimulationSettings
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import scripted_legs
from volfluid.solvers.state import State

# The reference speed rises by a factor of e in the time in which it covers this many spacings. That
# is 1 % in a step of WCSPH, whose pools would jump if their stiffness rose at once.
_RISE_LENGTH = 10.0
# Below this share of the container's speed, a velocity against it is only float32's rounding.
_ROUNDING = 1e-6


def travels_with(velocities: Tensor, container_velocities: Tensor) -> bool:
    """Tell whether most (N, 3) `velocities` are nearer to their container's than to rest."""
    relative = velocities - container_velocities
    is_nearer = dot(relative, relative) < dot(velocities, velocities)
    return 2 * int(torch.count_nonzero(is_nearer)) > len(velocities)


@dataclass(frozen=True, eq=False)
class Journey:
    """The speeds of a scene, as seen at the steady velocity with which its container starts.

    Attributes:
        velocity: (3,) in the world.
        start_speed: of the fastest particle against the container, at the start.
        times: (K,) in rising order, at which any script begins a leg.
        scripted_speeds: (K,) the highest on any leg that has begun by each of those times.
    """

    velocity: Array
    start_speed: float
    times: Array
    scripted_speeds: Array

    def scripted_speed(self, until: float) -> float:
        """Return about the highest speed that any script gives, from time 0 `until` another."""
        return float(self.scripted_speeds[np.searchsorted(self.times, until, side="right") - 1])

    def with_reference_raised(self, state: State, dt: float, clear_time: float) -> State:
        """Raise a state's reference speed over a step, toward the speeds that it will soon meet.

        The liquid comes near something that stands still after the `clear_time`.
        """
        reference = state.speeds.reference
        rise_time = _RISE_LENGTH / reference  # in which it could reach any speed
        wanted = self.scripted_speed(until=state.time + rise_time)
        if clear_time < rise_time:
            wanted = max(wanted, math.hypot(*self.velocity))
        if wanted <= reference:
            return state
        raised = min(wanted, reference * math.exp(min(dt / rise_time, 1.0)))
        return replace(state, speeds=replace(state.speeds, reference=raised))


def plan_journey(
    settings: SimulationSettings, velocity: Array, velocities: Tensor, relative: Tensor
) -> Journey:
    """Return the journey at a (3,) `velocity` in the world.

    The particles start with the (N, 3) `velocities`, which are `relative` against the container.
    """
    spacing = settings.fluid.spacing
    # What has no script is fixed to the tank. If that is left behind, a nozzle's jet is too.
    things = [
        thing
        for thing in settings.movable
        if thing.script
        or (isinstance(thing, EmitterSettings) and not settings.boundaries.tank_moves)
    ]
    times = [np.zeros(1)]
    speeds = [np.zeros(1)]
    for thing in things:
        legs = scripted_legs(thing, velocity * spacing)
        is_ahead = legs.ends > 0
        times.append(legs.starts[is_ahead])
        speeds.append(legs.speeds[is_ahead] / spacing)
    order = np.concatenate(times).argsort()

    start_speed = float(top_speed(relative))
    is_rounding = start_speed < _ROUNDING * float(top_speed(velocities))
    return Journey(
        velocity=velocity,
        start_speed=0.0 if is_rounding else start_speed,
        times=np.concatenate(times)[order],
        scripted_speeds=np.maximum.accumulate(np.concatenate(speeds)[order]),
    )
