"""Glass solids: the tank as one, and the check that a mesh can be one."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from volfluid.core.errors import InputError
from volfluid.scene.settings import (
    BoundarySettings,
    BoxShape,
    FloorSettings,
    MeshShape,
    SolidSettings,
    TankSettings,
)
from volfluid.solids.motion import tank_displacement, tank_lifts
from volfluid.solids.obstacles import Obstacle
from volfluid.solids.parts import WALL
from volfluid.solids.shapes import Array, Geometry, Kind, geometry_of, pose, triangles_of
from volfluid.solids.temporary import as_record, takes_tables

if TYPE_CHECKING:
    import trimesh

_FLOAT_GLASS = 0.93, 0.98, 0.96  # its faint green shows the panes


@takes_tables
def require_closed_glass(boundaries: BoundarySettings) -> None:
    """Refuse glass with no inside."""
    for index, solid in enumerate(boundaries.solids):
        if solid.material == "glass" and solid.visible and isinstance(solid.shape, MeshShape):
            shape = geometry_of(solid)
            assert shape.parts is not None
            has_sheets = len(shape.parts.surface.faces) > shape.parts.first_shell
            if has_sheets and not triangles_of(shape).is_watertight:
                raise InputError(
                    f"solid[{index}]: {solid.shape.path} is not closed, and glass needs an inside; "
                    'give its wall a thickness and fill its holes, or set material = "plastic"'
                )


@functools.lru_cache(maxsize=4)
def _shell(half: tuple[float, ...], wall: float, has_bottom: bool) -> "trimesh.Trimesh":
    """Return four walls around a box of this `half` size, with or without a bottom."""
    import trimesh

    square = np.array([[-1, 0, -1], [-1, 0, 1], [1, 0, 1], [1, 0, -1]])
    outer, inner, up = square * np.add(half, wall), square * half, np.array([0, 1, 0])
    low = -half[1] - wall * (not has_bottom)
    rings = (
        outer - (half[1] + wall) * up,
        outer + half[1] * up,
        inner + half[1] * up,
        inner + low * up,
    )
    bands = [
        (
            4 * ring + i,
            4 * ring + (i + 1) % 4,
            (4 * ring + 4) % 16 + (i + 1) % 4,
            (4 * ring + 4 + i) % 16,
        )
        for ring in range(4 - has_bottom)
        for i in range(4)
    ]
    quads = np.array(bands + [(3, 2, 1, 0), (12, 13, 14, 15)] * has_bottom)
    faces = np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]])
    return trimesh.Trimesh(np.concatenate(rings), faces, process=False)


def glass_thickness(tank: TankSettings) -> float:
    volume = float(np.prod(np.subtract(tank.max, tank.min)))
    return WALL * float(np.cbrt(volume)) * (tank.material == "glass")


def glass_tank(
    tank: TankSettings | None, time: float, floor: FloorSettings | None = None
) -> Geometry | None:
    """Return the walls of a tank, if they are drawn.

    A tank that stands on the floor has that for its bottom.
    """
    if hasattr(tank, "format_version"):  # TEMPORARY
        floor = None if tank.environment.floor == "none" else tank.environment.floor
        tank = as_record(tank.tank)
    if tank is None or tank.material != "glass":
        return None
    low, high = np.array([tank.min, tank.max])
    wall = glass_thickness(tank)
    stands = floor is not None and (floor.height or 0.0) > low[1] - wall / 2
    mesh = _shell(tuple((high - low) / 2), wall, not stands or tank_lifts(tank))
    middle, half = mesh.bounds.mean(0), np.ptp(mesh.bounds, axis=0) / 2
    placed = tank_displacement(tank, time) @ pose((low + high) / 2, np.eye(3))
    return Geometry(Kind.MESH, middle, half, placed, mesh)


def as_glass(shape: Geometry, spacing: float, origin: Array) -> Obstacle:
    """Return a shape as a solid to draw. It has no distance grid."""
    position = (shape.pose[:3, 3] - origin) / spacing
    solid = SolidSettings(
        BoxShape((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)), material="glass", color=_FLOAT_GLASS
    )
    return Obstacle(solid, shape, shape.half / spacing, None, position, shape.pose[:3, :3])
