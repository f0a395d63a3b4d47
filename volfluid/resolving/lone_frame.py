"""The defaults of a frame that belongs to no run.

Frames under a camera that the user has placed may be the frames of one video. So their floor and
their tint must not follow the liquid. A tank already sees to that. Otherwise they suit the scene's
own spacing, which other views share too, or else the view.
"""

import math
from collections.abc import Callable

import numpy as np

from volfluid.resolving.boundaries import resolve_boundaries
from volfluid.resolving.framing import Extent
from volfluid.scene.defaults.environment import PRESETS
from volfluid.scene.defaults.look import TILES_IN_SIZE, is_complete, with_defaults
from volfluid.scene.defaults.rounding import round_length, round_lengths
from volfluid.scene.schema import Scene
from volfluid.scene.tables.camera import CameraTable
from volfluid.scene.tables.environment import EnvironmentTable, FloorTable
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import swept_bounds

_USUAL_SIZE = 48  # spacings: the size of a run of some 100,000 particles
_PATTERN_PERIOD = 1000  # tiles between the places where the floor's pattern may be centred


def with_frame_defaults(scene: Scene, find_extent: Callable[[], Extent], aspect: float) -> Scene:
    """Fill in what a world `scene` leaves open, for one frame. `aspect` is width over height.

    The frame's extent is found only if the scene is not complete yet.
    """
    if is_complete(scene):
        return scene

    extent = find_extent()
    framed = extent.resolve(scene, aspect)
    first_view = next(iter(scene.camera.keyframes), scene.camera)
    position = first_view.position or scene.camera.position
    if scene.tank is not None or position is None:
        return framed

    target = np.array(first_view.look_at or framed.camera.look_at)
    distance = math.dist(position, target)
    radius = _view_radius(distance, first_view.fov or framed.camera.fov)
    if scene.fluid.spacing:
        size = _USUAL_SIZE * scene.fluid.spacing
    else:
        size = _view_radius(distance, CameraTable().fov)  # zooming in must not darken the liquid

    tile = round_length(size / TILES_IN_SIZE)
    environment = _with_fixed_floor(scene, extent, target, radius, tile)
    placed = scene.model_copy(update={"camera": framed.camera, "environment": environment})
    cube = np.array([[0.0, 0.0, 0.0], [size, size, size]])  # from which only the tint still follows
    return with_defaults(placed, extent.spacing, cube, extent.underside, aspect)


def _view_radius(distance: float, fov: float) -> float:
    """Return half the height of the view at a distance, rounded up so that like views share it.

    The result is 1, 2 or 5 times a power of ten, so a scene looks the same in any metric unit.
    """
    half_height = distance * math.tan(math.radians(fov) / 2)
    return next(choice for choice in round_lengths(half_height) if choice >= half_height)


def _floor_height(scene: Scene, extent: Extent, aim: float, radius: float, tile: float) -> float:
    """Return the ground, at y = 0 or under the solids, if the camera's `aim` is a little above it.

    Otherwise, or if that would bury the liquid, return a height below all that the camera frames.
    """
    solids = resolve_boundaries(scene).solids
    solid_bottoms = [float(swept_bounds(solid)[0, 1]) for solid in solids if solid.visible]
    grounds = [0.0, min(solid_bottoms)] if solid_bottoms else [0.0]
    lowest = min([extent.underside, *solid_bottoms])
    for ground in grounds:
        is_in_view = 0 < aim - ground <= 2 * radius
        if is_in_view and lowest >= ground - extent.spacing:
            # About half a spacing up, or liquid that rests there would have air under it.
            return ground + TILES_IN_SIZE / 2 * tile / _USUAL_SIZE

    step = radius / 2
    below_view = step * math.floor(aim / step) - radius
    return min([below_view, *solid_bottoms])


def _with_fixed_floor(
    scene: Scene, extent: Extent, target: Array, radius: float, tile: float
) -> EnvironmentTable:
    """Return the environment with a floor that is fixed in the world, for a view of `target`."""
    environment = scene.environment
    floor = environment.floor
    if not isinstance(floor, FloorTable):
        return environment

    # The pattern is centred on the origin, or on a far corner of itself in a scene that lies there.
    period = _PATTERN_PERIOD * tile
    center = period * np.round(target / period)
    height = _floor_height(scene, extent, float(target[1]), radius, tile)
    floor = floor.filled_in(height=height, tile=tile, center=tuple(center.tolist()))

    diagonals = PRESETS[environment.preset].fade
    if diagonals:
        to_target = tile * math.ceil(math.dist(center, target) / tile)
        floor = floor.filled_in(fade=diagonals * 2 * radius + to_target)
    return environment.model_copy(update={"floor": floor})
