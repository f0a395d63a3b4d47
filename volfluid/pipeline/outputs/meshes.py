"""A frame's mesh as a file, in the axes and the unit of the input; and users' meshes from files."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from volfluid.core.mesh import Mesh, corner_normals, per_corner
from volfluid.formats.meshes import read_mesh
from volfluid.formats.particles.point_cloud import Arrays
from volfluid.formats.writers.meshes import CARRY_ATTRIBUTES, write_mesh
from volfluid.frame.data import FrameData
from volfluid.meshing.finishing import finish_mesh
from volfluid.meshing.overlap import extend_into_walls
from volfluid.metrics.meshes import mesh_metrics
from volfluid.pipeline.layout.records import Notes
from volfluid.pipeline.outputs.work import FrameWork, WorkInputs
from volfluid.scene.axes import Axes
from volfluid.scene.schema import Scene
from volfluid.solids.meshes.sequences import boundaries_at
from volfluid.solids.obstacles import Obstacles
from volfluid.volume.channels import Channels
from volfluid.volume.mixture import colors_at

_RESOLUTION = 2e-4  # of a voxel: a tenth of the least distance between two vertices


class ExportedSurface(NamedTuple):
    """A frame's mesh as `[mesh]` asks for it, in the files' axes."""

    mesh: Mesh
    vertex_values: Arrays  # the velocity and `mesh.attributes`, by name


def _is_in_world_axes(path: Path) -> bool:
    """Tell whether a mesh's format prescribes metres with y up, as glTF does."""
    return path.suffix.lower() in (".glb", ".gltf")


def _converted(mesh: Mesh, axes: Axes) -> Mesh:
    return replace(mesh, vertices=axes.points(mesh.vertices), normals=axes.turned(mesh.normals))


def file_mesh(path: Path, scene: Scene, *, sharp: bool) -> Mesh:
    """Read a mesh into the world. It is shaded smoothly, except at creases that stay `sharp`."""
    source = read_mesh(path, allow_empty=True)
    mesh = Mesh.from_trimesh(source)
    if sharp and len(mesh.faces):  # each corner of each triangle gets a vertex of its own
        corners = per_corner(mesh.vertices, mesh.faces).view(-1, 3)
        faces = torch.arange(len(corners), dtype=torch.int32).view(-1, 3)
        mesh = Mesh(corners, faces, corner_normals(source).view(-1, 3))
    if _is_in_world_axes(path):
        return mesh
    return _converted(mesh, Axes.of(scene.input))


def _overlapping_walls(frame: FrameData, inputs: WorkInputs) -> Mesh:
    """Return a frame's mesh in the world, pushed into the walls by `mesh.overlap`."""
    mesh = frame.mesh
    overlap = inputs.scene.mesh.overlap
    if not overlap or len(mesh.faces) == 0:
        return mesh

    boundaries = boundaries_at(inputs.settings.boundaries, frame.number)
    origin = mesh.vertices[0].double().cpu().numpy()
    walls = Obstacles.of(boundaries, inputs.settings.spacing, origin)
    walls = walls.with_tank_at(boundaries.tank, frame.time).posed(frame.solids.poses)
    return extend_into_walls(mesh, walls, inputs.to_files.inverse.length(overlap))


def _vertex_values(mesh: Mesh, channels: Channels, inputs: WorkInputs) -> Arrays:
    """Return the velocity and `mesh.attributes` at the vertices of a mesh in the files' axes."""
    points = inputs.to_files.inverse.points(mesh.vertices)
    velocity, attributes = channels.at(points, inputs.scene.mesh.attributes, "mesh.attributes")
    if velocity is not None:
        attributes = {"velocity": inputs.to_files.points(velocity).float()} | attributes
    return {name: values.numpy() for name, values in attributes.items()}


def export_surface(work: FrameWork, *, with_values: bool) -> ExportedSurface:
    """Return the frame's finished mesh, which is coloured where liquids mix."""
    inputs = work.inputs
    settings = inputs.settings
    frame = work.surfaced("mesh").frame.data
    with work.clock.stage("writing meshes"):
        mesh = _converted(_overlapping_walls(frame, inputs), inputs.to_files)
        mesh = finish_mesh(mesh, inputs.scene.mesh, inputs.file_spacing)

        channels = frame.volume.channels
        if settings.mixture.share_names:
            points = inputs.to_files.inverse.points(mesh.vertices)
            colors = colors_at(points, frame.liquid, channels, settings.mixture, settings.spacing)
            mesh = replace(mesh, colors=colors)
        values = _vertex_values(mesh, channels, inputs) if channels and with_values else {}
    return ExportedSurface(mesh, values)


def export_mesh(work: FrameWork, path: Path) -> Notes:
    """Write the frame's mesh in the format of the path's suffix. The notes are its scores."""
    mesh, values = export_surface(work, with_values=path.suffix in CARRY_ATTRIBUTES)
    to_files = work.inputs.to_files
    frame = work.surfaced("mesh").frame.data
    with work.clock.stage("writing meshes"):
        resolution = _RESOLUTION * frame.volume.cell_size
        if _is_in_world_axes(path):
            write_mesh(path, _converted(mesh, to_files.inverse), resolution, values)
        else:
            write_mesh(path, mesh, to_files.length(resolution), values)

    with work.clock.stage("scoring"):
        particles = None
        if frame.liquid is not None:
            particles = to_files.particles(frame.liquid, work.inputs.file_spacing)
        scores = mesh_metrics(mesh, particles=particles)
    return {
        "triangles": scores.triangles,
        "watertight": scores.watertight,
        "volume_ratio": scores.volume_ratio,
    }
