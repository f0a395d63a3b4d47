"""A shape that dissolves into tumbling cubes, from frame to frame. Lengths are in metres."""

import math
from dataclasses import fields, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.layers import FrameLayers, SolidsLayer
from volfluid.core.maths.tensors import dot, fixed_sum, hash_uniform, length, unit
from volfluid.core.particles import Particles
from volfluid.scene.settings import CubeSettings
from volfluid.solids.dissolving import COLOR, NORMAL, POSITION, front_of, posed_triangles
from volfluid.solids.motion import scripted_poses
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import triangles_of
from volfluid.solvers.dissolve.flight import CubeFlight, CubeState
from volfluid.solvers.dissolve.spawning import SpawnGrid
from volfluid.solvers.simulator import NO_WORK, FrameStats, OnStep, Savable, Saved

# How a cube leaves the shape, chosen by eye. Its velocity is the surface's normal, plus a random
# scatter and a lift, times the burst's speed.
_BURST_SPEED = 0.2  # over √(g x the shape's size)
_SCATTER = 0.6
_LIFT = 0.5
_TUMBLE = 0.2  # its greatest spin about each axis, over the burst's speed per cube size
_COOLING = 0.06  # the time in which its glow fades, as a share of the dissolve's duration

_MAX_STEPS = 40  # in a frame. Within that, no cube moves more than its size in a step
_DEEPEST_DATUM = 1e3  # metres below the shape, where potential energy is 0 if there is no floor

# Each field of a `CubeState`: its name in a checkpoint, and its number of columns.
_STORED = {
    "positions": ("x", 3),
    "velocities": ("v", 3),
    "spins": ("spin", 3),
    "rotations": ("rotation", 4),
    "colors": ("color", 3),
    "birth_times": ("born", 1),
}


def _joined(cubes: CubeState, new: CubeState) -> CubeState:
    names = [field.name for field in fields(CubeState)]
    return CubeState(*(torch.cat([getattr(cubes, name), getattr(new, name)]) for name in names))


class CubeSimulator:
    """The `Simulator` of the cubes that a shape sheds: their birth, and their flight."""

    def __init__(self, settings: CubeSettings, device: torch.device) -> None:
        self._settings = settings
        self._device = device
        self._front = front_of(settings.dissolve)
        self._grid = SpawnGrid(settings.spawn, self._front, device)
        self._obstacles = Obstacles.of(settings.boundaries, settings.fluid.spacing, np.zeros(3))
        self._flight = CubeFlight(settings, self._obstacles)

    def start(self) -> tuple[CubeState, FrameStats]:
        empty = {name: torch.zeros((0, width)).double() for name, (_, width) in _STORED.items()}
        return CubeState(**empty), NO_WORK

    def advance(
        self, state: CubeState, frame: int, on_step: OnStep
    ) -> tuple[CubeState, FrameStats]:
        """Move the cubes that there are, and then add those that the front has freed."""
        interval = 1 / self._settings.time.fps
        steps = self._step_count(state, interval)
        for step in range(steps):
            self._flight.step(state, (frame + step / steps) * interval, interval / steps)

        born = self._spawn(frame * interval, (frame + 1) * interval, first_id=len(state))
        state = _joined(state, born)
        return state, replace(NO_WORK, steps=steps, energy=self._energy(state))

    def trimmed(self, state: CubeState, frame: int) -> CubeState:
        return state

    def layers(self, state: CubeState, frame: int) -> FrameLayers:
        """Return the cubes, each with the glow that is left of its birth."""
        settings = self._settings
        spacing = settings.fluid.spacing
        time = frame / settings.time.fps
        cooling_time = _COOLING * settings.dissolve.duration
        glow = ((state.birth_times[:, 0] - time) / cooling_time).exp()

        attributes = {
            "rotation": state.rotations.clone(),
            "size": torch.full_like(glow, settings.cube_size),
            "color": state.colors.clone(),
            "glow": glow,
        }
        positions = state.positions.clone()
        velocities = state.velocities.clone()
        return FrameLayers(
            liquid=Particles([], [], spacing=spacing).to(self._device),
            cubes=Particles(positions, velocities, spacing=spacing, attributes=attributes),
            solids=SolidsLayer(scripted_poses(settings.boundaries, time)),
        )

    def save(self, state: CubeState) -> Savable:
        return {key: getattr(state, name) for name, (key, _) in _STORED.items()}

    def restore(self, saved: Saved) -> CubeState:
        return CubeState(**{name: torch.tensor(saved[key]) for name, (key, _) in _STORED.items()})

    def _step_count(self, cubes: CubeState, interval: float) -> int:
        if len(cubes) == 0:
            return 0
        fastest = float(length(cubes.velocities).max()) + self._flight.g * interval
        return min(math.ceil(fastest * interval / self._settings.cube_size), _MAX_STEPS)

    def _visible_triangles(self, time: float) -> Tensor:
        """Return the (F, 3, 3) corners of the solids that are drawn."""
        triangles = [torch.zeros((0, 3, 3))]
        poses = scripted_poses(self._settings.boundaries, time)
        for obstacle, pose in zip(self._obstacles.solids, poses, strict=True):
            if obstacle.solid.visible:
                geometry = obstacle.geometry
                triangles.append(
                    posed_triangles(triangles_of(geometry), geometry.anchor_pose(pose))
                )
        return torch.cat(triangles)

    def _spawn(self, since: float, until: float, first_id: int) -> CubeState:
        """Return the cubes that the front frees between two times."""
        settings = self._settings
        blockers = self._visible_triangles(until)
        surface = self._grid.spawn(since, until, blockers, settings.floor_height)

        ids = torch.arange(len(surface)) + first_id
        random = torch.stack(
            [2 * hash_uniform(ids, stream) - 1 for stream in range(10)], 1
        ).double()
        scatter, tumble, orientation = random.split([3, 3, 4], 1)

        g = self._flight.g or 1.0  # cubes burst out where there is no gravity too
        speed = _BURST_SPEED * math.sqrt(g * self._front.size)
        direction = unit(surface[:, NORMAL]) + _SCATTER * scatter + torch.tensor([0, _LIFT, 0])
        return CubeState(
            positions=surface[:, POSITION],
            velocities=speed * direction,
            spins=_TUMBLE * speed / settings.cube_size * tumble,
            rotations=torch.nn.functional.normalize(orientation),
            colors=surface[:, COLOR],
            birth_times=random.new_full((len(ids), 1), until),
        )

    def _energy(self, cubes: CubeState) -> float:
        """Return the cubes' kinetic energy of flight plus their potential energy, in joules."""
        settings = self._settings
        datum_height = max(settings.floor_height, self._front.bounds[0, 1] - _DEEPEST_DATUM)
        datum = cubes.positions.new_tensor([0, datum_height, 0])
        kinetic = dot(cubes.velocities, cubes.velocities) / 2
        potential = -dot(cubes.positions - datum, self._flight.gravity)
        per_density = fixed_sum(kinetic + potential) * settings.cube_size**3
        return float(per_density) * settings.fluid.density
