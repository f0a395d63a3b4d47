"""The camera, the sky, the sun and the floor of a USD stage.

In this module, `axes` lead from the world to the stage.
"""

import math

import numpy as np

from volfluid.formats.writers.usd import UsdWriter
from volfluid.pipeline.outputs.usd.materials import MATTE
from volfluid.renderers.cameras.placement import camera_view
from volfluid.renderers.cameras.view import Size, to_world
from volfluid.renderers.lights.metering import exposure_stops
from volfluid.renderers.lights.sky import sky_turn
from volfluid.renderers.lights.sun import make_sun
from volfluid.scene.axes import Axes
from volfluid.scene.settings import CameraSettings, EnvironmentSettings, FloorSettings, Settings
from volfluid.solids.transforms import Array, euler_matrix, pose, view_basis

_FILM_HEIGHT = 0.024  # metres, as 35 mm film has
_CLIPPING_RATIO = 1000  # of the far plane to the camera's distance, and of that to the near plane
_FLOOR_LIFT = 0.05  # spacings that the floor is raised, so that no air lies under the liquid
_FLOOR_TILES = 60  # from the floor's centre to its edge, which trades the file's size for reach


def on_stage(axes: Axes, matrix: Array) -> Array:
    """Take a (4, 4) pose in the world to the stage. Its own lengths are in the stage's unit."""
    rotation = np.array(axes.rows)
    return pose(axes.scale * rotation @ matrix[:3, 3], rotation @ matrix[:3, :3])


def camera_distance(camera: CameraSettings) -> float:
    """Return the metres from the camera to what it looks at, as a measure of the scene."""
    return math.dist(camera.position, camera.look_at)


def write_sky(usd: UsdWriter, environment: EnvironmentSettings, axes: Axes, texture: str) -> None:
    """Write a dome light: of one colour, or with the `texture` that lies in the run folder."""
    dome = usd.prim("Sky", "DomeLight")
    rotation = euler_matrix([0, 360 * sky_turn(environment), 0])
    usd.place(dome, on_stage(axes, pose(np.zeros(3), rotation)))
    if isinstance(environment.sky, str):
        usd.set(dome, {"inputs:texture:file": f"./{texture}", "inputs:texture:format": "latlong"})
    else:
        usd.set(dome, {"inputs:color": environment.sky})


def write_sun(usd: UsdWriter, environment: EnvironmentSettings, axes: Axes) -> None:
    """Write a distant light. With `normalize`, UsdLux defines its intensity as its irradiance."""
    sun = make_sun(environment)
    irradiance = float(max(sun.irradiance))
    if not irradiance:
        return

    light = usd.prim("Sun", "DistantLight")
    color = tuple(channel / irradiance for channel in sun.irradiance)
    usd.set(light, {"inputs:intensity": irradiance, "inputs:normalize": True})
    usd.set(light, {"inputs:color": color})
    usd.note(light, "irradiance", irradiance)
    shining_along_minus_z = view_basis(-np.array(sun.direction)).T * [1, 1, -1]
    usd.place(light, on_stage(axes, pose(np.zeros(3), shining_along_minus_z)))


def write_floor(usd: UsdWriter, floor: FloorSettings, spacing: float, axes: Axes) -> None:
    """Write the floor as a mesh with a face for each tile."""
    prim = usd.prim("Floor", "Mesh")
    side = 2 * _FLOOR_TILES + 1  # vertices
    x, z = np.indices((side, side)).reshape(2, -1) - _FLOOR_TILES  # of each vertex, in tiles
    first_corners = np.flatnonzero((x < _FLOOR_TILES) & (z < _FLOOR_TILES))  # of each tile
    usd.points(prim, np.stack([x, np.zeros_like(x), z], 1) * axes.length(floor.tile), None)
    usd.faces(prim, first_corners[:, None] + [0, 1, side + 1, side], None)

    # The four quadrants take the colours in turn, and every other tile is darker.
    quadrants = np.where(x >= 0, 1, 0) + np.where(z >= 0, 2, 0)
    tints = np.array(floor.colors)[quadrants[first_corners] % len(floor.colors)]
    is_dark = (x + z) % 2 == 0
    shades = np.where(is_dark[first_corners, None], 1 - floor.contrast, 1.0)
    usd.primvars(prim, {"displayColor": tints * shades}, None, "uniform")

    inputs = {"diffuseColor": "displayColor"} | MATTE
    if floor.fade:  # by the same law as in the renderers
        nearness = floor.fade / np.maximum(np.hypot(x, z) * floor.tile, floor.fade)
        usd.primvars(prim, {"displayOpacity": 1 - (1 - nearness**2) ** 2}, None)
        inputs["opacity"] = "displayOpacity"
    usd.material(prim, inputs)

    centre = np.array([floor.center[0], floor.height + _FLOOR_LIFT * spacing, floor.center[2]])
    usd.place(prim, on_stage(axes, pose(centre, np.eye(3))))


def _lens_length(axes: Axes, metres: float) -> float:
    """Return a length of a lens or its film, which USD gives in tenths of the stage's unit."""
    return 10 * axes.length(metres)


def write_camera(usd: UsdWriter, settings: Settings, axes: Axes, size: Size) -> None:
    """Write what does not change over time: the film, the shutter and the exposure."""
    camera = settings.camera
    width, height = size
    shift_x, shift_y = camera.shift
    film = _lens_length(axes, _FILM_HEIGHT)
    distance = axes.length(camera_distance(camera))
    shutter = settings.shutter_time * usd.rate  # in time codes
    exposure = float(exposure_stops(settings.render.exposure, settings.environment))

    prim = usd.prim("Camera", "Camera")
    attributes = {
        "verticalAperture": film,
        "horizontalAperture": film * camera.pixel_aspect * width / height,
        "horizontalApertureOffset": film * camera.pixel_aspect * shift_x,
        "verticalApertureOffset": film * shift_y,
        "clippingRange": (distance / _CLIPPING_RATIO, distance * _CLIPPING_RATIO),
        "shutter:open": -shutter / 2,
        "shutter:close": shutter / 2,
        "exposure": exposure,
    }
    usd.set(prim, attributes)

    # Blender imports none of these, so open_in_blender.py takes them from custom properties.
    usd.note(prim, "fps", usd.rate)
    usd.note(prim, "shutter", shutter)
    usd.note(prim, "exposure", exposure)
    usd.note(prim, "pixel_aspect", float(camera.pixel_aspect))


def move_camera(
    usd: UsdWriter, camera: CameraSettings, axes: Axes, size: Size, time: float, code: int
) -> None:
    """Write the camera's pose and its lens at a `time` in seconds, under that time's `code`."""
    prim = usd.prim("Camera", "Camera")
    view = camera_view(camera, time, size)
    focal_length = _FILM_HEIGHT * view.focal / view.height
    usd.set(prim, {"focalLength": _lens_length(axes, focal_length)}, code)
    if view.aperture:
        f_number = focal_length / (2 * view.aperture)
        usd.set(prim, {"fStop": f_number, "focusDistance": axes.length(view.focus)}, code)
    usd.place(prim, on_stage(axes, to_world(view)), code)
