"""A liquid from frame to frame, with any solver: what a frame shows, and what is saved of it."""

import copy
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import log
from volfluid.core.layers import FrameLayers, SolidsLayer
from volfluid.core.maths.tensors import fixed_sum, top_speed
from volfluid.core.particles import Particles, unchecked_particles
from volfluid.core.pytorch.modes import wants_gradient
from volfluid.core.pytorch.transfer import constant, to_host
from volfluid.core.runtime import Backend
from volfluid.scene.settings import SimulationSettings
from volfluid.solids.motion import scripted_poses
from volfluid.solids.transforms import Array
from volfluid.solvers.checkpoints import load_state, save_state
from volfluid.solvers.control import Push, Schedule
from volfluid.solvers.dissolve.melting import Melting, with_melting_shape
from volfluid.solvers.gradients import StepInputs, run_with_gradients
from volfluid.solvers.interpolation import LiquidSnapshot, in_world, sample_state, sample_step
from volfluid.solvers.liquid.building import build_liquid
from volfluid.solvers.liquid.drains import Sinks
from volfluid.solvers.liquid.limits import check_steps
from volfluid.solvers.liquid.probes import Probes
from volfluid.solvers.liquid.scales import quantised
from volfluid.solvers.liquid.settling import SETTLING_STEPS
from volfluid.solvers.liquid.solver import LiquidSolver, SolveStats
from volfluid.solvers.rigid.bodies import mechanical_energy
from volfluid.solvers.simulator import NO_WORK, FrameStats, OnStep, Savable, Saved, unwatched
from volfluid.solvers.state import BodyState, State
from volfluid.solvers.stepping import Step, Stepper

_TIME_COLUMN = 0  # of a row of the probes' readings
_FRAME_TIME = "shown"  # what checkpoints call the frame's time


@dataclass(frozen=True, eq=False)
class LiquidFrameState:
    """A liquid's simulation at a frame. The steps have gone as far as its time, or a little past.

    Attributes:
        last_step: the one within which the frame lies.
        sample: the liquid at the frame's time, in the tank's coordinates.
        pushes: those that the last step has felt, or that a later one may feel.
        readings: the probes' rows, for the steps that began since the frame before.
    """

    last_step: Step
    sample: LiquidSnapshot
    pushes: tuple[Push, ...] = ()
    readings: tuple[Array, ...] = ()

    @property
    def time(self) -> float:
        return self.sample.time


def _felt_pushes(state: LiquidFrameState, push: Push | None) -> tuple[Push, ...]:
    """Return those of a frame's pushes and a new one that its last step or a later one may feel."""
    pushes = state.pushes if push is None else (*state.pushes, push)
    return tuple(one for one in pushes if one.end > state.last_step.start.time)


def _must_be_retaken(state: LiquidFrameState, pushes: tuple[Push, ...]) -> bool:
    """A step that ran past the frame has assumed that the acceleration would stay as it was."""
    return bool(pushes) and state.last_step.end.time > state.time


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
        built = build_liquid(with_melting_shape(settings), device, backend, initial)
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
            Probes(model, solver.pressure_kernel) if settings.probe_columns else None,
            Melting(settings.dissolve, model, state) if settings.dissolve else None,
            departure.carriers,
            departure.journey,
            departure.riding_shapes,
        )

        tensors = [*state.differentiable_tensors(), *self._parameters.values()]
        if model.bodies.any_free and wants_gradient(*tensors):
            log.warning("gradients hold the motion of free solids constant, and so are not exact")

    def with_own_buffers(self) -> Self:
        """Return an equal simulator that shares none of this one's scratch buffers."""
        other = copy.copy(self)
        other._stepper = self._stepper.with_own_buffers()
        return other

    def start(self) -> tuple[LiquidFrameState, FrameStats]:
        state = self._at(self._first_state)
        in_the_world = in_world(self.model, state.sample)
        energy = self._total_energy(in_the_world, float(self._liquid_energy(in_the_world)))
        return state, replace(NO_WORK, energy=energy)

    def advance(
        self, state: LiquidFrameState, frame: int, on_step: OnStep
    ) -> tuple[LiquidFrameState, FrameStats]:
        end = (frame + 1) / self.model.settings.time.fps
        return self.advance_to(state, end, frame + 1, on_step=on_step)

    def trimmed(self, state: LiquidFrameState, frame: int) -> LiquidFrameState:
        return self.trimmed_for(state, (frame + 1) / self.model.settings.time.fps)

    def trimmed_for(
        self, state: LiquidFrameState, end: float, push: Push | None = None
    ) -> LiquidFrameState:
        """Keep no more of a frame than `advance_to` needs for this `end` and this `push`."""
        step = state.last_step
        if _must_be_retaken(state, _felt_pushes(state, push)):
            return self.rewound(state)
        if state.pushes or step.end.time >= end:
            return state
        return _holding_only(state, step.end)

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
        latest, pushes = self._resume_point(state, push)
        step_log = _StepLog(end, self.model.settings.time.fps, on_step)
        last_step = state.last_step
        if latest.time < end:
            last_step = self._take_steps(latest, Schedule(end, frame, pushes), step_log)

        # A step that was taken again has given its readings to an earlier frame.
        readings = tuple(row for row in step_log.readings if row[_TIME_COLUMN] >= state.time)
        sample, retired = self._sample(last_step, end)

        in_the_world = in_world(self.model, sample)
        speed, liquid_energy = to_host(
            top_speed(sample.particles.velocities), self._liquid_energy(in_the_world)
        )
        self._stepper.check_speed(last_step.end, float(speed), end, frame)

        solves = step_log.solves or [last_step.stats]
        stats = FrameStats(
            steps=len(step_log.solves),
            iterations=statistics.fmean(solve.iterations for solve in solves),
            density_error=max(solve.density_error for solve in solves),
            energy=self._total_energy(in_the_world, float(liquid_energy)),
            retired=retired,
        )
        return LiquidFrameState(last_step, sample, pushes, readings), stats

    def layers(self, state: LiquidFrameState, frame: int) -> FrameLayers:
        """Return the liquid, the solids and the probes' readings, in SI units."""
        sample = in_world(self.model, state.sample)
        probes = self._stepper.probes
        columns = probes.columns if probes else []
        table = np.reshape(state.readings, (len(state.readings), len(columns)))
        return FrameLayers(
            liquid=self._liquid_layer(sample),
            solids=self._solids_layer(sample),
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
        step = self._stepper.step(restart, Schedule(time, int(saved["frame"])))
        sample, _ = self._sample(step, time)
        return LiquidFrameState(step, sample, readings=readings)

    # Steps

    def _at(self, state: State) -> LiquidFrameState:
        """Return a frame that lies exactly on a state."""
        return LiquidFrameState(Step.none_yet(state), sample_state(self.model, state))

    def _resume_point(
        self, state: LiquidFrameState, push: Push | None
    ) -> tuple[State, tuple[Push, ...]]:
        """Return the state from which steps go on with a new `push`, and all that they may feel."""
        step = state.last_step
        pushes = _felt_pushes(state, push)
        latest = step.restart if _must_be_retaken(state, pushes) else step.end
        if push is not None:
            latest = self._with_speeds_for(push, latest)
        return latest, pushes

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

    def _take_steps(self, state: State, schedule: Schedule, step_log: _StepLog) -> Step:
        """Step to the end of a schedule, with a graph if a gradient is wanted."""
        state = self._stepper.settle(state, step_log.record_settling)
        inputs = StepInputs(state, self._parameters, schedule)
        if wants_gradient(*inputs.tensors()):
            return run_with_gradients(self._stepper, inputs, step_log.record)
        last_step, _ = self._stepper.run(state.detached(), schedule, step_log.record)
        return last_step

    def _sample(self, step: Step, time: float) -> tuple[LiquidSnapshot, int]:
        """Return the liquid at a `time` within a step, and the count retired by then."""
        sample = sample_step(self.model, step, time)
        remaining = self._stepper.sinks.remaining(sample.particles, time)
        retired = step.end.retired + len(sample.particles) - len(remaining)
        return replace(sample, particles=remaining), retired

    # What a frame shows. Each sample is in the world's coordinates.

    def _liquid_layer(self, sample: LiquidSnapshot) -> Particles:
        """Return the visible particles in SI units, in the order of their ids."""
        model = self.model
        particles = sample.particles
        if self._stepper.melting:
            particles = self._stepper.melting.molten(particles, sample.time)
        particles = particles.take(particles.ids.argsort(stable=True))

        origin = constant(tuple(model.origin), model.device, torch.float64)
        positions = particles.positions.double() * model.spacing + origin
        velocities = particles.velocities * model.spacing
        pascals = particles.pressure * (model.settings.fluid.density * model.spacing**2)
        attributes = {**particles.attributes, "pressure": pascals}
        # The speeds have been checked, so all is finite.
        return unchecked_particles(positions, velocities, model.spacing, particles.ids, attributes)

    def _solids_layer(self, sample: LiquidSnapshot) -> SolidsLayer:
        """Return the solids' poses, and their twists in SI units if any of them is free."""
        model = self.model
        poses = sample.poses.copy()
        morphing = list(model.bodies.morphs)
        if morphing:  # each frame's own mesh has its motion, which the pose must leave out
            poses[morphing] = scripted_poses(model.settings.boundaries, sample.time)[morphing]

        if not model.bodies.any_free:
            return SolidsLayer(poses)
        return SolidsLayer(poses, sample.twists * np.repeat([model.spacing, 1], 3))

    def _liquid_energy(self, sample: LiquidSnapshot) -> Tensor:
        """Return the particles' kinetic plus potential energy, in the simulation's units."""
        positions = sample.particles.positions.detach().double()
        velocities = sample.particles.velocities.detach().double()
        datum = constant(tuple(self.model.scales.datum), positions.device, positions.dtype)
        kinetic = (0.5 * velocities).mul_(velocities)
        return fixed_sum(kinetic.addcmul_(datum - positions, self.model.device_gravity))

    def _total_energy(self, sample: LiquidSnapshot, liquid_energy: float) -> float:
        """Return the energy of the liquid and the free solids, in joules."""
        model = self.model
        energy = liquid_energy
        if model.bodies.any_free:
            bodies = BodyState(model.obstacles.posed(sample.poses), sample.twists)
            energy += mechanical_energy(model.bodies, bodies, model.gravity, model.scales.datum)
        return float(energy * model.settings.fluid.density * model.spacing**5)
