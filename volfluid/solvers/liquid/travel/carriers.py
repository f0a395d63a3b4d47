"""Scripted solids that carry liquid, such as a cup. Lengths are in particle spacings.

Steady motion must change nothing, so the liquid's speeds are measured against its carrier. While
nothing that stands still is near, the solver also takes its step in a frame that moves with the
carrier. The step is then as long as at rest, however many spacings the carrier covers in it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.rows import bounds_of_rows, squared_lengths, take_rows, top_speed
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.transfer import ReadBackBatch, to_host, upload_like
from volfluid.core.statistics.bounds import enclosing, grown
from volfluid.scene.settings import Script
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.solver import LiquidSolver, StepResult
from volfluid.solvers.model import BodyModel, Model
from volfluid.solvers.state import BodyState, State

_REACH = 1.0  # beyond which no wall presses on a particle or drags it, and no solids are in contact
# The bulk of the liquid counts as this many times as fast as its RMS speed. In a splash the fastest
# particle is about that fast, while a few spilled drops hardly count.
_BULK_OVER_RMS_SPEED = 4.0


@dataclass(frozen=True)
class Carrier:
    """Solids with one script, which hold liquid together."""

    solids: tuple[int, ...]

    def bounds(self, obstacles: Obstacles) -> Array:
        """Return the (2, 3) bounds of all its solids."""
        solids = [obstacles.solids[index] for index in self.solids]
        return enclosing([solid.bounds(obstacles.spacing) for solid in solids])

    def velocity(self, bodies: BodyState) -> Array:
        """Return the (3,) velocity of its middle."""
        first = self.solids[0]
        linear, angular = bodies.twists[first].reshape(2, 3)
        arm = self.bounds(bodies.obstacles).mean(0) - bodies.obstacles.solids[first].position
        return np.asarray(linear + np.cross(angular, arm))


def find_carriers(
    model: BodyModel, obstacles: Obstacles, shapes: list[Tensor], gravity: Array
) -> tuple[Carrier, ...]:
    """Return the carriers of some liquid `shapes`, with the one that holds most liquid first.

    Each shape is (N, 3) positions. A carrier touches it, and seen from above surrounds it.
    """
    groups: dict[Script | int, list[int]] = {}
    for index in model.scripted:
        groups.setdefault(obstacles.solids[index].solid.script or index, []).append(index)
    is_level = np.arange(3) != np.abs(gravity).argmax()

    def holds(carrier: Carrier, positions: Tensor) -> bool:
        (liquid,) = to_host(bounds_of_rows(positions))
        is_within = liquid == liquid.clip(*grown(carrier.bounds(obstacles), _REACH))
        if not is_within[:, is_level].all():
            return False
        distances = (obstacles.solids[index].distance(positions)[0] for index in carrier.solids)
        return any(distance.min() < 2 * _REACH for distance in distances)

    loads = {}
    for carrier in (Carrier(tuple(group)) for group in groups.values()):
        loads[carrier] = sum(len(one) for one in shapes if len(one) and holds(carrier, one))
    return tuple(sorted(filter(loads.get, loads), key=loads.__getitem__, reverse=True))


class Ride(NamedTuple):
    """How the liquid moves with its carriers, at the start of a step.

    Attributes:
        rest_velocities: (N, 3) of the carrier, or of the tank, whichever is nearest to each
            particle's own.
        fastest: the top speed against those.
        bulk_speed: the same, but with no regard to a few fast particles.
        frame_velocity: (3,) of the frame in which the solver steps: the first carrier's, or zero.
        speed_in_frame: the particles' top speed there.
        clear_time: until that frame brings the liquid near anything that stands still. It is zero
            if the frame is the tank's.
        centre: (3,) of the liquid's bounds.
    """

    rest_velocities: Tensor
    fastest: float
    bulk_speed: float
    frame_velocity: Array
    speed_in_frame: float
    clear_time: float
    centre: Array


def _time_to_meet(moving: Array, velocity: Array, still: Array) -> float:
    """Return when (2, 3) bounds that are `moving` first overlap `still` ones, if ever."""
    entry = 0.0
    leaving = math.inf
    for low, high, speed in zip(still[0] - moving[1], still[1] - moving[0], velocity, strict=True):
        if speed:
            entry = max(entry, min(low / speed, high / speed))
            leaving = min(leaving, max(low / speed, high / speed))
        elif not low < 0 < high:
            return math.inf
    return entry if entry < leaving else math.inf


def _time_to_walls(moving: Array, velocity: Array, tank: Array, *, slips: bool) -> float:
    """Return when (2, 3) bounds that are `moving` first cross a wall of the `tank`, if ever.

    Sliding along a wall that `slips` does not count, since only a contact line feels that.
    """
    gaps = np.stack([moving[0] - tank[0], tank[1] - moving[1]])
    closing_speeds = np.stack([-velocity, velocity])
    is_felt = (closing_speeds != 0) | (not slips)
    if (gaps[is_felt] < 0).any():
        return 0.0
    closes = closing_speeds > 0
    return float((gaps[closes] / closing_speeds[closes]).min(initial=math.inf))


def _clear_time(
    obstacles: Obstacles, drains: tuple[Array, ...], liquid: Array, velocity: Array
) -> float:
    """Return how long the `liquid` and the free solids can travel before they meet anything still.

    The liquid and the `drains` are (2, 3) bounds.
    """
    spacing = obstacles.spacing
    still = [*drains, *(one.bounds(spacing) for one in obstacles.solids if not one.moves)]
    travellers = [(liquid, obstacles.tank_slips)]
    travellers += [(one.bounds(spacing), False) for one in obstacles.solids if one.is_free]

    times = []
    for bounds, slips in travellers:
        reached = grown(bounds, _REACH)
        times.append(_time_to_walls(reached, velocity, obstacles.tank, slips=slips))
        times += [_time_to_meet(reached, velocity, other) for other in still]
    return min(times)


def _nearest_velocities(velocities: Tensor, candidates: Tensor) -> Tensor:
    """Return for each of (N, 3) `velocities` the nearest among zero and (C, 3) `candidates`."""
    choices = velocities.new_zeros(len(velocities), dtype=torch.int32)
    least_square = squared_lengths(velocities)
    for number, candidate in enumerate(candidates, start=1):
        square = squared_lengths(velocities - candidate)
        choices.masked_fill_(square < least_square, number)
        least_square = least_square.minimum(square)
    return take_rows(torch.nn.functional.pad(candidates, (0, 0, 1, 0)), choices)


def queue_ride(
    carriers: tuple[Carrier, ...], drains: tuple[Array, ...], state: State, batch: ReadBackBatch
) -> Callable[[State], Ride] | None:
    """Put a state's speeds against its `carriers` in the `batch`, unless those are at rest.

    The `drains` are (2, 3) bounds about the model's origin. Return a function that makes the ride,
    for the same state with its particles in any order.
    """
    carrier_velocities = np.array([carrier.velocity(state.bodies) for carrier in carriers])
    if not carrier_velocities.any() or len(state.particles) == 0:
        return None
    velocities = state.particles.velocities.detach()
    candidates = upload_like(carrier_velocities, velocities)

    unrest = velocities - _nearest_velocities(velocities, candidates)
    tops = [top_speed(unrest), top_speed(velocities), top_speed(velocities - candidates[0])]
    read_speeds = batch.add(torch.stack(tops))
    # In float64, the particles' order leaves no trace in a step's length.
    read_sum_of_squares = batch.add(fixed_sum(squared_lengths(unrest).double()))
    read_bounds = batch.add(bounds_of_rows(state.particles.positions))

    def ride(prepared: State) -> Ride:
        """Choose the carrier's frame if the liquid is slower there, and the way is clear."""
        fastest, in_tank, in_carrier = read_speeds().tolist()
        rms_speed = math.sqrt(read_sum_of_squares() / len(velocities))
        liquid = read_bounds().astype(float)
        in_tank_frame = Ride(
            rest_velocities=_nearest_velocities(prepared.particles.velocities.detach(), candidates),
            fastest=fastest,
            bulk_speed=min(fastest, _BULK_OVER_RMS_SPEED * rms_speed),
            frame_velocity=np.zeros(3),
            speed_in_frame=in_tank,
            clear_time=0.0,
            centre=liquid.mean(0),
        )
        if not in_carrier < in_tank:
            return in_tank_frame

        velocity = carrier_velocities[0]
        still = tuple(bounds - prepared.offset for bounds in drains)
        clear_time = _clear_time(prepared.bodies.obstacles, still, liquid, velocity)
        if clear_time * np.linalg.norm(velocity) < 1:  # the tank's frame allows as long a step
            return in_tank_frame
        return in_tank_frame._replace(
            frame_velocity=velocity, speed_in_frame=in_carrier, clear_time=clear_time
        )

    return ride


def with_velocity_added(bodies: BodyState, velocity: Array) -> BodyState:
    """Add a (3,) `velocity` to that of each solid that moves."""
    twists = bodies.twists.copy()
    twists[[solid.moves for solid in bodies.obstacles.solids], :3] += velocity
    return replace(bodies, twists=twists)


def _sped_up(state: State, velocity: Array) -> State:
    velocities = state.particles.velocities
    state = state.with_particles(velocities=velocities + upload_like(velocity, velocities))
    return replace(state, bodies=with_velocity_added(state.bodies, velocity))


def step_with_carriers(
    model: Model, solver: LiquidSolver, state: State, control: Control, ride: Ride
) -> StepResult:
    """Take the solver's step in the `ride`'s frame, and return its result in the tank's.

    The solver takes what stands still to be at rest in that frame. None of it is within reach but
    walls that slip, whose contact lines go by `Control.still_velocity`.
    """
    velocity = ride.frame_velocity
    if not velocity.any():
        return solver.step(model, state, replace(control, rest_velocities=ride.rest_velocities))

    on_device = upload_like(velocity, ride.rest_velocities)
    driven = control.driven
    drift = np.column_stack([np.zeros((3, 3)), -velocity])
    control = replace(
        control,
        tank_motion=replace(control.tank_motion, drift=drift),
        driven=driven and driven._replace(velocities=driven.velocities - on_device),
        rest_velocities=ride.rest_velocities - on_device,
        still_velocity=-on_device,
    )
    result = solver.step(model, _sped_up(state, -velocity), control)
    friction = result.friction
    if friction:
        dragged = friction.velocities.double()  # or the frame's speed would drown their slip
        friction = replace(friction, velocities=dragged + upload_like(velocity, dragged))
    return replace(result, state=_sped_up(result.state, velocity), friction=friction)
