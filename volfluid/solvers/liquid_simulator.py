"""A liquid from frame to frame, with any solver: its steps, and what is saved of them."""

import copy
import functools
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import log
from volfluid.core.layers import FrameLayers
from volfluid.core.maths.rows import top_speed
from volfluid.core.particles import Particles
from volfluid.core.pytorch.modes import wants_gradient
from volfluid.core.pytorch.recycling import return_free_memory
from volfluid.core.pytorch.transfer import to_host
from volfluid.core.runtime import Backend
from volfluid.scene.settings import SimulationSettings
from volfluid.solids.transforms import Array
from volfluid.solvers.checkpoints import load_state, save_state
from volfluid.solvers.control import Push, Schedule
from volfluid.solvers.dissolve.melting import Melting, with_melting_shape
from volfluid.solvers.gradients import StepInputs, run_with_gradients
from volfluid.solvers.interpolation import LiquidSnapshot, sample_state, sample_step
from volfluid.solvers.liquid.building import build_liquid
from volfluid.solvers.liquid.drains import Sinks
from volfluid.solvers.liquid.limits import check_steps
from volfluid.solvers.liquid.scales import quantised
from volfluid.solvers.liquid.settling import SETTLING_STEPS
from volfluid.solvers.liquid.solver import LiquidSolver, SolveStats
from volfluid.solvers.showing import energy_sums, liquid_layer, solids_layer, total_energy
from volfluid.solvers.simulator import NO_WORK, FrameStats, OnStep, Savable, Saved, unwatched
from volfluid.solvers.sph.advice import notice_faster_solver
from volfluid.solvers.state import State
from volfluid.solvers.stepping import Step, Stepper

_TIME_COLUMN = 0  # of a row of the probes' readings
_FRAME_TIME = "shown"  # what checkpoints call the frame's time
# From this many on, the solver's buffers are freed while a frame is made, which needs as much.
# With fewer, a frame has too few steps to make up for allocating them anew.
_MANY_PARTICLES = 4_000_000


@dataclass(eq=False)
class LiquidFrameState:
    """A liquid's simulation at a frame. The steps have gone as far as its time, or a little past.

    Attributes:
        last_step: the one within which the frame lies.
        sample: the liquid at the frame's time, in the tank's coordinates.
        pushes: those that the last step has felt, or that a later one may feel.
        readings: the probes' rows, for the steps that began since the frame before.
        is_single_use: whether the steps that go on from it take its particles away, so that those
            are freed after the first one. No other frame is ever changed.
    """

    last_step: Step
    sample: LiquidSnapshot
    pushes: tuple[Push, ...] = ()
    readings: tuple[Array, ...] = ()
    is_single_use: bool = False

    @property
    def time(self) -> float:
        return self.sample.time

    def drop_particles(self) -> None:
        none = self.sample.particles.emptied()
        self.last_step = Step.none_yet(replace(self.last_step.end, particles=none))
        self.sample = replace(self.sample, particles=none)


def _felt_pushes(state: LiquidFrameState, push: Push | None) -> tuple[Push, ...]:
    """Return those of a frame's pushes and a new one that its last step or a later one may feel."""
    pushes = state.pushes if push is None else (*state.pushes, push)
    start = state.last_step.start
    return tuple(one for one in pushes if one.end > start.time - start.lag)


def _must_be_retaken(state: LiquidFrameState, pushes: tuple[Push, ...]) -> bool:
    """A step that ran past the frame has assumed that the acceleration would stay as it was."""
    return bool(pushes) and state.last_step.end.time > state.time


def _resume_point(state: LiquidFrameState, pushes: tuple[Push, ...]) -> State:
    """Return the state from which steps go on, if they may feel these `pushes`."""
    step = state.last_step
    return step.restart if _must_be_retaken(state, pushes) else step.end


def _holding_only(state: LiquidFrameState, kept: State) -> LiquidFrameState:
    """Return a frame whose steps go on from `kept`. It keeps its time, but cannot be shown."""
    stand_in = replace(state.sample, particles=kept.particles)
    return LiquidFrameState(Step.none_yet(kept), stand_in, state.pushes)


class _StepLog:
    """Collects what the steps on the way to one frame report, and shows their progress."""

    def __init__(self, end: float, fps: float, on_step: OnStep) -> None:
        self.solves: list[SolveStats] = []
        self.readings: list[Array] = []
        self._end = end
        self._fps = fps
        self._on_step = on_step

    def record_settling(self, steps: int) -> None:
        self._on_step(0.0, steps, SETTLING_STEPS)

    def record(self, step: Step) -> None:
        self.solves.append(step.stats)
        if step.readings is not None:
            self.readings.append(step.readings)

        time_left = max(self._end - step.end.time, 0.0)
        steps_left = math.ceil(time_left / (step.end.time - step.start.time))
        self._on_step(1 - time_left * self._fps, len(self.solves), len(self.solves) + steps_left)


class LiquidSimulator:
    """The `Simulator` of a liquid, and of a shape that melts into one.

    Args:
        settings: what is simulated.
        solver_class: what takes the steps.
        device: on which the particles are held.
        backend: "compiled" for kernels, or "torch" for the same operations in plain torch.
        initial: particles that take the place of the liquid shapes.
        parameters: tensors for keys of `PARAMETERS`, with the values that the settings have.
            Gradients reach them.
    """

    def __init__(
        self,
        settings: SimulationSettings,
        solver_class: type[LiquidSolver],
        device: torch.device,
        backend: Backend,
        initial: Particles | None = None,
        parameters: Mapping[str, Tensor] | None = None,
    ) -> None:
        built = build_liquid(with_melting_shape(settings), solver_class, device, backend, initial)
        model, state, nozzles, departure = built
        self.model = model
        self._first_state = state
        self._parameters = dict(parameters or {})

        solver = solver_class.for_model(model)
        if settings.time.frames > 1:
            speed = max([model.scales.start_speed, *(nozzle.speed for nozzle in nozzles)])
            first_dt = solver.max_time_step(model, state, speed)
            check_steps(1 / (settings.time.fps * first_dt), "this scene")

        self._stepper = Stepper(
            model,
            solver,
            nozzles,
            Sinks(model),
            solver.make_probes(model) if settings.probe_columns else None,
            Melting(settings.dissolve, model, state) if settings.dissolve else None,
            departure.carriers,
            departure.journey,
            departure.riding_shapes,
        )

        tensors = [*state.differentiable_tensors(), *self._parameters.values()]
        if wants_gradient(*tensors):
            self._require_gradients()
            if model.bodies.any_free:
                log.warning(
                    "gradients hold the motion of free solids constant, and so are not exact"
                )

    def with_own_buffers(self) -> Self:
        """Return an equal simulator that shares none of this one's scratch buffers."""
        other = copy.copy(self)
        other._stepper = self._stepper.with_own_buffers()
        return other

    def start(self) -> tuple[LiquidFrameState, FrameStats]:
        first = self._first_state
        self._first_state = replace(first, particles=first.particles.emptied())
        state = self._at(first)
        (sums,) = to_host(energy_sums(state.sample.particles))
        return state, replace(NO_WORK, energy=total_energy(self.model, state.sample, sums))

    def advance(
        self, state: LiquidFrameState, frame: int, on_step: OnStep
    ) -> tuple[LiquidFrameState, FrameStats]:
        end = (frame + 1) / self.model.settings.time.fps
        return self.advance_to(state, end, frame + 1, on_step=on_step)

    def notice_faster_solver(self, state: LiquidFrameState) -> None:
        """Name a solver that would be much faster from the first `state` on, if one would do."""
        tensors = [*state.last_step.end.differentiable_tensors(), *self._parameters.values()]
        if not wants_gradient(*tensors):
            notice_faster_solver(self.model, len(state.sample.particles))

    def trimmed(self, state: LiquidFrameState, frame: int) -> LiquidFrameState:
        return self.trimmed_for(state, (frame + 1) / self.model.settings.time.fps)

    def trimmed_for(
        self, state: LiquidFrameState, end: float, push: Push | None = None
    ) -> LiquidFrameState:
        """Keep no more of a frame than one call of `advance_to` needs for this `end` and `push`."""
        pushes = _felt_pushes(state, push)
        takes_no_step = state.last_step.end.time >= end
        if not _must_be_retaken(state, pushes) and (state.pushes or takes_no_step):
            return state
        return replace(_holding_only(state, _resume_point(state, pushes)), is_single_use=True)

    def rewound(self, state: LiquidFrameState) -> LiquidFrameState:
        """Keep only the state before a frame's last step. Any advance can start from that."""
        return _holding_only(state, state.last_step.restart)

    def advance_to(
        self,
        state: LiquidFrameState,
        end: float,
        frame: int,
        push: Push | None = None,
        on_step: OnStep = unwatched,
    ) -> tuple[LiquidFrameState, FrameStats]:
        """Simulate up to the time `end`, which counts as the frame with the number `frame`.

        A `push` must last from the `state`'s time until then.
        """
        pushes = _felt_pushes(state, push)
        step_log = _StepLog(end, self.model.settings.time.fps, on_step)
        schedule = Schedule(end, frame, pushes)
        if _resume_point(state, pushes).time < end:
            last_step = self._take_steps(state, schedule, push, step_log)
        else:
            last_step = state.last_step

        if len(last_step.end.particles) >= _MANY_PARTICLES:
            self._stepper = self._stepper.with_own_buffers()
            return_free_memory()

        # A step that was taken again has given its readings to an earlier frame.
        readings = tuple(row for row in step_log.readings if row[_TIME_COLUMN] >= state.time)
        sample, retired = self._sample(last_step, schedule)

        speed, sums = to_host(top_speed(sample.particles.velocities), energy_sums(sample.particles))
        self._stepper.check_speed(last_step.end, float(speed), end, frame)

        solves = step_log.solves or [last_step.stats]
        stats = FrameStats(
            steps=len(step_log.solves),
            iterations=statistics.fmean(solve.iterations for solve in solves),
            density_error=max(solve.density_error for solve in solves),
            energy=total_energy(self.model, sample, sums),
            retired=retired,
        )
        return LiquidFrameState(last_step, sample, pushes, readings), stats

    def layers(self, state: LiquidFrameState, frame: int) -> FrameLayers:
        """Return the liquid, the solids and the probes' readings, in SI units."""
        visible = state.sample.particles
        if self._stepper.melting:
            visible = self._stepper.melting.molten(visible, state.time)

        probes = self._stepper.probes
        columns = probes.columns if probes else []
        table = np.reshape(state.readings, (len(state.readings), len(columns)))
        return FrameLayers(
            liquid=liquid_layer(self.model, visible, state.time),
            solids=solids_layer(self.model, state.sample),
            probes=dict(zip(columns, table.T, strict=True)),
        )

    def save(self, state: LiquidFrameState) -> Savable:
        """Return the state before the last step, which `restore` takes again."""
        of_frame = {_FRAME_TIME: state.time, "readings": np.array(state.readings)}
        return save_state(state.last_step.restart) | of_frame

    def restore(self, saved: Saved) -> LiquidFrameState:
        """Load the state before a frame's last step, and take that step again."""
        restart = load_state(self.model, self._first_state, saved)
        time = float(saved.get(_FRAME_TIME, restart.time))  # version 1 ended steps on frames
        readings = tuple(saved.get("readings", ()))
        if restart.time >= time:
            return replace(self._at(restart), readings=readings)

        restart = self._stepper.settle(restart, on_step=lambda _: None)
        schedule = Schedule(time, int(saved["frame"]))
        step = self._stepper.step(restart, schedule)
        sample, _ = self._sample(step, schedule)
        return LiquidFrameState(step, sample, readings=readings)

    # Steps

    def _at(self, state: State) -> LiquidFrameState:
        """Return a frame that lies exactly on a state."""
        return LiquidFrameState(Step.none_yet(state), sample_state(self.model, state))

    def _take_over(
        self, state: LiquidFrameState, schedule: Schedule, push: Push | None, step_log: _StepLog
    ) -> State:
        """Return the state from which a frame's steps go on with a new `push`, ready for them."""
        latest = _resume_point(state, schedule.pushes)
        if state.is_single_use:
            state.drop_particles()
        if push is not None:
            latest = self._with_speeds_for(push, latest)
        return self._stepper.settle(latest, step_log.record_settling)

    def _with_speeds_for(self, push: Push, state: State) -> State:
        """Raise a state's reference speed and its limit for a blow-up, to allow for a `push`.

        The reference becomes at least the speed that the push would give over the scene's span.
        """
        reference = state.speeds.reference
        speed_over_span = math.sqrt(2 * push.peak * self.model.scales.span)
        if speed_over_span > reference:
            reference = quantised(speed_over_span)
        gain = state.speeds.max_gain_from_pushes + push.peak * (push.end - push.start)
        speeds = replace(state.speeds, reference=reference, max_gain_from_pushes=gain)
        return replace(state, speeds=speeds)

    def _take_steps(
        self, state: LiquidFrameState, schedule: Schedule, push: Push | None, step_log: _StepLog
    ) -> Step:
        """Step from a frame to the end of a schedule, with a graph if a gradient is wanted."""
        take_over = functools.partial(self._take_over, state, schedule, push, step_log)
        if self._wants_gradient(_resume_point(state, schedule.pushes), schedule):
            self._require_gradients()
            inputs = StepInputs(take_over(), self._parameters, schedule)
            return run_with_gradients(self._stepper, inputs, step_log.record)

        # The first state gets no name here, which would keep it alive through all the steps.
        last_step, _ = self._stepper.run(take_over().detached(), schedule, step_log.record)
        return last_step

    def _require_gradients(self) -> None:
        """Have a solver that has none refuse them now, and not only in the backward pass."""
        self._stepper.with_gradients({})

    def _wants_gradient(self, state: State, schedule: Schedule) -> bool:
        return wants_gradient(*StepInputs(state, self._parameters, schedule).tensors())

    def _sample(self, step: Step, schedule: Schedule) -> tuple[LiquidSnapshot, int]:
        """Return the liquid at a schedule's end within a step, and the count retired by then."""
        sample = sample_step(self.model, self._stepper.solver, step, schedule)
        remaining = self._stepper.sinks.remaining(sample.particles, schedule.end)
        retired = step.end.retired + len(sample.particles) - len(remaining)
        return replace(sample, particles=remaining), retired
