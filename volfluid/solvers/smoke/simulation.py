"""A smoke scene from frame to frame."""

import math

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.limits import require_memory
from volfluid.core.maths.tensors import fixed_sum, lattice, smoothstep
from volfluid.core.runtime import Backend
from volfluid.scene.effects import SmokeSource
from volfluid.scene.layers import smoke_grid
from volfluid.scene.schema import Scene
from volfluid.solids.motion import scripted_poses
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.grid.flow import Flow, between
from volfluid.solvers.smoke.forces import confinement, turbulence
from volfluid.solvers.stepper import FrameStats, Instant, OnStep, Plume, Savable, Saved, unwatched

_CFL = 3.0  # cells in a step. Any step is stable, but a long one smears.
_MOST_STEPS = 16
_AIR_DENSITY = 1.2
_BYTES_PER_CELL = 160


class SmokeSimulation:
    """Simulates smoke on a grid that fills the tank: sources, buoyancy and advection."""

    def __init__(self, scene: Scene, device: torch.device, backend: Backend) -> None:
        assert scene.smoke is not None
        assert scene.tank is not None
        self.scene, self.settings, self.frame = scene, scene.smoke, 0
        self.health, self._device, self._backend = FrameStats(0, 0.0, 0.0, 0.0, 0), device, backend
        shape, self.cell = smoke_grid(scene)
        require_memory(_BYTES_PER_CELL * math.prod(shape), "that grid", "lower smoke.cells", device)
        self._corner = np.array(scene.tank.min)
        if len(shape) == 2:
            self._corner[2] = (scene.tank.min[2] + scene.tank.max[2] - self.cell) / 2
        maccormack = scene.smoke.advection == "maccormack"
        self.flow = Flow(
            shape, device, slip=scene.tank.slip, maccormack=maccormack, backend=backend
        )
        # The smoke's density; in 2D, its ink's optical depth in red, green and blue follows.
        self.smoke = [torch.zeros(shape, device=device) for _ in range(4 if len(shape) == 2 else 1)]
        self._fastest = 0.0  # along any axis, in cells a second
        self._obstacles = Obstacles.of(scene, self.cell, self._corner)
        self._sources = [
            self._place(index, source) for index, source in enumerate(scene.smoke.source)
        ]
        if scene.solid:
            self._block(0.0, 1.0)

    def _place(self, index: int, source: SmokeSource) -> tuple[tuple[slice, ...], Tensor]:
        """Return the cells around a source, and how fully it covers each."""
        shape, radius = self.flow.shape, max(source.radius / self.cell, 1.0)
        centre = ((source.center - self._corner) / self.cell)[: len(shape)]
        if (centre < -radius).any() or (centre > np.add(shape, radius)).any():
            raise InputError(f"smoke.source[{index}] lies outside the tank; move its center")
        box = tuple(
            slice(max(int(c - radius) - 1, 0), min(int(c + radius) + 2, n))
            for c, n in zip(centre, shape, strict=True)
        )
        lines = [
            torch.arange(part.start, part.stop) + 0.5 - c
            for part, c in zip(box, centre, strict=True)
        ]
        distance = torch.stack(torch.meshgrid(*lines, indexing="ij")).square().sum(0).sqrt()
        return box, (1 - smoothstep(distance, 0.7 * radius - 0.5, radius + 0.5)).float().to(
            self._device
        )

    def _block(self, time: float, dt: float) -> None:
        shape = self.flow.shape
        x = lattice((*shape, 1)[:3], self._device) + 0.5
        now, later = (
            self._obstacles.posed(scripted_poses(self.scene, t)).solids for t in (time, time + dt)
        )
        solid, velocity = torch.zeros_like(x[:, 0], dtype=torch.bool), torch.zeros_like(x)
        for one, moved in zip(now, later, strict=True):
            # An open mesh has no inside, so it fills the cells that it crosses.
            inside = one.distance(x)[0] < (0.0 if one.grid is None else 0.4)
            solid |= inside
            velocity = ((moved.from_own(one.to_own(x)) - x) / dt).where(inside[:, None], velocity)
        moves = (
            [part.reshape(shape) for part in velocity.T[: len(shape)]]
            if any(s.moves for s in now)
            else []
        )
        self.flow.block(solid.view(shape), moves)

    def _emit(self, time: float) -> None:
        for source, (box, cover) in zip(self.settings.source, self._sources, strict=True):
            if source.start <= time < (source.stop or math.inf):
                amounts = [1.0, *(-math.log(max(channel, 1e-3)) for channel in source.color)]
                for field, amount in zip(self.smoke, amounts, strict=False):
                    field[box] = field[box].maximum(amount * cover)
                for axis, speed in zip(self.flow.axes, source.velocity or (), strict=False):
                    faces = (
                        *box[:axis],
                        slice(box[axis].start + 1, box[axis].stop),
                        *box[axis + 1 :],
                    )
                    held = self.flow.velocity[axis][faces]
                    held.lerp_(torch.full_like(held, speed / self.cell), between(cover, axis))

    def step(self, time: float, dt: float) -> None:
        settings, flow = self.settings, self.flow
        if any(solid.moves for solid in self._obstacles.solids):
            self._block(time, dt)
        self._emit(time)
        if settings.vorticity:
            forces = confinement(flow.velocity, settings.vorticity * dt, self._backend)
            for axis, force in enumerate(forces):
                flow.accelerate(axis, force)
        flow.accelerate(1, self.smoke[0] * (settings.buoyancy / self.cell * dt))
        if settings.turbulence:
            size = settings.turbulence_size or max(flow.shape) * self.cell / 4
            drift = time * math.sqrt(settings.turbulence / size) / 2
            for axis, noise in enumerate(
                turbulence(flow.shape, size / self.cell, drift, self._device)
            ):
                flow.accelerate(axis, noise.mul_(settings.turbulence / self.cell * dt))
        flow.step(dt, settings.viscosity / self.cell**2)
        left, diffusion = math.exp(-settings.fade * dt), settings.diffusion / self.cell**2
        self.smoke = [flow.carried(field, dt, diffusion).mul_(left) for field in self.smoke]

    def advance(self, on_step: OnStep = unwatched) -> None:
        flow, interval = self.flow, 1 / self.scene.time.fps
        steps = min(max(math.ceil(self._fastest * interval / _CFL), 1), _MOST_STEPS)
        flow.iterations = 0
        for step in range(steps):
            self.step((self.frame + step / steps) * interval, interval / steps)
            on_step((step + 1) / steps, step + 1, steps)
        self.frame += 1
        faces = torch.cat([part.view(-1) for part in flow.velocity])
        sums = faces.abs().max(), fixed_sum(faces.square()), fixed_sum(flow.divergence().abs())
        self._fastest, squares, divergence = torch.stack(sums).tolist()
        error = divergence / math.prod(flow.shape) * interval / steps
        self.health = FrameStats(
            steps, flow.iterations / steps, error, _AIR_DENSITY * squares / 2 * self.cell**5, 0
        )

    def instant(self) -> Instant:
        density, *ink = self.smoke
        texture = torch.stack(ink, 2).transpose(0, 1).flip(0).contiguous() if ink else None
        values = density.masked_fill(density < 1e-3, 0).view(*density.shape[:2], -1)
        plume = Plume(values, self._corner + self.cell / 2, self.cell, texture)
        return Instant(plume, scripted_poses(self.scene, self.frame / self.scene.time.fps))

    def save(self) -> Savable:
        return {f"field{i}": part for i, part in enumerate(self.flow.velocity + self.smoke)}

    def restore(self, saved: Saved) -> None:
        for i, part in enumerate(self.flow.velocity + self.smoke):
            part.copy_(torch.from_numpy(saved[f"field{i}"]))
        self._fastest = max(float(np.abs(saved[f"field{i}"]).max()) for i in self.flow.axes)
