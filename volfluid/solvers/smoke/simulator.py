"""Smoke from frame to frame."""

import itertools
import math

import numpy as np
import torch

from volfluid.core.layers import FrameLayers, SmokeLayer, SolidsLayer
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.runtime import Backend
from volfluid.scene.settings import SmokeSettings
from volfluid.solids.motion import scripted_poses
from volfluid.solvers.simulator import NO_WORK, FrameStats, OnStep, Savable, Saved, unwatched
from volfluid.solvers.smoke.model import SmokeModel, SmokeState
from volfluid.solvers.smoke.pressure import fluid_divergence
from volfluid.solvers.smoke.step import AirSolver, step

_CFL = 3.0  # cells that the air may cross in a step. Any step is stable, but a long one smears
_MAX_STEPS = 16  # in a frame, which bounds its cost
_AIR_DENSITY = 1.2  # kg/m³
_MIN_DENSITY = 1e-3  # fainter smoke is handed over as none, which keeps its volume sparse


class SmokeSimulator:
    """The `Simulator` of smoke. Each frame takes equal steps, and ends on one."""

    def __init__(self, settings: SmokeSettings, device: torch.device, backend: Backend) -> None:
        self.model = SmokeModel.of(settings, device, backend)
        maccormack = settings.advection == "maccormack"
        self.air = AirSolver(self.model.grid, maccormack=maccormack, backend=backend)

    def start(self) -> tuple[SmokeState, FrameStats]:
        return SmokeState.still(self.model), NO_WORK

    def advance(
        self, state: SmokeState, frame: int, on_step: OnStep = unwatched
    ) -> tuple[SmokeState, FrameStats]:
        """Take the `state` from `frame` to the next one, in place."""
        settings = self.model.settings
        interval = 1 / settings.time.fps
        steps = min(max(math.ceil(state.max_speed * interval / _CFL), 1), _MAX_STEPS)
        times = [(frame + index / steps) * interval for index in range(steps + 1)]
        iterations = 0
        for index, (start, end) in enumerate(itertools.pairwise(times)):
            # This difference is exact, so a restored state finds the solids just where they were.
            iterations += step(self.model, state, self.air, start, end - start)
            on_step((index + 1) / steps, index + 1, steps)

        # One read-back serves the next frame's steps and this frame's statistics.
        faces = torch.cat([component.view(-1) for component in state.velocity])
        outflow = fluid_divergence(state.velocity, state.solids)
        measured = faces.abs().max(), fixed_sum(faces.square()), fixed_sum(outflow.abs())
        state.max_speed, squared_speeds, total_outflow = torch.stack(measured).tolist()
        return state, FrameStats(
            steps=steps,
            iterations=iterations / steps,
            density_error=total_outflow / math.prod(settings.shape) * interval / steps,
            energy=_AIR_DENSITY * squared_speeds / 2 * settings.cell**5,
            retired=0,
        )

    def trimmed(self, state: SmokeState, frame: int) -> SmokeState:
        return state

    def layers(self, state: SmokeState, frame: int) -> FrameLayers:
        """Return the smoke and the solids in the world."""
        settings = self.model.settings
        density, *ink = state.scalars
        visible = density.masked_fill(density < _MIN_DENSITY, 0).view(*density.shape[:2], -1)
        texture = None
        if ink:  # from (x, y) to a picture's rows and columns
            texture = torch.stack(ink, 2).transpose(0, 1).flip(0).contiguous()
        origin = self.model.corner + settings.cell / 2
        poses = scripted_poses(settings.boundaries, frame / settings.time.fps)
        return FrameLayers(
            smoke=SmokeLayer(visible, origin, settings.cell, texture), solids=SolidsLayer(poses)
        )

    def save(self, state: SmokeState) -> Savable:
        fields = state.velocity + state.scalars
        return {f"field{index}": field for index, field in enumerate(fields)}

    def restore(self, saved: Saved) -> SmokeState:
        state = SmokeState.still(self.model)
        for index, field in enumerate(state.velocity + state.scalars):
            field.copy_(torch.from_numpy(saved[f"field{index}"]))
        components = (saved[f"field{axis}"] for axis in self.model.grid.axes)
        state.max_speed = max(float(np.abs(component).max()) for component in components)
        return state
