"""A run as one animated USD stage, in the axes and the unit of the input."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from volfluid.formats.files import replacing
from volfluid.formats.usd import Writer
from volfluid.frame import Frame
from volfluid.pipeline.outputs.exports import export_surface
from volfluid.pipeline.outputs.work import FrameWork
from volfluid.renderers.camera import camera_view, to_world
from volfluid.renderers.lighting.sky import computed_sky, load_sky, sky_turn
from volfluid.renderers.lighting.sun import sun_of
from volfluid.scene.axes import Axes, world_scene
from volfluid.scene.look import Floor
from volfluid.scene.physics import Solid, is_shiny, solid_color
from volfluid.scene.schema import Scene
from volfluid.solids.shapes import Array, Geometry, Kind, basis, euler, geometry_of, pose

SKY_FILE = "sky.exr"  # beside the stage, for a sky that is computed
_APERTURE = 0.024  # metres, the height of the film
_WET = 0.05  # spacings that the floor is raised, so that no air lies under the liquid
_TILES = 60  # from the floor's centre to its edge
# UsdPreviewSurface has no refraction that Blender reads, and there an opacity of 0 is invisible.
_OPACITY = 0.5
_SUN_UNIT = 4.0  # the irradiance of a DistantLight of intensity 1, in Blender and in Karma


def _triangles(shape: Geometry) -> Any:
    import trimesh

    if shape.kind == Kind.BOX:
        return trimesh.creation.box(2 * shape.half)
    return trimesh.creation.icosphere(4, shape.half[0]) if shape.mesh is None else shape.mesh


def _finish(solid: Solid) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return a solid's inputs of UsdPreviewSurface, and for glass those of a standard surface."""
    color, rough = solid_color(solid), solid.roughness if is_shiny(solid) else 0.6
    preview = {"diffuseColor": color, "roughness": rough, "ior": solid.ior}
    if solid.material != "glass":
        return preview | {"metallic": float(solid.material == "metal")}, None
    glass = {"base": 0.0, "transmission": 1.0, "transmission_color": color}
    glass |= {"specular_roughness": rough, "specular_IOR": solid.ior}
    return preview | {"opacity": _OPACITY / 2}, glass


class _Stage:
    """Writes what belongs to the run when it is made, and then each frame."""

    def __init__(self, usd: Writer, scene: Scene, size: tuple[int, int]) -> None:
        self._usd, self._world, self._size = usd, world_scene(scene), size
        self._axes = Axes.of(scene.input).inverse
        camera = self._world.camera
        assert camera.position is not None
        assert camera.look_at is not None
        self._reach = math.dist(camera.position, camera.look_at)
        # USD's points are float32, so far from the origin they are stored about the scene's middle.
        is_far = math.hypot(*camera.look_at) > 100 * self._reach
        self._middle = self._placed(pose(camera.look_at, np.eye(3)))[:3, 3] * is_far
        self._shown: dict[int, object] = {}  # each solid's latest shape
        self._water(usd.prim("Liquid", "Mesh"))
        usd.note(usd.prim("Liquid", "Mesh"), "fps", usd.rate)  # which Blender does not import
        self._lights()
        if isinstance(floor := self._world.environment.floor, Floor):
            self._floor(floor)

    def _placed(self, matrix: Array) -> Array:
        """Take a pose in the world to the stage. Its own lengths are in the stage's unit."""
        turn = np.array(self._axes.rows)
        return pose(self._axes.scale * turn @ matrix[:3, 3], turn @ matrix[:3, :3])

    def _water(self, prim: Any) -> None:
        material, depth = self._world.material, 0.1 * self._reach
        absorption = np.array(material.absorption)
        left = tuple(np.exp(-absorption * depth).tolist())
        tint = tuple((0.5 * np.exp(-absorption * 2 * depth)).tolist())
        preview = {"diffuseColor": tint, "opacity": _OPACITY, "roughness": 0.0, "ior": material.ior}
        standard = {
            "base": 0.0,
            "specular_roughness": 0.0,
            "specular_IOR": material.ior,
            "transmission": 1.0,
            "transmission_color": left,
            "transmission_depth": self._axes.length(depth),
        }
        self._usd.material(prim, preview | {"clearcoat": 1.0}, standard)
        self._usd.note(prim, "absorption", tuple(absorption.tolist()))
        self._usd.note(prim, "scattering", material.scattering or (0, 0, 0))
        self._usd.place(prim, pose(self._middle, np.eye(3)))

    def _lights(self) -> None:
        usd, around, sun = self._usd, self._world.environment, sun_of(self._world)
        dome = usd.prim("Sky", "DomeLight")
        usd.place(dome, self._placed(pose(np.zeros(3), euler([0, 360 * sky_turn(around), 0]))))
        if around.sky_file or computed_sky(around):
            file = around.sky if around.sky_file else f"./{SKY_FILE}"
            usd.set(dome, {"inputs:texture:file": file, "inputs:texture:format": "latlong"})
        else:
            irradiance = load_sky(around, torch.device("cpu")).irradiance
            usd.set(dome, {"inputs:color": tuple(part / math.pi for part in irradiance)})
        if sun.glint:
            light = usd.prim("Sun", "DistantLight")
            usd.set(light, {"inputs:intensity": sun.glint / _SUN_UNIT, "inputs:normalize": True})
            usd.set(light, {"inputs:color": tuple(part / sun.glint for part in sun.irradiance)})
            usd.place(
                light,
                self._placed(pose(np.zeros(3), basis(-np.array(sun.direction)).T * [1, 1, -1])),
            )

    def _floor(self, floor: Floor) -> None:
        assert floor.center is not None
        assert floor.tile is not None
        prim, side = self._usd.prim("Floor", "Mesh"), 2 * _TILES + 1
        x, z = np.indices((side, side)).reshape(2, -1) - _TILES
        first = np.flatnonzero((x < _TILES) & (z < _TILES))
        quarter = ((x >= 0) + 2 * (z >= 0))[first] % len(floor.colors)
        shade = 1 - floor.contrast * ((x + z + 1) % 2)[first, None]
        self._usd.points(prim, np.stack([x, 0 * x, z], 1) * self._axes.length(floor.tile), None)
        self._usd.faces(prim, first[:, None] + [0, 1, side + 1, side], None)
        colours = {"displayColor": np.array(floor.colors)[quarter] * shade}
        self._usd.primvars(prim, colours, None, "uniform")
        self._usd.material(prim, {"diffuseColor": "displayColor", "roughness": 1.0, "ior": 1.0})
        centre = np.array([floor.center[0], floor.height, floor.center[2]])
        centre[1] += _WET * (self._world.fluid.spacing or 0)
        self._usd.place(prim, self._placed(pose(centre, np.eye(3))))

    def _camera(self, time: float, code: int) -> None:
        prim, (width, height) = self._usd.prim("Camera", "Camera"), self._size
        view = camera_view(self._world.camera, time, self._size)
        film = 10 * self._axes.length(_APERTURE)  # USD gives a lens in tenths of the stage's unit
        fixed = {
            "verticalAperture": film,
            "horizontalAperture": film * view.pixel_aspect * width / height,
            "horizontalApertureOffset": film * view.pixel_aspect * view.shift_x,
            "verticalApertureOffset": film * view.shift_y,
            "clippingRange": tuple(self._axes.length(self._reach * k) for k in (1e-3, 1e3)),
        }
        self._usd.set(prim, fixed)
        self._usd.set(prim, {"focalLength": film * view.focal / height}, code)
        self._usd.place(prim, self._placed(to_world(view)), code)

    def _solids(self, frame: Frame, code: int) -> None:
        usd = self._usd
        for index, (solid, matrix) in enumerate(zip(frame.scene.solid, frame.poses, strict=True)):
            prim = usd.prim(f"Solid_{index}", "Mesh")
            if index not in self._shown:
                usd.material(prim, *_finish(solid))
                usd.set(prim, {"visibility": "inherited" if solid.visible else "invisible"})
            if self._shown.get(index) != solid:
                self._shown[index], shape = solid, geometry_of(solid)
                at = None if solid == self._world.solid[index] else code
                mesh = _triangles(shape)
                usd.points(prim, np.asarray(mesh.vertices) * self._axes.scale, at)
                usd.faces(prim, np.asarray(mesh.faces), at)
                if shape.kind == Kind.SPHERE:
                    usd.set(prim, {"normals": np.asarray(mesh.vertices) / shape.half[0]})
                else:
                    usd.primvars(prim, {"normals": np.asarray(mesh.face_normals)}, at, "uniform")
            usd.place(prim, self._placed(matrix), code)

    def _whitewater(self, frame: Frame, code: int) -> None:
        assert frame.whitewater is not None
        usd, points = self._usd, self._axes.particles(frame.whitewater, None)
        if not (prim := usd.prim("Whitewater", "Points")).GetAuthoredProperties():
            usd.material(prim, {"diffuseColor": (0.9, 0.9, 0.9), "roughness": 0.5})
            usd.place(prim, pose(self._middle, np.eye(3)))
        named = {name: rows.cpu().numpy() for name, rows in points.attributes.items()}
        widths = 2 * self._axes.scale * named.pop("radius")
        assert points.velocities is not None
        usd.points(
            prim, points.positions.cpu().numpy() - self._middle, code, widths.max(initial=0) / 2
        )
        own = {"velocities": points.velocities.cpu().numpy(), "ids": points.ids.cpu().numpy()}
        usd.set(prim, own | {"widths": widths}, code)
        usd.primvars(prim, named, code)

    def add(self, work: FrameWork, code: int) -> None:
        usd, (mesh, named) = self._usd, export_surface(work, with_attributes=True)
        with work.clock.stage("writing USD"):
            prim = usd.prim("Liquid", "Mesh")
            usd.points(prim, mesh.vertices.cpu().numpy() - self._middle, code)
            usd.faces(prim, mesh.faces.cpu().numpy(), code)
            usd.set(prim, {"normals": mesh.normals.cpu().numpy()}, code)
            if "velocity" in named:
                usd.set(prim, {"velocities": named.pop("velocity")}, code)
            if mesh.colors is not None:
                named["displayColor"] = mesh.colors.numpy()
            usd.primvars(prim, named, code)
            self._solids(work.frame, code)
            self._camera(work.frame.time, code)
            if work.frame.whitewater is not None:
                self._whitewater(work.frame, code)
            usd.save(if_full=True)


def write_stage(
    path: Path,
    scene: Scene,
    size: tuple[int, int],
    frames: Iterable[FrameWork],
    codes: Sequence[int],
    rate: float,
) -> None:
    """Write a resolved `scene` and its `frames`, at time `codes` of which `rate` make a second."""
    with replacing(path) as partial:
        usd = Writer(partial, scene.input.up, Axes.of(scene.input).scale, codes, rate)
        try:
            stage = _Stage(usd, scene, size)
            for work, code in zip(frames, codes, strict=True):
                stage.add(work, code)
            usd.save()
        finally:
            usd.close()
