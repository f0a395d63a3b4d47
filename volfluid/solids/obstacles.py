"""The tank and the solids as signed distance fields, in particle spacings about an origin."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import lattice, length
from volfluid.core.transfer import to_device, upload_like
from volfluid.scene.settings import BoundarySettings, SolidSettings, TankSettings
from volfluid.solids.mesh_distance import BACKING, BAND, DistanceGrid, backed_grid, distance_grid
from volfluid.solids.mesh_sequences import is_sequence
from volfluid.solids.motion import tank_displacement, tank_turns
from volfluid.solids.shapes import Array, Geometry, Kind, geometry_of, pose
from volfluid.solids.temporary import as_record

OPEN = 1e9  # the walls of a scene with no tank stand this far away


@dataclass(frozen=True)
class Obstacle:
    """A solid in one pose."""

    solid: SolidSettings
    geometry: Geometry
    half: Array  # (3,) half its extent
    grid: DistanceGrid | None
    position: Array  # (3,) of its geometry's anchor
    rotation: Array  # (3, 3) from its own frame
    moves: bool = False  # against the tank

    @property
    def reach(self) -> float:
        """The radius about its position that holds all of it."""
        return self.geometry.reach * float(self.half.max() / self.geometry.half.max())

    def to_own(self, x: Tensor) -> Tensor:
        return (x - upload_like(self.position, x)) @ upload_like(self.rotation, x)

    def from_own(self, x: Tensor) -> Tensor:
        return x @ upload_like(self.rotation.T, x) + upload_like(self.position, x)

    def own_distance(self, p: Tensor) -> tuple[Tensor, Tensor]:
        """Return the signed distance and the outward normal, both in the solid's own frame."""
        if self.grid is not None:
            return _sample(self.grid, p)
        if self.geometry.kind == Kind.SPHERE:
            radius = length(p)
            return radius - self.half[0], p / radius[:, None]
        beyond = p.abs() - upload_like(self.half, p)
        most, axis = beyond.max(1)
        outside = length(beyond.clamp_min(0))
        face = torch.nn.functional.one_hot(axis, 3).to(p.dtype)
        normal = torch.where(most[:, None] > 0, beyond.clamp_min(0) / outside[:, None], face)
        return torch.where(most > 0, outside, most), torch.where(p < 0, -normal, normal)

    def growth(self, x: Tensor) -> Tensor | None:
        """Return how fast a surface that deforms moves outward, near (N, 3) points."""
        if self.grid is None or self.grid.growth is None:
            return None
        return _sample(replace(self.grid, values=self.grid.growth), self.to_own(x), 0.0)[0]

    def distance(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the signed distance of (N, 3) points, and the outward normal."""
        distance, normal = self.own_distance(self.to_own(x))
        return distance, normal @ upload_like(self.rotation.T, x)


def _sample(grid: DistanceGrid, p: Tensor, beyond: float = BAND) -> tuple[Tensor, Tensor]:
    """Interpolate a distance grid and its gradient."""
    counts = upload_like(grid.values.shape, p)
    at = (p - upload_like(grid.corner, p)) / grid.cell
    within = ((at >= 0) & (at < counts - 1)).all(1)
    base = at.detach().floor().clamp_min(0).minimum(counts - 2)
    x, y, z = (at - base).unbind(1)
    i, j, k = (base.long()[:, None] + lattice((2, 2, 2), p.device)).unbind(2)
    cube = to_device(grid.values, p.device)[i, j, k].to(p.dtype).view(-1, 2, 2, 2)

    def mix(pair: Tensor, t: Tensor) -> Tensor:
        return torch.lerp(pair[..., 0], pair[..., 1], t.view(-1, *[1] * (pair.ndim - 2)))

    square = mix(cube, z)
    line = mix(square, y)
    slopes = line.diff()[:, 0], mix(square.diff()[..., 0], x), mix(mix(cube.diff()[..., 0], y), x)
    gradient = torch.stack(slopes, 1)
    normal = gradient / (length(gradient)[:, None] + 1e-6)
    return torch.where(within, mix(line, x), beyond), normal * within[:, None]


@dataclass(frozen=True)
class Obstacles:
    """All that holds the liquid back at one instant."""

    spacing: float
    origin: Array  # (3,) metres
    tank: Array  # (2, 3) its low and high corner, in its own frame if it has a `tank_pose`
    tank_slips: bool
    solids: tuple[Obstacle, ...]
    tank_pose: Array | None = None  # (4, 4) from the frame of a tank that turns

    @classmethod
    def of(cls, boundaries: BoundarySettings, spacing: float, origin: Array) -> "Obstacles":
        """Return the scene's obstacles in the poses that their shapes are given in."""
        tables = getattr(boundaries, "solid", None)  # TEMPORARY
        boundaries = as_record(boundaries)
        tank = np.array([[-OPEN] * 3, [OPEN] * 3])
        if boundaries.tank is not None:
            tank = (np.array([boundaries.tank.min, boundaries.tank.max]) - origin) / spacing
        solids = []
        for solid, given in zip(boundaries.solids, tables or boundaries.solids, strict=True):
            shape = geometry_of(solid)
            is_free = solid.density is not None
            grid = distance_grid(shape.parts, spacing, is_free) if shape.parts else None
            position = (shape.anchor_pose()[:3, 3] - origin) / spacing
            half = shape.half / spacing
            moves = is_free or solid.script is not None or is_sequence(solid)
            solids.append(Obstacle(given, shape, half, grid, position, shape.pose[:3, :3], moves))
        return cls(
            spacing, origin, tank, boundaries.tank is None or boundaries.tank.slip, tuple(solids)
        )

    @property
    def poses(self) -> Array:
        """The solids' (S, 4, 4) poses in the world, in metres."""
        poses = np.tile(np.eye(4), (len(self.solids), 1, 1))
        for matrix, solid in zip(poses, self.solids, strict=True):
            matrix[:3, :3] = solid.rotation
            anchor = solid.position * self.spacing + self.origin
            matrix[:3, 3] = anchor - solid.rotation @ solid.geometry.anchor
        return poses

    def posed(self, poses: Array) -> "Obstacles":
        """Return these obstacles with the solids in the (S, 4, 4) world `poses`."""
        solids = (
            self.moved(solid, solid.geometry.anchor_pose(placed))
            for solid, placed in zip(self.solids, poses, strict=True)
        )
        return replace(self, solids=tuple(solids))

    def moved(self, solid: Obstacle, placed: Array) -> Obstacle:
        """Return a solid with its anchor in the (4, 4) world pose `placed`."""
        position = (placed[:3, 3] - self.origin) / self.spacing
        return replace(solid, position=position, rotation=placed[:3, :3])

    def backed(self) -> "Obstacles":
        """Return these obstacles with thick containers, whose walls the splat then meets flat."""
        solids = list(self.solids)
        for index, solid in enumerate(solids):
            if (parts := solid.geometry.parts) and parts.vessels is not None:
                grid = backed_grid(parts, self.spacing)
                solids[index] = replace(solid, grid=grid, half=solid.half + BACKING)
        return replace(self, solids=tuple(solids))

    def with_tank_at(self, tank: TankSettings | None, time: float) -> "Obstacles":
        """Return these obstacles, with their `tank` where it is in the world at a `time`."""
        moved = tank_displacement(tank, time)
        shift = (moved[:3, :3] @ self.origin + moved[:3, 3] - self.origin) / self.spacing
        if tank_turns(tank):
            return replace(self, tank_pose=pose(shift, moved[:3, :3]))
        return replace(self, tank=self.tank + shift)

    def in_tank(self, x: Tensor) -> Tensor:
        """Return (..., 3) points in the frame that `tank` is given in."""
        if self.tank_pose is None:
            return x
        return (x - upload_like(self.tank_pose[:3, 3], x)) @ upload_like(self.tank_pose[:3, :3], x)

    def clearance(self, x: Tensor) -> Tensor:
        """Return the signed distance from each point to the nearest wall or solid."""
        low, high = upload_like(self.tank, x)
        nearest = torch.minimum((own := self.in_tank(x)) - low, high - own).amin(1)
        for solid in self.solids:
            nearest = nearest.minimum(solid.own_distance(solid.to_own(x))[0])
        return nearest
