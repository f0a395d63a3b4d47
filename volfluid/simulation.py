"""A simulation that its caller advances, and may push on the way."""

import math
from copy import copy as shallow
from numbers import Real
from typing import Self

import torch

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_SPEED, explaining_gpu_memory
from volfluid.core.maths.tensors import top_speed
from volfluid.core.particles import Particles, Values, as_tensor, tensors_of
from volfluid.core.pytorch.modes import own_torch_modes, wants_gradient
from volfluid.core.pytorch.snapshots import snapshot
from volfluid.frame import Frame
from volfluid.pipeline.inputs.simulating import COARSER, Framer, started
from volfluid.scene.loader import SceneLike
from volfluid.scene.loading.parameters import Parameters
from volfluid.solvers.liquid.forcing import Push
from volfluid.solvers.sph import simulation as sph

_CURES = {
    "poses": "move a solid by its keyframes or its motion in the scene",
    "twists": "move a solid by its keyframes or its motion in the scene",
    "particles": "push the liquid by `acceleration`, or start a Simulation from these particles",
}


class Simulation:
    """A liquid that advances by any time that it is asked to. The arguments are `simulate`'s.

    Attributes:
        frame: the liquid now. Its number is that of the scene's nearest frame. It is a report,
            and changing it does not change the simulation.
    """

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
        stepper, scene = started(scene, initial, parameters, device, backend)
        if not isinstance(stepper, sph.Simulation):
            raise InputError("smoke and cubes advance by whole frames; use vf.simulate for them")
        self._liquid, self._framer = stepper, Framer(scene, backend)
        # It has taken these tensors' values, and would not follow a later change.
        sources = dict(parameters or {})
        if initial is not None and wants_gradient(*tensors_of(initial)):
            sources["initial"] = initial
        self._sources = sources
        self._sources_at_start = {name: snapshot(one) for name, one in sources.items()}
        self._show()

    def _require_unchanged_sources(self) -> None:
        for name, source in self._sources.items():
            if snapshot(source) != self._sources_at_start[name]:
                raise InputError(
                    f"{name} has changed since this simulation took its values; make a new "
                    "Simulation after each change"
                )

    def _show(self) -> None:
        liquid, fps = self._liquid, self._framer.scene.time.fps
        self.frame: Frame = self._framer.next(liquid, round(liquid.time * fps), liquid.time)
        self._ids = self.frame.particles.ids.clone()
        self._reported = self._frame_state()

    def _frame_state(self) -> dict[str, object]:
        """Return a snapshot of the parts of `frame` that a caller may mistake for the state."""
        particles = self.frame.particles
        return {
            "poses": snapshot(self.frame.poses),
            "twists": snapshot(self.frame.twists),
            "particles": snapshot([particles.positions, particles.velocities]),
        }

    def _require_untouched_frame(self) -> None:
        """Refuse, once, to go on as if a change to `frame` had reached the simulation."""
        before = self._reported
        self._reported = self._frame_state()
        for part, state in self._reported.items():
            if state != before[part]:
                raise InputError(
                    f"frame.{part} was changed, but a frame only reports the simulation, so "
                    f"nothing was advanced; {_CURES[part]}"
                )

    @property
    def time(self) -> float:
        """In seconds."""
        return self._liquid.time

    def _push(self, acceleration: Values, end: float) -> Push | None:
        liquid, ids, given = self._liquid, self._ids, as_tensor(acceleration)
        rows = given.to(liquid.state.v) / liquid.spacing
        if given.shape not in ((3,), (len(ids), 3)):
            is_table = given.ndim == 2 and given.shape[1] == 3
            if not (is_table and bool(((ids >= 0) & (ids < len(given))).all())):
                raise InputError(
                    f"acceleration: expected the shape (3,), or ({len(ids)}, 3) with a row for "
                    f"each of frame.particles, got {tuple(given.shape)}"
                )
            ids = torch.arange(len(given), device=ids.device)
        most = float(top_speed(rows.view(-1, 3)))
        if not math.sqrt(most) * liquid.spacing < MOST_SPEED:
            raise InputError(
                f"acceleration: reaches {most * liquid.spacing:.3g} m/s²; check what computed it"
            )
        return (
            Push(self.time, end, ids if rows.ndim == 2 else None, rows, most) if len(rows) else None
        )

    @own_torch_modes()
    @explaining_gpu_memory(COARSER)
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
        self._liquid.advance_to(
            end, None if acceleration is None else self._push(acceleration, end)
        )
        self._show()
        return self.frame

    def copy(self) -> Self:
        """Return a simulation that goes on from here by itself. Its gradients reach back too."""
        other = object.__new__(type(self))
        vars(other).update({name: shallow(value) for name, value in vars(self).items()})
        return other

    __copy__ = copy

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    def __repr__(self) -> str:
        return f"Simulation({len(self._ids)} particles, time={self.time:g})"
