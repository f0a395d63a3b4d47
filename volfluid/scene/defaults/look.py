"""Fill in all that a scene leaves open, from the bounds of its run."""

import numpy as np
from numpy.typing import NDArray

from volfluid.core.statistics.bounds import corners
from volfluid.scene.defaults.camera import framing_camera
from volfluid.scene.defaults.environment import PRESETS, has_preset, with_preset
from volfluid.scene.defaults.materials import with_coefficients, with_mixing_defaults
from volfluid.scene.defaults.rounding import (
    round_coordinate,
    round_length,
    round_point,
    significant,
)
from volfluid.scene.layers import layer_of
from volfluid.scene.mixing import own_materials
from volfluid.scene.schema import Scene
from volfluid.scene.tables.environment import EnvironmentTable, FloorTable
from volfluid.scene.tables.materials import OpticsTable

Array = NDArray[np.float64]

TILES_IN_SIZE = 6  # about this many of the floor's tiles span a run's size
_SLAB_THICKNESS = 1.5  # spacings, at most; particles that lie in one plane are 1 thick
_SLAB_WIDTH = 3  # times that thickness, at least


def is_complete(scene: Scene) -> bool:
    """Tell whether `with_defaults` has nothing left to fill in, as in a run's scene."""
    environment = scene.environment
    automatic = [
        scene.fluid.spacing,
        scene.camera.position,
        scene.camera.look_at,
        scene.material.ior,
        scene.material.absorption,
        scene.material.scattering,
        environment.sun.direction,
        environment.sun.intensity,
        *(material.depth for material in own_materials(scene)),
    ]
    if isinstance(environment.floor, FloorTable):
        automatic += [environment.floor.height, environment.floor.tile, environment.floor.center]
    return has_preset(environment) and None not in automatic


def _size_of(extent: Array) -> float:
    """Return the geometric mean of a box's sides, each at least a quarter of the longest."""
    return float(np.cbrt(np.prod(np.maximum(extent, extent.max() / 4))))


def _is_slab(extent: Array, spacing: float) -> bool:
    """Tell whether liquid of this (3,) `extent` is the upright slab of a 2D simulation."""
    thickness, width = sorted([extent[0], extent[2]])
    return bool(thickness < _SLAB_THICKNESS * spacing < width / _SLAB_WIDTH)


def _environment(scene: Scene, spacing: float, bounds: Array, underside: float) -> EnvironmentTable:
    """Fill in the sky and the sun, and lay the floor under a run."""
    environment = with_preset(scene.environment)
    floor = environment.floor
    if not isinstance(floor, FloorTable):
        return environment

    extent = bounds[1] - bounds[0]
    size = _size_of(extent)
    is_tank_bottom = scene.tank is not None and underside == scene.tank.min[1]
    floor = floor.filled_in(
        height=underside if is_tank_bottom else round_coordinate(underside, spacing),
        tile=round_length(size / TILES_IN_SIZE),
        center=round_point(bounds.mean(0), size),
    )
    diagonals = PRESETS[environment.preset].fade
    if diagonals:
        floor = floor.filled_in(fade=significant(diagonals * float(np.linalg.norm(extent)), 2))
    return environment.model_copy(update={"floor": floor})


def _material(scene: Scene, size: float) -> OpticsTable:
    """Fill in `[material]`, whose default preset is the one for what the frames hold."""
    material = scene.material
    preset = layer_of(scene).material
    if "preset" not in material.model_fields_set and preset != material.preset:
        material = material.model_copy(update={"preset": preset})
    return with_coefficients(material, size)


def with_defaults(
    scene: Scene,
    spacing: float,
    bounds: Array,
    underside: float,
    aspect: float,
    framed: Array | None = None,
) -> Scene:
    """Fill in what a world `scene` leaves open, for a run within (2, 3) `bounds`.

    `underside` is where the floor goes, and `aspect` is width over height. The camera shows the
    (N, 3) points that are `framed`, or else the bounds.
    """
    extent = bounds[1] - bounds[0]
    size = _size_of(extent)
    is_slab = _is_slab(extent, spacing)
    # Light crosses only a slab's thickness, so a tint for the scene's size would leave it clear.
    tinted_size = 2 * spacing if is_slab else size
    if framed is None:
        framed = corners(bounds)

    scene = with_mixing_defaults(scene, size)
    return scene.model_copy(
        update={
            "fluid": scene.fluid.filled_in(spacing=spacing),
            "camera": framing_camera(scene.camera, framed, aspect, is_slab=is_slab),
            "material": _material(scene, tinted_size),
            "environment": _environment(scene, spacing, bounds, underside),
        }
    )
