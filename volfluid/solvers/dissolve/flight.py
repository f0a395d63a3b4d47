"""The flight of tumbling cubes, in metres and on the host.

Cubes strike the floor, the tank and the solids with their corners. They pass through each other.
Each has a mass of 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, lattice, length, unit
from volfluid.scene.settings import CubeSettings
from volfluid.solids.dissolving import rotate_by_quaternions
from volfluid.solids.motion import scripted_poses
from volfluid.solids.obstacles import Obstacle, Obstacles

# Chosen by eye.
_RESTITUTION = 0.3
_FRICTION = 0.5
_KEPT_SPIN = 0.9  # in each step in which a cube touches something

_UNIT_CORNERS = lattice((2, 2, 2)).double() - 0.5


@dataclass(eq=False)
class CubeState:
    """All cubes so far, in float64. A step changes it in place."""

    positions: Tensor  # (N, 3)
    velocities: Tensor  # (N, 3)
    spins: Tensor  # (N, 3) angular velocities
    rotations: Tensor  # (N, 4) unit quaternions, as x, y, z, w
    colors: Tensor  # (N, 3)
    birth_times: Tensor  # (N, 1)

    def __len__(self) -> int:
        return len(self.positions)


class _Plane(NamedTuple):
    """The floor or a wall of the tank."""

    axis: int
    position: float  # along that axis
    inward: int  # 1 or -1: the side that the cubes stay on


class _Corners(NamedTuple):
    """The corners of the M cubes that are within reach of something."""

    rows: Tensor  # (M,) of those cubes
    arms: Tensor  # (M, 8, 3) from their centres
    points: Tensor  # (M, 8, 3)


class CubeFlight:
    """Moves cubes under gravity, among the scene's obstacles."""

    def __init__(self, settings: CubeSettings, obstacles: Obstacles) -> None:
        self._settings = settings
        self._obstacles = obstacles
        self._size = settings.cube_size
        self.gravity = torch.tensor(settings.fluid.gravity).double()
        self.g = float(length(self.gravity))

    def step(self, cubes: CubeState, time: float, dt: float) -> None:
        """Move the cubes on from `time` by `dt`."""
        cubes.velocities += dt * self.gravity
        cubes.positions += dt * cubes.velocities
        cubes.rotations = _turned(cubes.rotations, cubes.spins, dt)

        boundaries = self._settings.boundaries
        before = self._obstacles.posed(scripted_poses(boundaries, time)).solids
        after = self._obstacles.posed(scripted_poses(boundaries, time + dt)).solids
        for earlier, solid in zip(before, after, strict=True):
            self._collide_with_solid(cubes, earlier, solid, dt)
        for plane in self._planes():
            self._collide_with_plane(cubes, plane)

    def _planes(self) -> Iterator[_Plane]:
        tank = self._settings.boundaries.tank
        if tank:
            yield from (_Plane(axis, tank.min[axis], 1) for axis in range(3))
            yield from (_Plane(axis, tank.max[axis], -1) for axis in range(3))
        yield _Plane(1, self._settings.floor_height, 1)

    def _corners_near(self, cubes: CubeState, centre_distance: Tensor) -> _Corners:
        rows = (centre_distance < self._size).nonzero()[:, 0]
        arms = rotate_by_quaternions(cubes.rotations[rows], self._size * _UNIT_CORNERS[None])
        return _Corners(rows, arms, cubes.positions[rows, None] + arms)

    def _collide_with_plane(self, cubes: CubeState, plane: _Plane) -> None:
        axis, position, inward = plane
        corners = self._corners_near(cubes, inward * (cubes.positions[:, axis] - position))
        distances = inward * (corners.points[..., axis] - position)
        normals = inward * torch.eye(3)[axis].expand_as(corners.arms)
        at_rest = torch.zeros_like(corners.arms[:, 0])
        self._resolve(cubes, corners, distances, normals, at_rest)

    def _collide_with_solid(
        self, cubes: CubeState, earlier: Obstacle, solid: Obstacle, dt: float
    ) -> None:
        """The `solid` was `earlier` a time `dt` ago. Obstacles measure in spacings."""
        spacing = self._obstacles.spacing
        centre_distances, _ = solid.distance(cubes.positions / spacing)
        corners = self._corners_near(cubes, spacing * centre_distances)
        distances, normals = solid.distance(corners.points.view(-1, 3) / spacing)

        centres = cubes.positions[corners.rows] / spacing
        wall_velocities = (centres - earlier.from_own(solid.to_own(centres))) * (spacing / dt)
        distances = spacing * distances.view(-1, 8)
        self._resolve(cubes, corners, distances, normals.view(-1, 8, 3), wall_velocities)

    def _resolve(
        self,
        cubes: CubeState,
        corners: _Corners,
        distances: Tensor,
        normals: Tensor,
        wall_velocities: Tensor,
    ) -> None:
        """Push cubes out of one thing, and give each the impulse of its impact.

        The corners have (M, 8) signed `distances` from it and its (M, 8, 3) `normals`, and it has
        (M, 3) `wall_velocities` at the cubes.
        """
        # One contact stands for all of a cube's sunken corners, weighed by their depths.
        depths = (-distances).clamp_min(0)[..., None]
        is_hit = depths.amax(1)[:, 0] > 0
        rows = corners.rows[is_hit]
        depths = depths[is_hit]
        weights = depths / depths.sum(1, keepdim=True)
        arm = (weights * corners.arms[is_hit]).sum(1)
        normal = unit((weights * normals[is_hit]).sum(1))

        velocity = cubes.velocities[rows] + torch.linalg.cross(cubes.spins[rows], arm)
        impulse = self._impact_impulse(arm, normal, velocity - wall_velocities[is_hit])

        cubes.positions[rows] += depths.amax(1) * normal
        cubes.velocities[rows] += impulse
        spin_change = torch.linalg.cross(arm, impulse) / self._inertia
        cubes.spins[rows] = _KEPT_SPIN * cubes.spins[rows] + spin_change

    @property
    def _inertia(self) -> float:
        return self._size**2 / 6

    def _impact_impulse(self, arm: Tensor, normal: Tensor, velocity: Tensor) -> Tensor:
        """Return the (M, 3) impulses at contacts that have a `velocity` against the wall."""

        def effective_mass(direction: Tensor) -> Tensor:
            return 1 / (1 + length(torch.linalg.cross(arm, direction)) ** 2 / self._inertia)

        # A slow cube does not bounce, or it would never come to rest.
        closing_speed = (-dot(velocity, normal)).clamp_min(0)
        bounces = closing_speed**2 > 4 * self.g * self._size
        restitution = torch.where(bounces, _RESTITUTION, 0.0)
        normal_impulse = (1 + restitution) * closing_speed * effective_mass(normal)

        sliding = velocity - dot(velocity, normal)[:, None] * normal
        tangent = unit(sliding)
        stopping_impulse = length(sliding) * effective_mass(tangent)
        friction_impulse = stopping_impulse.minimum(_FRICTION * normal_impulse)
        return normal_impulse[:, None] * normal - friction_impulse[:, None] * tangent


def _turned(rotations: Tensor, spins: Tensor, dt: float) -> Tensor:
    """Return (N, 4) unit quaternions after one Euler step of dq/dt = ω q / 2."""
    vector, scalar = rotations.split([3, 1], 1)
    vector_rate = scalar * spins + torch.linalg.cross(spins, vector)
    scalar_rate = -dot(spins, vector)[:, None]
    rate = torch.cat([vector_rate, scalar_rate], 1)
    return torch.nn.functional.normalize(rotations + dt / 2 * rate)
