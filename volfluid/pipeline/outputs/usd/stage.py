"""A run as one animated USD stage, in the axes and the unit of the input."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from volfluid.core.mesh import corner_normals
from volfluid.core.particles import Particles
from volfluid.formats.files import atomic_write
from volfluid.formats.writers.usd import UsdWriter
from volfluid.frame import Frame
from volfluid.pipeline.outputs.meshes import ExportedSurface, export_surface
from volfluid.pipeline.outputs.usd import surroundings
from volfluid.pipeline.outputs.usd.materials import Prim, bind_liquid_material, bind_solid_material
from volfluid.pipeline.outputs.usd.surroundings import on_stage
from volfluid.pipeline.outputs.work import FrameWork, WorkInputs
from volfluid.renderers.cameras.view import Size
from volfluid.scene.axes import Axes
from volfluid.scene.settings import SolidSettings
from volfluid.solids.glass import as_glass, glass_tank
from volfluid.solids.meshes.sequences import boundaries_at
from volfluid.solids.shapes import Geometry, ShapeKind, geometry_of, triangles_of
from volfluid.solids.transforms import pose

# USD's points are float32. Beyond so many camera distances from the origin, they are stored about
# the middle of the scene.
_FAR = 100
_THICKNESSES_PER_VIEW = 6  # the view's height over the liquid's usual thickness, chosen by eye
_WHITEWATER_LOOK = {"diffuseColor": (0.9, 0.9, 0.9), "roughness": 0.5}


class TimeCodes(NamedTuple):
    """USD's clock."""

    of_frames: dict[int, int]  # each exported frame's time code, by its number
    per_second: float


class _StageBuilder:
    """Writes what belongs to the whole run when it is made, and then each frame."""

    def __init__(self, usd: UsdWriter, inputs: WorkInputs, size: Size, sky_texture: str) -> None:
        self._usd = usd
        self._size = size
        self._settings = inputs.settings
        self._axes = inputs.to_files
        self._written_solids: dict[int, SolidSettings] = {}  # each one's latest shape, by index

        camera = self._settings.camera
        distance = surroundings.camera_distance(camera)
        is_far = math.hypot(*camera.look_at) > _FAR * distance
        self._middle = np.array(self._axes.point(camera.look_at)) if is_far else np.zeros(3)

        liquid = usd.prim("Liquid", "Mesh")
        usd.place(liquid, pose(self._middle, np.eye(3)))
        view_height = 2 * distance * math.tan(math.radians(camera.fov) / 2)
        thickness = view_height / _THICKNESSES_PER_VIEW
        bind_liquid_material(usd, liquid, self._settings, self._axes, thickness)

        environment = self._settings.environment
        surroundings.write_sky(usd, environment, self._axes, sky_texture)
        surroundings.write_sun(usd, environment, self._axes)
        if environment.floor is not None:
            surroundings.write_floor(usd, environment.floor, self._settings.spacing, self._axes)
        surroundings.write_camera(usd, self._settings, self._axes, size)

    def add_frame(self, work: FrameWork, code: int) -> None:
        """Write all that a frame shows, at a time `code`."""
        surface = export_surface(work, with_values=True)
        frame = work.frame
        with work.clock.stage("writing USD"):
            self._write_liquid(surface, code)
            self._write_solids(frame, code)
            self._write_tank(frame.time, code)
            camera = self._settings.camera
            surroundings.move_camera(self._usd, camera, self._axes, self._size, frame.time, code)
            if frame.whitewater is not None:
                self._write_whitewater(frame.whitewater, code)
            self._usd.save(if_full=True)

    def _write_liquid(self, surface: ExportedSurface, code: int) -> None:
        """Write the mesh. USD has an attribute for velocities, and all else is a primvar."""
        usd = self._usd
        mesh = surface.mesh
        prim = usd.prim("Liquid", "Mesh")
        usd.points(prim, mesh.vertices.cpu().numpy() - self._middle, code)
        usd.faces(prim, mesh.faces.cpu().numpy(), code)
        usd.set(prim, {"normals": mesh.normals.cpu().numpy()}, code)

        primvars = dict(surface.vertex_values)
        if "velocity" in primvars:
            usd.set(prim, {"velocities": primvars.pop("velocity")}, code)
        if mesh.colors is not None:
            primvars["displayColor"] = mesh.colors.numpy()
        usd.primvars(prim, primvars, code)

    def _write_shape(self, prim: Prim, shape: Geometry, code: int | None) -> None:
        """Write a shape's triangles, with the normals that the pictures shade it by."""
        usd = self._usd
        mesh = shape.parts.surface if shape.parts else triangles_of(shape)
        vertices = np.asarray(mesh.vertices)
        usd.points(prim, vertices * self._axes.scale, code)
        usd.faces(prim, np.asarray(mesh.faces), code)
        usd.set(prim, {"doubleSided": not mesh.is_watertight})

        if shape.kind == ShapeKind.SPHERE:
            radius = shape.half[0]
            usd.set(prim, {"normals": vertices / radius})
        else:
            normals = corner_normals(mesh).reshape(-1, 3).numpy()
            usd.primvars(prim, {"normals": normals}, code, "faceVarying")

    def _write_solids(self, frame: Frame, code: int) -> None:
        """Write each solid's pose, and its shape where that is new or has changed."""
        usd = self._usd
        boundaries = self._settings.boundaries
        solids = boundaries_at(boundaries, frame.number).solids
        for index, (solid, solid_pose) in enumerate(zip(solids, frame.poses, strict=True)):
            prim = usd.prim(f"Solid_{index}", "Mesh")
            if index not in self._written_solids:
                bind_solid_material(usd, prim, solid)
                usd.set(prim, {"visibility": "inherited" if solid.visible else "invisible"})

            shape = geometry_of(solid)
            if self._written_solids.get(index) != solid:
                self._written_solids[index] = solid
                is_sequence = solid != boundaries.solids[index]  # it has a mesh for each frame
                self._write_shape(prim, shape, code if is_sequence else None)
            usd.place(prim, on_stage(self._axes, shape.anchor_pose(solid_pose)), code)

    def _write_tank(self, time: float, code: int) -> None:
        """Write the tank's pose if it is of glass, and the first time its walls too."""
        walls = glass_tank(self._settings.boundaries.tank, time, self._settings.environment.floor)
        if walls is None:
            return
        prim = self._usd.prim("Tank", "Mesh")
        if not prim.GetAuthoredProperties():
            bind_solid_material(self._usd, prim, as_glass(walls, 1.0, np.zeros(3)).solid)
            self._write_shape(prim, walls, None)
        self._usd.place(prim, on_stage(self._axes, walls.pose), code)

    def _write_whitewater(self, whitewater: Particles, code: int) -> None:
        """Write spray, foam and bubbles as points with widths."""
        usd = self._usd
        prim = usd.prim("Whitewater", "Points")
        if not prim.GetAuthoredProperties():
            usd.material(prim, _WHITEWATER_LOOK)
            usd.place(prim, pose(self._middle, np.eye(3)))

        points = self._axes.particles(whitewater, None)
        primvars = {name: rows.cpu().numpy() for name, rows in points.attributes.items()}
        widths = 2 * self._axes.scale * primvars.pop("radius")
        largest_radius = widths.max(initial=0) / 2
        usd.points(prim, points.positions.cpu().numpy() - self._middle, code, largest_radius)
        if points.velocities is not None:
            usd.set(prim, {"velocities": points.velocities.cpu().numpy()}, code)
        usd.set(prim, {"ids": points.ids.cpu().numpy(), "widths": widths}, code)
        usd.primvars(prim, primvars, code)


def write_stage(
    path: Path,
    inputs: WorkInputs,
    size: Size,
    sky_texture: str,
    frames: Iterable[FrameWork],
    codes: TimeCodes,
) -> None:
    """Write a run's `frames`. The `sky_texture` is named from the stage's folder."""
    files = inputs.scene.input
    all_codes = list(codes.of_frames.values())
    with atomic_write(path) as partial:
        usd = UsdWriter(partial, files.up, Axes.of(files).scale, all_codes, codes.per_second)
        try:
            builder = _StageBuilder(usd, inputs, size, sky_texture)
            for work in frames:
                builder.add_frame(work, codes.of_frames[work.number])
            usd.save()
        finally:
            usd.close()
