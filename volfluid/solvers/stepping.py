"""One step of a liquid with any solver, from a `State` to the next. Lengths are in spacings."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from torch import Tensor

from volfluid.core.errors import VolfluidError
from volfluid.core.maths.rows import top_speed
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.recycling import recycling
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Control, Driven, Schedule
from volfluid.solvers.dissolve.melting import Melting
from volfluid.solvers.liquid.drains import Sinks
from volfluid.solvers.liquid.emitters import Drive, Nozzle
from volfluid.solvers.liquid.forces import gravity_in_tank
from volfluid.solvers.liquid.limits import check_sinkers, warn_of_slow_sinkers
from volfluid.solvers.liquid.probes import Probes
from volfluid.solvers.liquid.settling import settle_pools
from volfluid.solvers.liquid.solver import LiquidSolver, PackingSolver, SolveStats
from volfluid.solvers.liquid.time_step import choose_time_step
from volfluid.solvers.liquid.travel.carriers import Carrier, Ride, queue_ride, step_with_carriers
from volfluid.solvers.liquid.travel.journey import Journey
from volfluid.solvers.liquid.travel.recentring import recentred
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import move_bodies, scripted_anchor_poses, with_twists_to_reach
from volfluid.solvers.rigid.release import with_thrown_solids
from volfluid.solvers.state import State

# A simulation has diverged if a particle is this many times as fast as the scene's energy explains,
# or if the mean density error is greater than any that a working solve leaves.
_DIVERGED_SPEED = 50.0
_DIVERGED_DENSITY_ERROR = 0.2


@dataclass(frozen=True, eq=False)
class Step:
    """A step that has been taken.

    Attributes:
        restart: a state from which the step can be taken again, to the same bytes.
        start: that state once prepared. It has the particles that took part, in `end`'s order.
        end: the next state. The particles that were born in the step are its last ones.
        birth_times: of those particles, as a tensor for each nozzle that emitted any.
        stats: of the pressure solve.
        extra_impulse: the solver's, for the particles of `start`; see `StepResult`.
        readings: the probes' row, if the scene has any.
    """

    restart: State
    start: State
    end: State
    birth_times: tuple[Tensor, ...]
    stats: SolveStats
    extra_impulse: Tensor | None
    readings: Array | None

    @classmethod
    def none_yet(cls, state: State) -> "Step":
        """Return a step of no length, for a state that no known step has led to."""
        return cls(state, state, state, (), SolveStats(), extra_impulse=None, readings=None)


@dataclass(frozen=True, eq=False)
class Stepper:
    """A model, its solver, and all that acts on the liquid around the solver's step."""

    model: Model
    solver: LiquidSolver
    nozzles: tuple[Nozzle, ...]
    sinks: Sinks
    probes: Probes | None
    melting: Melting | None
    carriers: tuple[Carrier, ...]
    journey: Journey | None
    riding_shapes: tuple[range, ...]  # the ids of each that starts with its container's velocity

    def step(self, restart: State, schedule: Schedule) -> Step:
        """Take one step from the state `restart`. It is not shortened to meet the schedule's end.

        `settle` must have been called before a run's first step.
        """
        model = self.model
        solver = self.solver

        # The first step moves crowded particles apart. Later ones remove drained or expired ones.
        if restart.time == 0:
            state = self._relax(restart)
        else:
            restart = self.sinks.retire(restart)
            state = restart
        can_share_particles = solver.prepares_idempotently and state is restart

        # Find the neighbours, choose the step's length, and set the scripted solids' twists.
        state, mean_pressure, ride = self._prepare_solver(state)
        if can_share_particles:
            restart = replace(restart, particles=state.particles)
        self.check_speed(state, state.speeds.fastest, state.time, schedule.frame)
        dt, pace = choose_time_step(
            model,
            solver,
            self.nozzles,
            state,
            schedule,
            mean_pressure,
            ride=ride,
            journey=self.journey,
        )
        control = self._control(state, schedule, dt, pace)
        bodies = with_thrown_solids(model, state, dt)
        start = replace(state, bodies=with_twists_to_reach(bodies, control.poses, dt))

        # The solver proper: pressure and all forces change the velocities. No time passes yet.
        if ride:
            result = step_with_carriers(model, solver, start, control, ride)
        else:
            result = solver.step(model, start, control)
        self._check_density(result.stats, schedule.frame)
        state = result.state

        readings = None
        if self.probes:
            readings, smoothed = self.probes.read(start, control, result)
            state = replace(state, smoothed_readings=smoothed)

        # The velocities that the scene dictates.
        drift = result.drift
        if control.driven:
            velocities = control.driven.imposed_on(state.particles.velocities)
            state = state.with_particles(velocities=velocities)
            if drift is not None:
                drift = drift * (1 - control.driven.share)[:, None]

        # Move the solids, and then the particles past them.
        bodies = move_bodies(model.bodies, state.bodies, control, start.time)
        state = solver.advect(model, state, bodies.obstacles, dt, drift)
        state = replace(
            state,
            time=start.time + dt,
            lag=control.lag_after,
            bodies=bodies,
            tank_motion=control.tank_motion,
        )

        state = self.sinks.catch_leaps(start, state)
        state, birth_times = self._emit(state, start.time, control, schedule.frame)
        end = self._travel_on(state, dt, ride)
        return Step(restart, start, end, birth_times, result.stats, result.extra_impulse, readings)

    def run(
        self,
        state: State,
        schedule: Schedule,
        on_step: Callable[[Step], None],
        max_steps: float = math.inf,
    ) -> tuple[Step, int]:
        """Step until the schedule's end is reached or passed, but at most `max_steps` times.

        Return the last step, and how many there were. There is at least one.
        """
        # No name may hold a state during its step, which frees the particles as soon as it can.
        pending = [state]
        del state
        count = 0
        with recycling():
            while True:
                step = self.step(pending.pop(), schedule)
                on_step(step)
                count += 1
                if step.end.time >= schedule.end or count >= max_steps:
                    return step, count
                pending.append(step.end)
                del step

    def settle(self, state: State, on_step: Callable[[int], None]) -> State:
        """Make a state ready for its first step. `on_step` is told the settling's steps so far."""
        if state.is_settled:
            return state
        model = self.model
        # This is not checked when the model is built, which reading a stored run does too.
        check_sinkers(model.settings)
        warn_of_slow_sinkers(model.settings)

        solver_class = type(self.solver)
        if issubclass(solver_class, PackingSolver):
            state = settle_pools(model, solver_class, state, self._still_shapes(), on_step)
        return replace(state, is_settled=True)

    def with_own_buffers(self) -> "Stepper":
        """Return an equal stepper that shares none of this one's scratch buffers."""
        return replace(self, solver=type(self.solver)(self.model))

    def with_gradients(self, parameters: Mapping[str, Tensor]) -> "Stepper":
        """Return a stepper whose steps make a graph, which reaches the `parameters` too."""
        model = self.model.with_gradients(parameters)
        return replace(self, model=model, solver=type(self.solver)(model, differentiable=True))

    def check_speed(self, state: State, speed: float, time: float, frame: int) -> None:
        """Raise an error if a particle's `speed` at a `time` shows that the run has diverged."""
        model = self.model
        free_fall = 0.0 if model.settings.boundaries.tank else model.g * time
        speeds = state.speeds
        explained = max(speeds.reference, model.scales.scripted_speed)
        speed_limit = _DIVERGED_SPEED * explained + free_fall + speeds.max_gain_from_pushes
        if not speed < speed_limit:  # which holds for NaN too
            symptom = f"a particle reached {speed * model.spacing:.3g} m/s"
            raise self._blow_up_error(frame, symptom, is_compressed=False)

    # The stages of a step

    def _relax(self, state: State) -> State:
        """Move crowded first particles apart. Gradients pass through this, unlike `settle`."""
        if isinstance(self.solver, PackingSolver):
            return self.solver.relax(self.model, state)
        return state

    def _prepare_solver(self, state: State) -> tuple[State, float, Ride | None]:
        """Call the solver's `prepare`, which in SPH sorts the particles and finds their neighbours.

        Return the state with its top speed measured, the particles' mean pressure, and their ride
        if any carrier moves.
        """
        particles = state.particles
        batch = ReadBackBatch()
        read_fastest = batch.add(top_speed(particles.velocities))
        read_total_pressure = batch.add(fixed_sum(particles.pressure))
        read_ride = queue_ride(self.carriers, self.sinks.drain_bounds, state, batch)
        state = self.solver.prepare(self.model, state, batch)

        ride = read_ride(state) if read_ride else None
        speeds = replace(state.speeds, fastest=ride.fastest if ride else float(read_fastest()))
        mean_pressure = float(read_total_pressure()) / max(len(particles), 1)
        return replace(state, speeds=speeds), mean_pressure, ride

    def _control(self, state: State, schedule: Schedule, dt: float, pace: float) -> Control:
        """Return what the scripts and the caller dictate for a step of `dt`."""
        tank_frame = self.model.tank_frame
        later = state.time + dt
        poses = scripted_anchor_poses(self.model.bodies, state.bodies.obstacles, later)
        lag = dt / 2 if self.solver.takes_long_steps else 0.0
        control = Control(dt, poses, pace=pace, lag_before=state.lag, lag_after=lag)
        if tank_frame.moves:
            tank_motion = tank_frame.motion(state.time, dt)
            control = replace(control, tank_motion=tank_motion, tank_axes=tank_frame.axes(later))

        ids = state.particles.ids
        gravity = gravity_in_tank(self.model, control)
        running = [nozzle for nozzle in self.nozzles if nozzle.runs_at(state.time)]
        drives = [nozzle.drive(state, control, gravity) for nozzle in running]
        return replace(
            control,
            acceleration=schedule.mean_acceleration(ids, state.time - state.lag, control.dt),
            driven=self._driven(state, drives),
            inlets=tuple(drive.inlet for drive in drives),
        )

    def _driven(self, state: State, drives: list[Drive]) -> Driven | None:
        """Return the velocities that nozzles and melting dictate, if any does."""
        parts = [drive.driven for drive in drives]
        if self.melting:
            parts.append(self.melting.hold(state))
        return functools.reduce(Driven.then, parts) if parts else None

    def _emit(
        self, state: State, since: float, control: Control, frame: int
    ) -> tuple[State, tuple[Tensor, ...]]:
        """Append the particles that the nozzles have released. Return their birth times too."""
        gravity = gravity_in_tank(self.model, control)
        birth_times = []
        for nozzle in self.nozzles:
            emission = nozzle.emit(state, since, self.solver.walls, gravity)
            if emission is not None:
                particles = state.particles.join(emission.particles)
                next_id = state.next_id + len(emission.particles)
                state = replace(state, particles=particles, next_id=next_id)
                birth_times.append(emission.birth_times)

        most_particles = self.solver.most_particles
        if len(state.particles) > most_particles:
            raise VolfluidError(
                f"frame {frame}: the emitters passed the limit of {most_particles:,} "
                "particles; give them a lifetime or a stop, or raise fluid.spacing"
            )
        return state, tuple(birth_times)

    def _travel_on(self, state: State, dt: float, ride: Ride | None) -> State:
        """Let the reference speed and the origin keep up with liquid that travels."""
        if self.journey:
            clear_time = ride.clear_time if ride else math.inf
            state = self.journey.with_reference_raised(state, dt, clear_time)
        if ride and ride.frame_velocity.any():
            state = recentred(self.model, state, ride.centre)
        return state

    def _still_shapes(self) -> list[range]:
        """Return the ids of each free liquid shape that rests in the world or in its container."""
        shapes = zip(self.model.settings.liquids, self.model.seeded_ids, strict=False)
        still = [
            ids
            for liquid, ids in shapes
            if ids and (ids in self.riding_shapes or not any(liquid.velocity))
        ]
        if self.melting:
            return [ids for ids in still if ids != self.melting.ids]
        return still

    # Checks for a simulation that has blown up, which messages call diverged

    def _check_density(self, stats: SolveStats, frame: int) -> None:
        limit = math.inf if stats.can_recover else _DIVERGED_DENSITY_ERROR
        if not stats.density_error < limit:  # or is NaN
            symptom = f"the liquid was compressed by {stats.density_error:.0%}"
            raise self._blow_up_error(frame, symptom, is_compressed=True)

    def _blow_up_error(self, frame: int, symptom: str, *, is_compressed: bool) -> VolfluidError:
        """Return the error for a `symptom`, with the likeliest cause that the scene suggests."""
        settings = self.model.settings
        if is_compressed and settings.emitters and settings.boundaries.tank:
            cause = "the emitters have probably filled the tank; stop them sooner or enlarge it"
        elif self.model.bodies.any_moves:
            cause = (
                "a moving solid probably traps liquid; slow it down, or leave the liquid a way out "
                "two spacings wide"
            )
        else:
            cause = self.solver.divergence_advice
        return VolfluidError(f"the simulation diverged at frame {frame}: {symptom}: {cause}")
