"""The tank and the solids as signed distance fields, in particle spacings about an origin.

These are the plain-torch forms. `distance_kernels` has the same fields for kernels.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import lattice, length
from volfluid.core.pytorch.transfer import to_device, upload_like
from volfluid.scene.settings import (
    NEUTRAL_CONTACT_ANGLE,
    BoundarySettings,
    SolidSettings,
    TankSettings,
)
from volfluid.solids.meshes.distance import (
    BACKING,
    BAND,
    FLAT_GRADIENT,
    DistanceGrid,
    backed_grid,
    distance_grid,
)
from volfluid.solids.meshes.sequences import is_sequence
from volfluid.solids.motion import tank_displacement, tank_turns
from volfluid.solids.shapes import Geometry, ShapeKind, geometry_of
from volfluid.solids.transforms import Array, pose

OPEN = 1e9  # the walls of a scene with no tank stand this far away


def _box_distance(half: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
    """Return the signed distance of (N, 3) points to a box about the origin, and its normal."""
    beyond_faces = p.abs() - half
    most, nearest_axis = beyond_faces.max(1)
    is_outside = most > 0

    distance_outside = length(beyond_faces.clamp_min(0))
    normal_outside = beyond_faces.clamp_min(0) / distance_outside[:, None]
    normal_inside = torch.nn.functional.one_hot(nearest_axis, 3).to(p.dtype)

    distance = torch.where(is_outside, distance_outside, most)
    normal = torch.where(is_outside[:, None], normal_outside, normal_inside)
    return distance, torch.where(p < 0, -normal, normal)


def _lerp_last_axis(pairs: Tensor, t: Tensor) -> Tensor:
    """Interpolate (N, ..., 2) values along their last axis, by (N,) shares."""
    t = t.view(-1, *[1] * (pairs.ndim - 2))
    return torch.lerp(pairs[..., 0], pairs[..., 1], t)


def _sample(grid: DistanceGrid, p: Tensor, beyond: float = BAND) -> tuple[Tensor, Tensor]:
    """Interpolate a grid trilinearly at (N, 3) points, and return its unit gradient too.

    Outside the grid the value is `beyond`, and the gradient is zero.
    """
    counts = upload_like(grid.values.shape, p)
    in_cells = (p - upload_like(grid.corner, p)) / grid.cell
    is_within = ((in_cells >= 0) & (in_cells < counts - 1)).all(1)
    base = in_cells.detach().floor().clamp_min(0).minimum(counts - 2)
    x, y, z = (in_cells - base).unbind(1)

    i, j, k = (base.long()[:, None] + lattice((2, 2, 2), p.device)).unbind(2)
    cube = to_device(grid.values, p.device)[i, j, k].to(p.dtype).view(-1, 2, 2, 2)
    square = _lerp_last_axis(cube, z)
    line = _lerp_last_axis(square, y)

    slope_x = line.diff()[:, 0]
    slope_y = _lerp_last_axis(square.diff()[..., 0], x)
    slope_z = _lerp_last_axis(_lerp_last_axis(cube.diff()[..., 0], y), x)
    gradient = torch.stack([slope_x, slope_y, slope_z], 1)
    normal = gradient / (length(gradient)[:, None] + FLAT_GRADIENT)

    value = torch.where(is_within, _lerp_last_axis(line, x), beyond)
    return value, normal * is_within[:, None]


@dataclass(frozen=True)
class Obstacle:
    """A solid in one pose. Its own frame has its origin at the geometry's anchor."""

    solid: SolidSettings  # what the scene says of it
    geometry: Geometry  # in metres
    half: Array  # (3,) half the sides of its bounds
    grid: DistanceGrid | None  # of a mesh
    position: Array  # (3,) of its anchor
    rotation: Array  # (3, 3) from its own frame
    moves: bool = False  # relative to the tank

    @classmethod
    def of(cls, solid: SolidSettings, spacing: float, origin: Array) -> "Obstacle":
        """Return a solid in the pose that its shape is given in."""
        geometry = geometry_of(solid)
        parts = geometry.parts
        return cls(
            solid=solid,
            geometry=geometry,
            half=geometry.half / spacing,
            grid=distance_grid(parts, spacing, solid.is_free) if parts else None,
            position=(geometry.anchor_position(geometry.pose) - origin) / spacing,
            rotation=geometry.pose[:3, :3],
            moves=solid.is_free or solid.script is not None or is_sequence(solid),
        )

    @property
    def is_free(self) -> bool:
        """Whether forces move it."""
        return self.solid.is_free

    @property
    def slips(self) -> bool:
        """Whether liquid slides along it without drag."""
        return self.solid.slip

    @property
    def reach(self) -> float:
        """The radius about its position that holds all of it."""
        return self.geometry.reach * float(self.half.max() / self.geometry.half.max())

    def bounds(self, spacing: float) -> Array:
        """Return its (2, 3) bounds as it stands."""
        middle = self.position + self.rotation @ self.geometry.middle / spacing
        half = np.abs(self.rotation) @ self.half
        return np.stack([middle - half, middle + half])

    def to_own(self, x: Tensor) -> Tensor:
        """Return (N, 3) points in the solid's own frame."""
        return (x - upload_like(self.position, x)) @ upload_like(self.rotation, x)

    def from_own(self, p: Tensor) -> Tensor:
        """Return (N, 3) points that are given in the solid's own frame."""
        return p @ upload_like(self.rotation.T, p) + upload_like(self.position, p)

    def own_distance(self, p: Tensor) -> tuple[Tensor, Tensor]:
        """Return the signed distance and the outward normal, both in the solid's own frame."""
        if self.grid is not None:
            return _sample(self.grid, p)
        if self.geometry.kind == ShapeKind.SPHERE:
            radius = length(p)
            return radius - self.half[0], p / radius[:, None]
        return _box_distance(upload_like(self.half, p), p)

    def distance(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the signed distance of (N, 3) points, and the outward normal."""
        distance, normal = self.own_distance(self.to_own(x))
        return distance, normal @ upload_like(self.rotation.T, x)

    def growth(self, x: Tensor) -> Tensor | None:
        """Return how fast a surface that deforms moves outward, near (N, 3) points."""
        if self.grid is None or self.grid.growth is None:
            return None
        speeds = replace(self.grid, values=self.grid.growth)
        return _sample(speeds, self.to_own(x), beyond=0.0)[0]


@dataclass(frozen=True)
class Obstacles:
    """All that holds the liquid back at one instant.

    A liquid solver keeps the solids' poses in the tank's frame. For the splat and the renderers
    they are in the world, and `with_tank_at` places the tank there too.
    """

    spacing: float  # metres
    origin: Array  # (3,) metres
    tank: Array  # (2, 3) its low and high corner, in its own frame if it has a `tank_pose`
    tank_slips: bool
    solids: tuple[Obstacle, ...]
    tank_pose: Array | None = None  # (4, 4) from the frame of a tank that turns
    tank_contact_angle: float = NEUTRAL_CONTACT_ANGLE  # degrees

    @classmethod
    def of(cls, boundaries: BoundarySettings, spacing: float, origin: Array) -> "Obstacles":
        """Return the tank and the solids in the poses that their shapes are given in."""
        solids = tuple(Obstacle.of(solid, spacing, origin) for solid in boundaries.solids)
        tank = boundaries.tank
        if tank is None:
            return cls(spacing, origin, np.array([[-OPEN] * 3, [OPEN] * 3]), True, solids)
        corners = (np.array([tank.min, tank.max]) - origin) / spacing
        return cls(
            spacing, origin, corners, tank.slip, solids, tank_contact_angle=tank.contact_angle
        )

    @property
    def has_meshes(self) -> bool:
        """Whether any solid's distances come from a grid, which takes other kernels."""
        return any(solid.grid is not None for solid in self.solids)

    @property
    def poses(self) -> Array:
        """The solids' (S, 4, 4) poses, in metres."""
        poses = np.tile(np.eye(4), (len(self.solids), 1, 1))
        for matrix, solid in zip(poses, self.solids, strict=True):
            anchor = solid.position * self.spacing + self.origin
            matrix[:3, :3] = solid.rotation
            matrix[:3, 3] = anchor - solid.rotation @ solid.geometry.anchor
        return poses

    def posed(self, poses: Array) -> "Obstacles":
        """Return these obstacles with the solids in the (S, 4, 4) `poses`, in metres."""
        poses = np.array(poses, np.float64)  # the solids keep views of it
        solids = []
        for solid, placed in zip(self.solids, poses, strict=True):
            position = (solid.geometry.anchor_position(placed) - self.origin) / self.spacing
            solids.append(replace(solid, position=position, rotation=placed[:3, :3]))
        return replace(self, solids=tuple(solids))

    def moved(self, solid: Obstacle, placed: Array) -> Obstacle:
        """Return a solid with its anchor in the (4, 4) pose `placed`, in metres."""
        position = (placed[:3, 3] - self.origin) / self.spacing
        return replace(solid, position=position, rotation=placed[:3, :3])

    def with_thick_containers(self) -> "Obstacles":
        """Return these obstacles with thick containers, whose walls the splat then meets flat."""
        solids = list(self.solids)
        for index, solid in enumerate(solids):
            parts = solid.geometry.parts
            if parts and parts.vessels is not None:
                grid = backed_grid(parts, self.spacing)
                solids[index] = replace(solid, grid=grid, half=solid.half + BACKING)
        return replace(self, solids=tuple(solids))

    def with_tank_at(self, tank: TankSettings | None, time: float) -> "Obstacles":
        """Return these obstacles, with their `tank` where it is in the world at a `time`."""
        displacement = tank_displacement(tank, time)
        rotation = displacement[:3, :3]
        shift = (rotation @ self.origin + displacement[:3, 3] - self.origin) / self.spacing
        if tank_turns(tank):
            return replace(self, tank_pose=pose(shift, rotation))
        return replace(self, tank=self.tank + shift)

    def in_tank(self, x: Tensor) -> Tensor:
        """Return (..., 3) points in the frame that `tank` is given in."""
        if self.tank_pose is None:
            return x
        position = upload_like(self.tank_pose[:3, 3], x)
        return (x - position) @ upload_like(self.tank_pose[:3, :3], x)

    def clearance(self, x: Tensor) -> Tensor:
        """Return the signed distance from each of (N, 3) points to the nearest wall or solid."""
        low, high = upload_like(self.tank, x)
        in_tank = self.in_tank(x)
        nearest = torch.minimum(in_tank - low, high - in_tank).amin(1)
        for solid in self.solids:
            distance, _ = solid.own_distance(solid.to_own(x))
            nearest = nearest.minimum(distance)
        return nearest
