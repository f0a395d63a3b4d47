"""A run as one animated USD stage, in the axes and the unit of the input."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from volfluid.core.mesh import corner_normals
from volfluid.formats.files import replacing
from volfluid.formats.usd import Writer
from volfluid.frame import Frame
from volfluid.pipeline.outputs import usd_surroundings as surroundings
from volfluid.pipeline.outputs.exports import export_surface
from volfluid.pipeline.outputs.usd_materials import bind_liquid_material, bind_solid_material
from volfluid.pipeline.outputs.usd_surroundings import SKY_FILE as SKY_FILE
from volfluid.pipeline.outputs.usd_surroundings import on_stage
from volfluid.pipeline.outputs.work import FrameWork
from volfluid.scene.axes import Axes, world_scene
from volfluid.scene.schema import Scene
from volfluid.solids.glass import as_glass, glass_tank
from volfluid.solids.shapes import Geometry, Kind, geometry_of, pose, triangles_of


class _Stage:
    """Writes what belongs to the run when it is made, and then each frame."""

    def __init__(self, usd: Writer, scene: Scene, size: tuple[int, int]) -> None:
        self._usd = usd
        self._size = size
        self._world = world = world_scene(scene)
        self._axes = axes = Axes.of(scene.input).inverse
        self._shown: dict[int, object] = {}  # each solid's latest shape
        distance = surroundings.camera_distance(world)
        # USD's points are float32, so far from the origin they are stored about the scene's middle.
        assert world.camera.look_at is not None
        is_far = math.hypot(*world.camera.look_at) > 100 * distance
        self._middle = np.array(axes.point(world.camera.look_at)) if is_far else np.zeros(3)
        liquid = usd.prim("Liquid", "Mesh")
        usd.place(liquid, pose(self._middle, np.eye(3)))
        view_height = 2 * distance * math.tan(math.radians(world.camera.fov) / 2)
        bind_liquid_material(usd, liquid, world, axes, thickness=view_height / 6)
        surroundings.write_sky(usd, world, axes)
        surroundings.write_sun(usd, world, axes)
        surroundings.write_floor(usd, world, axes)
        surroundings.write_camera(usd, world, axes, size)

    def _shape(self, prim: Any, shape: Geometry, code: int | None) -> None:
        """Write a shape's triangles, with the normals that the pictures shade it by."""
        usd = self._usd
        mesh = shape.parts.surface if shape.parts else triangles_of(shape)
        usd.points(prim, np.asarray(mesh.vertices) * self._axes.scale, code)
        usd.faces(prim, np.asarray(mesh.faces), code)
        usd.set(prim, {"doubleSided": not mesh.is_watertight})
        if shape.kind == Kind.SPHERE:
            usd.set(prim, {"normals": np.asarray(mesh.vertices) / shape.half[0]})
        else:
            normals = corner_normals(mesh).reshape(-1, 3).numpy()
            usd.primvars(prim, {"normals": normals}, code, "faceVarying")

    def _solids(self, frame: Frame, code: int) -> None:
        usd = self._usd
        for index, (solid, matrix) in enumerate(zip(frame.scene.solid, frame.poses, strict=True)):
            prim = usd.prim(f"Solid_{index}", "Mesh")
            if index not in self._shown:
                bind_solid_material(usd, prim, solid)
                usd.set(prim, {"visibility": "inherited" if solid.visible else "invisible"})
            shape = geometry_of(solid)
            if self._shown.get(index) != solid:
                self._shown[index] = solid
                is_sequence = solid != self._world.solid[index]
                self._shape(prim, shape, code if is_sequence else None)
            usd.place(prim, on_stage(self._axes, shape.anchor_pose(matrix)), code)

    def _tank(self, time: float, code: int) -> None:
        if (walls := glass_tank(self._world, time)) is None:
            return
        prim = self._usd.prim("Tank", "Mesh")
        if not prim.GetAuthoredProperties():
            bind_solid_material(self._usd, prim, as_glass(walls, 1.0, np.zeros(3)).solid)
            self._shape(prim, walls, None)
        self._usd.place(prim, on_stage(self._axes, walls.pose), code)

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
            time = work.frame.time
            self._tank(time, code)
            surroundings.move_camera(usd, self._world, self._axes, self._size, time, code)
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
