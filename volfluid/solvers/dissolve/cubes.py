"""A shape that dissolves into tumbling cubes, in metres. The cubes move on the host.

Cubes strike the floor, the tank and the solids with their corners. They pass through each other.
"""

import math

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, fixed_sum, hash_uniform, lattice, length, unit
from volfluid.core.particles import Particles
from volfluid.scene.schema import Scene
from volfluid.scene.tables.environment import FloorTable
from volfluid.solids.dissolving import (
    COLOR,
    NORMAL,
    POSITION,
    front_of,
    posed_triangles,
    rotate_by_quaternions,
)
from volfluid.solids.motion import scripted_poses
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import triangles_of
from volfluid.solvers.dissolve.spawning import SpawnGrid
from volfluid.solvers.simulator import FrameStats, OnStep, Saved, unwatched
from volfluid.solvers.stepper import Instant

_BOUNCE, _FRICTION = 0.3, 0.5
_BURST = 0.2  # the speed at which a cube leaves, over √(g x the shape's size)
_COOLING = 0.06  # of the dissolve's duration
_MOST_STEPS = 40
_CORNERS = lattice((2, 2, 2)).double() - 0.5


def _floor_height(scene: Scene) -> float:
    floor = scene.environment.floor
    return floor.height if isinstance(floor, FloorTable) and floor.height is not None else -math.inf


class Cubes:
    """Simulates the cubes that a shape sheds: their birth at the front and their flight."""

    def __init__(self, scene: Scene, device: torch.device) -> None:
        assert scene.dissolve is not None
        assert scene.fluid.spacing is not None
        self.scene, self.frame, self.health = scene, 0, FrameStats(0, 0.0, 0.0, 0.0, 0)
        self._settings, self._front = scene.dissolve, front_of(scene.dissolve)
        self._grid = SpawnGrid(scene.dissolve, self._front, device)
        self._device = device
        self._size = scene.dissolve.cube_size or self._front.size / scene.dissolve.grid
        self._obstacles = Obstacles.of(scene, scene.fluid.spacing, np.zeros(3))
        self._gravity = torch.tensor(scene.fluid.gravity).double()
        widths = {"x": 3, "v": 3, "spin": 3, "rotation": 4, "color": 3, "born": 1}
        self._state = {name: torch.zeros((0, width)).double() for name, width in widths.items()}

    def _strike(
        self, rows: Tensor, arms: Tensor, distance: Tensor, normal: Tensor, wall: Tensor | float
    ) -> None:
        """Push out the cubes in `rows`, whose (N, 8) corners have a `distance` from one thing."""
        state, sunk = self._state, (-distance).clamp_min(0)[..., None]
        hit = sunk.amax(1)[:, 0] > 0
        rows, weights = rows[hit], sunk[hit] / sunk[hit].sum(1, keepdim=True)
        arm, out = (weights * arms[hit]).sum(1), unit((weights * normal[hit]).sum(1))
        inertia = self._size**2 / 6
        speed = state["v"][rows] + torch.linalg.cross(state["spin"][rows], arm)
        speed -= wall[hit] if isinstance(wall, Tensor) else wall

        def mass(way: Tensor) -> Tensor:
            return 1 / (1 + length(torch.linalg.cross(arm, way)) ** 2 / inertia)

        closing = (-dot(speed, out)).clamp_min(0)
        bounces = (
            closing**2 > 4 * float(length(self._gravity)) * self._size
        )  # or it would never rest
        push = (1 + _BOUNCE * bounces) * closing * mass(out)
        sliding = speed - dot(speed, out)[:, None] * out
        grip = (length(sliding) * mass(unit(sliding))).minimum(_FRICTION * push)
        impulse = push[:, None] * out - grip[:, None] * unit(sliding)
        state["x"][rows] += sunk[hit].amax(1) * out
        state["v"][rows] += impulse
        state["spin"][rows] = 0.9 * state["spin"][rows] + torch.linalg.cross(arm, impulse) / inertia

    def _near(self, distance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the cubes within reach of something, their corners, and the arms to those."""
        rows = (distance < self._size).nonzero()[:, 0]
        arms = rotate_by_quaternions(self._state["rotation"][rows], self._size * _CORNERS[None])
        return rows, self._state["x"][rows, None] + arms, arms

    def _step(self, time: float, dt: float) -> None:
        state, scene, spacing = self._state, self.scene, self._obstacles.spacing
        state["v"] += dt * self._gravity
        state["x"] += dt * state["v"]
        axis, w = state["rotation"].split([3, 1], 1)
        rate = [
            w * state["spin"] + torch.linalg.cross(state["spin"], axis),
            -dot(state["spin"], axis)[:, None],
        ]
        state["rotation"] = torch.nn.functional.normalize(
            state["rotation"] + dt / 2 * torch.cat(rate, 1)
        )
        before, after = (
            self._obstacles.posed(scripted_poses(scene, t)).solids for t in (time, time + dt)
        )
        for was, solid in zip(before, after, strict=True):
            rows, corners, arms = self._near(spacing * solid.distance(state["x"] / spacing)[0])
            distance, normal = solid.distance(corners.view(-1, 3) / spacing)
            x = state["x"][rows] / spacing
            wall = (x - was.from_own(solid.to_own(x))) * (spacing / dt)
            self._strike(rows, arms, spacing * distance.view(-1, 8), normal.view(-1, 8, 3), wall)
        tank = (scene.tank.min, scene.tank.max) if scene.tank else ()
        planes = [
            (k, corner[k], way)
            for corner, way in zip(tank, (1, -1), strict=False)
            for k in range(3)
        ]
        for k, at, way in [*planes, (1, _floor_height(scene), 1)]:
            rows, corners, arms = self._near(way * (state["x"][:, k] - at))
            self._strike(
                rows, arms, way * (corners[..., k] - at), way * torch.eye(3)[k].expand_as(arms), 0.0
            )

    def _spawn(self, since: float, until: float) -> None:
        poses = scripted_poses(self.scene, until)
        solids = zip(self._obstacles.solids, poses, strict=True)
        shown = [(one.geometry, pose) for one, pose in solids if one.solid.visible]
        blockers = [
            posed_triangles(triangles_of(shape), shape.anchor_pose(pose)) for shape, pose in shown
        ]
        found = self._grid.spawn(
            since, until, torch.cat([torch.zeros((0, 3, 3)), *blockers]), _floor_height(self.scene)
        )
        ids = torch.arange(len(found)) + len(self._state["x"])
        dice = torch.stack([2 * hash_uniform(ids, k) - 1 for k in range(10)], 1).double()
        speed = _BURST * math.sqrt((float(length(self._gravity)) or 1.0) * self._front.size)
        new = {
            "x": found[:, POSITION],
            "v": speed * (unit(found[:, NORMAL]) + 0.6 * dice[:, :3] + torch.tensor([0, 0.5, 0])),
            "spin": 0.2 * speed / self._size * dice[:, 3:6],
            "rotation": torch.nn.functional.normalize(dice[:, 6:]),
            "color": found[:, COLOR],
            "born": torch.full_like(dice[:, :1], until),
        }
        self._state = {name: torch.cat([rows, new[name]]) for name, rows in self._state.items()}

    def advance(self, on_step: OnStep = unwatched) -> None:
        state, interval = self._state, 1 / self.scene.time.fps
        fastest = (
            float(length(state["v"]).max() + length(self._gravity) * interval)
            if len(state["v"])
            else 0.0
        )
        steps = min(math.ceil(fastest * interval / self._size), _MOST_STEPS)
        for step in range(steps):
            self._step((self.frame + step / steps) * interval, interval / steps)
        self._spawn(self.frame * interval, (self.frame + 1) * interval)
        self.frame += 1
        x, v = self._state["x"], self._state["v"]
        base = x.new_tensor([0, max(_floor_height(self.scene), self._front.bounds[0, 1] - 1e3), 0])
        energy = fixed_sum(dot(v, v) / 2 - dot(x - base, self._gravity)) * self._size**3
        self.health = FrameStats(steps, 0.0, 0.0, float(energy) * self.scene.fluid.density, 0)

    def instant(self) -> Instant:
        state = self._state
        time = self.frame / self.scene.time.fps
        spacing = self._obstacles.spacing
        glow = ((state["born"][:, 0] - time) / (_COOLING * self._settings.duration)).exp()
        attributes = {
            "rotation": state["rotation"],
            "size": torch.full_like(glow, self._size),
            "color": state["color"],
            "glow": glow,
        }
        cubes = Particles(
            state["x"].clone(), state["v"].clone(), spacing=spacing, attributes=attributes
        )
        return Instant(
            Particles([], [], spacing=spacing).to(self._device),
            scripted_poses(self.scene, time),
            {"cubes": cubes},
        )

    def save(self) -> Saved:
        return {name: rows.numpy() for name, rows in self._state.items()}

    def restore(self, saved: Saved) -> None:
        self._state = {name: torch.tensor(saved[name]) for name in self._state}
