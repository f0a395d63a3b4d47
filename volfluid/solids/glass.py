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
from volfluid.solids.meshes.parts import WALL, parts_of
from volfluid.solids.motion import tank_displacement, tank_lifts
from volfluid.solids.obstacles import Obstacle
from volfluid.solids.shapes import Geometry, ShapeKind, geometry_of, triangles_of
from volfluid.solids.transforms import Array, pose

if TYPE_CHECKING:
    import trimesh

# The optics of the tank's panes: float glass, whose faint green shows them. Its shape is not read.
_PANES = SolidSettings(
    BoxShape((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)), material="glass", color=(0.93, 0.98, 0.96)
)
_SQUARE = np.array([[-1, 0, -1], [-1, 0, 1], [1, 0, 1], [1, 0, -1]])
_UP = np.array([0, 1, 0])


def require_closed_glass(boundaries: BoundarySettings) -> None:
    """Refuse a visible mesh of glass that has no inside."""
    for index, solid in enumerate(boundaries.solids):
        if not (solid.material == "glass" and solid.visible and isinstance(solid.shape, MeshShape)):
            continue
        mesh = triangles_of(geometry_of(solid))
        parts = parts_of(mesh, solid.container)
        has_sheets = len(parts.surface.faces) > parts.first_shell
        if has_sheets and not mesh.is_watertight:
            raise InputError(
                f"solid[{index}]: {solid.shape.path} is not closed, and glass needs an inside; "
                'give its wall a thickness and fill its holes, or set material = "plastic"'
            )


def _quads_between(ring: int, next_ring: int) -> list[tuple[int, ...]]:
    """Return the four quads that join two rings of four vertices."""
    first = 4 * ring
    second = 4 * next_ring
    return [(first + i, first + (i + 1) % 4, second + (i + 1) % 4, second + i) for i in range(4)]


@functools.lru_cache(maxsize=4)
def _panes(half: tuple[float, ...], wall: float, has_bottom: bool) -> "trimesh.Trimesh":
    """Return four walls around a box of this `half` size, with or without a bottom.

    All frames share the mesh, so that a renderer builds its BVH only once.
    """
    import trimesh

    outer = _SQUARE * np.add(half, wall)
    inner = _SQUARE * half
    top = half[1]
    outer_bottom = -half[1] - wall
    inner_bottom = -half[1] if has_bottom else outer_bottom
    rings = [
        outer + outer_bottom * _UP,
        outer + top * _UP,
        inner + top * _UP,
        inner + inner_bottom * _UP,
    ]

    quads = _quads_between(0, 1) + _quads_between(1, 2) + _quads_between(2, 3)
    if has_bottom:
        quads += [(3, 2, 1, 0), (12, 13, 14, 15)]
    else:
        quads += _quads_between(3, 0)
    corners = np.array(quads)
    faces = np.concatenate([corners[:, [0, 1, 2]], corners[:, [0, 2, 3]]])
    return trimesh.Trimesh(np.concatenate(rings), faces, process=False)


def glass_thickness(tank: TankSettings) -> float:
    """Return the thickness of a tank's panes in metres, or 0 if it is not drawn."""
    if tank.material != "glass":
        return 0.0
    volume = float(np.prod(np.subtract(tank.max, tank.min)))
    return WALL * float(np.cbrt(volume))


def glass_tank(
    tank: TankSettings | None, time: float, floor: FloorSettings | None
) -> Geometry | None:
    """Return the panes of a tank at a time, if they are drawn.

    A tank that stands on the `floor` has that for its bottom.
    """
    if tank is None or tank.material != "glass":
        return None

    low, high = np.array([tank.min, tank.max])
    wall = glass_thickness(tank)
    stands_on_floor = floor is not None and floor.height > low[1] - wall / 2
    has_bottom = not stands_on_floor or tank_lifts(tank)
    mesh = _panes(tuple((high - low) / 2), wall, has_bottom)

    middle = mesh.bounds.mean(0)
    half = np.ptp(mesh.bounds, axis=0) / 2
    placed = tank_displacement(tank, time) @ pose((low + high) / 2, np.eye(3))
    return Geometry(ShapeKind.MESH, middle, half, placed, mesh)


def as_glass(panes: Geometry, spacing: float, origin: Array) -> Obstacle:
    """Return a tank's panes as a solid to draw. It has no distance grid."""
    position = (panes.pose[:3, 3] - origin) / spacing
    return Obstacle(_PANES, panes, panes.half / spacing, None, position, panes.pose[:3, :3])
