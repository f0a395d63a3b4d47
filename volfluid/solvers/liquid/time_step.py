"""The time-step controller. Lengths are in particle spacings.

A step's length follows from the state, the scripts and a caller's pushes. It does not depend on the
frame rate, so the flow is the same at any. It is chosen before any force acts, from the velocities
and the pressures that the last step left.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from volfluid.core.pytorch.autograd import value_of
from volfluid.scene.settings import KeyframeScript, TableScript
from volfluid.solids.motion import route_of
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Schedule
from volfluid.solvers.liquid.emitters import Nozzle
from volfluid.solvers.liquid.limits import check_steps
from volfluid.solvers.liquid.scales import quantised
from volfluid.solvers.liquid.solver import LiquidSolver
from volfluid.solvers.liquid.travel.carriers import Ride, with_velocity_added
from volfluid.solvers.liquid.travel.journey import Journey
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import (
    scripted_anchor_poses,
    top_surface_speed,
    with_twists_to_reach,
)
from volfluid.solvers.rigid.release import step_to_events, with_thrown_solids
from volfluid.solvers.state import State

_LEAST_SPEED = 1.0  # so that a scene in which nothing moves still takes steps
# A step is at most so many times as long as the scripts' highest speed allows. So it cannot leap
# over a sudden move of a solid that is at rest for now.
_SCRIPT_FORESIGHT = 8
_STEPS_PER_PERIOD = 16  # of a sine script
_STEPS_PER_DECAY = 80  # in the time that viscosity takes to stop the first velocities
# How finely the inputs of a step's length are `quantised`. The length goes as 1 / speed and as
# 1 / √pressure, so with these both change it in stages of 2 %.
_SPEED_STEPS_PER_OCTAVE = 32
_PRESSURE_STEPS_PER_OCTAVE = 16
# A first flow that viscosity stops before it has moved this far needs no steps to resolve it.
_LEAST_GLIDE = 1e-3
# A step keeps its full pace down to this share of the length that the bulk of the liquid allows. A
# pool is as calm at a half as at the whole, and at a sixth it boils.
_FULL_PACE_SHARE = 0.5


class TimeStep(NamedTuple):
    """A step's length, and its `Control.pace`."""

    dt: float
    pace: float


def _decay_time(model: Model) -> float:
    """Return the time in which viscosity damps the liquid's first flow, if that gets anywhere."""
    decay_rate = value_of(model.viscosity) * (math.pi / model.scales.depth) ** 2
    if decay_rate and model.scales.start_speed > _LEAST_GLIDE * decay_rate:
        return 1 / decay_rate
    return math.inf


def _boundary_speed(
    model: Model,
    solver: LiquidSolver,
    nozzles: Sequence[Nozzle],
    state: State,
    dt: float,
    frame_velocity: Array,
) -> float:
    """Return the top speed of any solid or jet over a trial `dt`, which may yet be shortened.

    It is as seen from a frame with the (3,) `frame_velocity`.
    """
    later = state.time + dt
    speeds = [nozzle.top_speed(state.time, later, frame_velocity) for nozzle in nozzles]
    if model.bodies.any_moves:
        poses = scripted_anchor_poses(model.bodies, state.bodies.obstacles, later)
        bodies = with_twists_to_reach(with_thrown_solids(model, state, dt), poses, dt)
        of_solids = top_surface_speed(with_velocity_added(bodies, -frame_velocity))
        speeds.append(solver.solid_speed_weight * of_solids)
    if solver.takes_long_steps and model.tank_frame.moves:
        # A tank that starts or stops at once strikes its liquid as a solid of that speed would.
        motion = model.tank_frame.motion(state.time, dt)
        jump = motion.drift[:, 3] - motion.rotation @ state.tank_motion.drift[:, 3]
        speeds.append(solver.solid_speed_weight * math.hypot(*jump))
    return max(speeds, default=0.0)


def _event_times(model: Model, solver: LiquidSolver) -> list[float]:
    """Return the times at which a solid is let go, or a tank's velocity may jump."""
    times = [release.time for release in model.bodies.releases.values()]
    tank = model.settings.boundaries.tank
    if solver.takes_long_steps and tank and isinstance(tank.script, KeyframeScript | TableScript):
        knots = route_of(tank).times  # between which the script is smooth
        times += [float(knots[0]), float(knots[-1])]
    return times


def choose_time_step(
    model: Model,
    solver: LiquidSolver,
    nozzles: Sequence[Nozzle],
    state: State,
    schedule: Schedule,
    mean_pressure: float,
    *,
    ride: Ride | None,
    journey: Journey | None,
) -> TimeStep:
    """Return the length of the step from a `state`, whose `speeds.fastest` is up to date."""

    def stable_step(speed: float, pressure: float = 0.0) -> float:
        speed = quantised(max(speed, _LEAST_SPEED), _SPEED_STEPS_PER_OCTAVE)
        pressure = quantised(max(pressure, 1e-9), _PRESSURE_STEPS_PER_OCTAVE)
        return solver.max_time_step(model, state, speed, pressure)

    # The liquid's own limits. A push counts by about the speed that it gives over one spacing.
    push_speed = math.sqrt(schedule.peak_acceleration(state.time))
    liquid_speed = max(ride.speed_in_frame if ride else state.speeds.fastest, push_speed)
    liquid_dt = stable_step(liquid_speed, mean_pressure)

    # A step in a carrier's frame must end before the liquid reaches anything that stands still.
    bulk_dt = liquid_dt
    frame_velocity = np.zeros(3)
    if ride:
        bulk_dt = stable_step(max(ride.bulk_speed, push_speed), mean_pressure)
        frame_velocity = ride.frame_velocity
        liquid_dt = min(liquid_dt, ride.clear_time or math.inf)

    # The scripts' limits, over the run and then over this step.
    scales = model.scales
    scripted_speed = scales.scripted_speed
    if journey:
        scripted_speed = journey.scripted_speed(until=state.time + liquid_dt)
    foresight_dt = _SCRIPT_FORESIGHT * stable_step(scripted_speed)
    dt = min(liquid_dt, foresight_dt, scales.shortest_period / _STEPS_PER_PERIOD)
    dt = min(dt, stable_step(_boundary_speed(model, solver, nozzles, state, dt, frame_velocity)))
    if journey:  # liquid that turns with its tank has no speed there, but feels the turning
        rim_speed = math.hypot(*state.tank_motion.drift_spin) * scales.span / 2
        dt = min(dt, stable_step(rim_speed))

    is_held_by_scripts = dt < liquid_dt and scripted_speed > liquid_speed
    cause = "a solid's keyframes" if is_held_by_scripts else "the liquid"
    check_steps(1 / model.settings.time.fps / dt, cause)

    # Steps must resolve how viscosity stops the first flow. They grow as that dies out, and so are
    # never too many.
    decay_dt = (_decay_time(model) + state.time) / _STEPS_PER_DECAY
    dt = step_to_events(_event_times(model, solver), state.time, min(dt, decay_dt))
    return TimeStep(dt, pace=min(dt / (_FULL_PACE_SHARE * bulk_dt), 1.0))
