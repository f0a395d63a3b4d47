"""The camera, the sky, the sun and the floor of a USD stage."""

import math

import numpy as np
import torch

from volfluid.formats.usd import Writer
from volfluid.pipeline.outputs.usd_materials import MATTE
from volfluid.renderers.camera import camera_view, to_world
from volfluid.renderers.lights.lights import exposure_of
from volfluid.renderers.lights.sky import sky_turn
from volfluid.renderers.lights.sun import sun_of
from volfluid.scene.axes import Axes
from volfluid.scene.look import Floor
from volfluid.scene.schema import Scene, shutter_time
from volfluid.solids.shapes import Array, basis, euler, pose

SKY_FILE = "sky.exr"  # beside the stage, for a sky that has a name
_FILM_HEIGHT = 0.024  # metres
_WET = 0.05  # spacings that the floor is raised, so that no air lies under the liquid
_TILES = 60  # from the floor's centre to its edge


def on_stage(axes: Axes, matrix: Array) -> Array:
    """Take a pose in the world to the stage. Its own lengths are in the stage's unit."""
    turn = np.array(axes.rows)
    return pose(axes.scale * turn @ matrix[:3, 3], turn @ matrix[:3, :3])


def camera_distance(world: Scene) -> float:
    """Return the metres from the camera to what it looks at, as a measure of the scene."""
    assert world.camera.position is not None
    assert world.camera.look_at is not None
    return math.dist(world.camera.position, world.camera.look_at)


def write_sky(usd: Writer, world: Scene, axes: Axes) -> None:
    around = world.environment
    dome = usd.prim("Sky", "DomeLight")
    usd.place(dome, on_stage(axes, pose(np.zeros(3), euler([0, 360 * sky_turn(around), 0]))))
    if isinstance(around.sky, str):
        file = around.sky if around.sky_file else f"./{SKY_FILE}"
        usd.set(dome, {"inputs:texture:file": file, "inputs:texture:format": "latlong"})
    else:
        usd.set(dome, {"inputs:color": around.sky})


def write_sun(usd: Writer, world: Scene, axes: Axes) -> None:
    """With `normalize`, UsdLux defines a distant light's intensity as its irradiance."""
    sun = sun_of(world)
    irradiance = float(max(sun.irradiance))
    if not irradiance:
        return
    light = usd.prim("Sun", "DistantLight")
    color = tuple(part / irradiance for part in sun.irradiance)
    usd.set(light, {"inputs:intensity": irradiance, "inputs:normalize": True})
    usd.set(light, {"inputs:color": color})
    usd.note(light, "irradiance", irradiance)
    shining_along_minus_z = basis(-np.array(sun.direction)).T * [1, 1, -1]
    usd.place(light, on_stage(axes, pose(np.zeros(3), shining_along_minus_z)))


def write_floor(usd: Writer, world: Scene, axes: Axes) -> None:
    floor = world.environment.floor
    if not isinstance(floor, Floor):
        return
    assert floor.center is not None
    assert floor.tile is not None
    prim = usd.prim("Floor", "Mesh")
    side = 2 * _TILES + 1
    x, z = np.indices((side, side)).reshape(2, -1) - _TILES
    first = np.flatnonzero((x < _TILES) & (z < _TILES))  # of each tile's corners
    usd.points(prim, np.stack([x, 0 * x, z], 1) * axes.length(floor.tile), None)
    usd.faces(prim, first[:, None] + [0, 1, side + 1, side], None)

    quarter = ((x >= 0) + 2 * (z >= 0))[first] % len(floor.colors)
    shade = 1 - floor.contrast * ((x + z + 1) % 2)[first, None]
    usd.primvars(prim, {"displayColor": np.array(floor.colors)[quarter] * shade}, None, "uniform")
    inputs = {"diffuseColor": "displayColor"} | MATTE
    if floor.fade:  # by the renderers' `haze`
        near = floor.fade / np.maximum(np.hypot(x, z) * floor.tile, floor.fade)
        usd.primvars(prim, {"displayOpacity": 1 - (1 - near**2) ** 2}, None)
        inputs["opacity"] = "displayOpacity"
    usd.material(prim, inputs)

    centre = np.array([floor.center[0], floor.height, floor.center[2]])
    centre[1] += _WET * (world.fluid.spacing or 0)
    usd.place(prim, on_stage(axes, pose(centre, np.eye(3))))


def _lens_length(axes: Axes, metres: float) -> float:
    """USD gives a lens and its film in tenths of the stage's unit."""
    return 10 * axes.length(metres)


def write_camera(usd: Writer, world: Scene, axes: Axes, size: tuple[int, int]) -> None:
    """Write what does not change over time."""
    camera = world.camera
    prim = usd.prim("Camera", "Camera")
    film = _lens_length(axes, _FILM_HEIGHT)
    distance = axes.length(camera_distance(world))
    shutter = shutter_time(world) * usd.rate  # in time codes
    exposure = float(exposure_of(world, torch.device("cpu")))
    attributes = {
        "verticalAperture": film,
        "horizontalAperture": film * camera.pixel_aspect * size[0] / size[1],
        "horizontalApertureOffset": film * camera.pixel_aspect * camera.shift[0],
        "verticalApertureOffset": film * camera.shift[1],
        "clippingRange": (distance / 1000, distance * 1000),
        "shutter:open": -shutter / 2,
        "shutter:close": shutter / 2,
        "exposure": exposure,
    }
    usd.set(prim, attributes)
    # Blender imports none of these.
    usd.note(prim, "fps", usd.rate)
    usd.note(prim, "shutter", shutter)
    usd.note(prim, "exposure", exposure)
    usd.note(prim, "pixel_aspect", float(camera.pixel_aspect))


def move_camera(
    usd: Writer, world: Scene, axes: Axes, size: tuple[int, int], time: float, code: int
) -> None:
    """Write the camera's pose and its lens at one time."""
    prim = usd.prim("Camera", "Camera")
    view = camera_view(world.camera, time, size)
    focal_length = _FILM_HEIGHT * view.focal / view.height
    usd.set(prim, {"focalLength": _lens_length(axes, focal_length)}, code)
    if view.aperture:
        f_number = focal_length / (2 * view.aperture)
        usd.set(prim, {"fStop": f_number, "focusDistance": axes.length(view.focus)}, code)
    usd.place(prim, on_stage(axes, to_world(view)), code)
