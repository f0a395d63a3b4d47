"""A simulation that its caller advances, and may push on the way."""

import copy
import math
from numbers import Real
from typing import Self

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_SPEED, explaining_gpu_memory
from volfluid.core.maths.rows import top_speed
from volfluid.core.particles import Particles, Values, as_tensor, tensors_of
from volfluid.core.pytorch.modes import own_torch_modes, wants_gradient
from volfluid.core.pytorch.snapshots import snapshot
from volfluid.frame import Frame
from volfluid.pipeline.simulating import MEMORY_ADVICE, FrameMaker, start_from_arguments
from volfluid.scene.loader import SceneLike
from volfluid.scene.loading.parameters import Parameters
from volfluid.solvers.control import Push
from volfluid.solvers.liquid_simulator import LiquidFrameState, LiquidSimulator
from volfluid.solvers.simulator import FrameStats

# For each part of a frame that a caller may mistake for the state, what to do in place of that.
_CURES = {
    "poses": "move a solid by its keyframes or its motion in the scene",
    "twists": "move a solid by its keyframes or its motion in the scene",
    "particles": "push the liquid by `acceleration`, or start a Simulation from these particles",
}


def _snapshot_parts(frame: Frame) -> dict[str, object]:
    """Return a snapshot of each part of a frame that `_CURES` names."""
    particles = frame.particles
    return {
        "poses": snapshot(frame.poses),
        "twists": snapshot(frame.twists),
        "particles": snapshot([particles.positions, particles.velocities]),
    }


class Simulation:
    """A liquid that advances by any time that it is asked to. The arguments are `simulate`'s.

    Attributes:
        frame: the liquid now. Its number is that of the scene's nearest frame. It is a report,
            and changing it does not change the simulation.
    """

    frame: Frame

    @own_torch_modes()
    def __init__(
        self,
        scene: SceneLike,
        initial: Particles | None = None,
        parameters: Parameters | None = None,
        *,
        device: str | torch.device = "auto",
        backend: str = "compiled",
    ) -> None:
        started, scene = start_from_arguments(scene, initial, parameters, device, backend)
        if not isinstance(started.simulator, LiquidSimulator):
            raise InputError("smoke and cubes advance by whole frames; use vf.simulate for them")
        self._simulator = started.simulator
        self._state: LiquidFrameState = started.state
        self._advances = 0
        self._frames = FrameMaker(scene, backend)

        # The simulator has taken these tensors' values, and would not follow a later change.
        self._sources = dict(parameters or {})
        if initial is not None and wants_gradient(*tensors_of(initial)):
            self._sources["initial"] = initial
        self._sources_at_start = {name: snapshot(source) for name, source in self._sources.items()}

        self._report(started.health)

    @property
    def time(self) -> float:
        """In seconds."""
        return self._state.time

    @own_torch_modes()
    @explaining_gpu_memory(MEMORY_ADVICE)
    def advance(self, seconds: float, acceleration: Values | None = None) -> Frame:
        """Simulate on, and return the new `frame`.

        The `acceleration` in m/s² acts on the liquid all that time, besides gravity. It is (3,) for
        all particles, or has a row for each of `frame.particles`, which are in the order of their
        ids. A longer table is indexed by id.
        """
        if not (isinstance(seconds, Real) and self.time < self.time + seconds < math.inf):
            raise InputError(f"advance: expected a number of seconds above 0, got {seconds!r}")
        self._require_unchanged_sources()
        self._require_untouched_frame()

        end = self.time + float(seconds)
        push = None if acceleration is None else self._push(as_tensor(acceleration), end)

        # Free most of the last step. Should this advance fail, the next one takes that step again.
        trimmed = self._simulator.trimmed_for(self._state, end, push)
        self._state = self._simulator.rewound(self._state)
        self._state, stats = self._simulator.advance_to(trimmed, end, self._advances + 1, push)
        self._advances += 1
        self._report(stats)
        return self.frame

    def copy(self) -> Self:
        """Return a simulation that goes on from here by itself. Its gradients reach back too."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))  # a state is never changed, so both may start from it
        other._simulator = self._simulator.with_own_buffers()
        other._frames = copy.copy(self._frames)
        other.frame = copy.copy(self.frame)
        return other

    __copy__ = copy

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    def __repr__(self) -> str:
        return f"Simulation({len(self._ids)} particles, time={self.time:g})"

    def _report(self, stats: FrameStats) -> None:
        """Make `frame` from the state."""
        number = round(self.time * self._simulator.model.settings.time.fps)
        layers = self._simulator.layers(self._state, number)
        self.frame = self._frames.make_next(layers, stats, number, self.time)
        self._ids = self.frame.particles.ids.clone()
        self._frame_as_reported = _snapshot_parts(self.frame)

    def _require_unchanged_sources(self) -> None:
        for name, source in self._sources.items():
            if snapshot(source) != self._sources_at_start[name]:
                raise InputError(
                    f"{name} has changed since this simulation took its values; make a new "
                    "Simulation after each change"
                )

    def _require_untouched_frame(self) -> None:
        """Refuse, once, to go on as if a change to `frame` had reached the simulation."""
        before = self._frame_as_reported
        self._frame_as_reported = _snapshot_parts(self.frame)
        for part, now in self._frame_as_reported.items():
            if now != before[part]:
                raise InputError(
                    f"frame.{part} was changed, but a frame only reports the simulation, so "
                    f"nothing was advanced; {_CURES[part]}"
                )

    def _ids_of_rows(self, acceleration: Tensor) -> Tensor | None:
        """Return the id that each row of an `acceleration` is for, or None if it is for all."""
        ids = self._ids
        if acceleration.shape == (3,):
            return None
        if acceleration.shape == (len(ids), 3):
            return ids

        is_table = acceleration.ndim == 2 and acceleration.shape[1] == 3
        if is_table and bool(((ids >= 0) & (ids < len(acceleration))).all()):
            return torch.arange(len(acceleration), device=ids.device)
        raise InputError(
            f"acceleration: expected the shape (3,), or ({len(ids)}, 3) with a row for "
            f"each of frame.particles, got {tuple(acceleration.shape)}"
        )

    def _push(self, acceleration: Tensor, end: float) -> Push | None:
        """Return an `acceleration` in m/s² as a push from now until `end`, unless it is empty."""
        model = self._simulator.model
        ids = self._ids_of_rows(acceleration)
        in_spacings = acceleration.to(model.device_gravity) / model.spacing

        peak = float(top_speed(in_spacings.view(-1, 3)))
        speed_over_one_spacing = math.sqrt(peak) * model.spacing
        if not speed_over_one_spacing < MOST_SPEED:
            raise InputError(
                f"acceleration: reaches {peak * model.spacing:.3g} m/s²; check what computed it"
            )
        if len(in_spacings) == 0:
            return None
        return Push(self.time, end, in_spacings, ids, peak)
