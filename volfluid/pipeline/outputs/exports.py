"""A frame's mesh, points or volume as files, in the axes and the unit of the input."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from volfluid.core.mesh import Mesh
from volfluid.formats.files import replacing
from volfluid.formats.meshes import CARRY_ATTRIBUTES, write_mesh
from volfluid.formats.particles.cloud import Arrays
from volfluid.formats.ply import write_ply
from volfluid.formats.titles import titles_for
from volfluid.formats.vdb import Grid, write_vdb
from volfluid.formats.vtk import write_grid, write_points
from volfluid.frame import particles_of, surface_of
from volfluid.meshing.finishing import finish_mesh
from volfluid.meshing.overlap import extend_into_walls
from volfluid.metrics.meshes import mesh_metrics
from volfluid.pipeline.outputs.work import FrameWork, Notes
from volfluid.scene.axes import Axes
from volfluid.scene.layers import layer_of
from volfluid.scene.mixing import own_materials
from volfluid.solids.obstacles import Obstacles
from volfluid.volume.bricks import BRICK
from volfluid.volume.channels import Channels
from volfluid.volume.mixture import colors_at
from volfluid.volume.volume import channels_of, sparse_parts

_AT_ONCE = 256  # bricks whose velocities are looked up together
_RESOLUTION = 2e-4  # of a voxel: a tenth of the least distance between two vertices


def _to_files(work: FrameWork) -> Axes:
    return Axes.of(work.scene.input).inverse


def is_in_world_axes(path: Path) -> bool:
    """Tell whether a mesh's format prescribes metres with y up, as glTF does."""
    return path.suffix.lower() in (".glb", ".gltf")


def converted(mesh: Mesh, axes: Axes) -> Mesh:
    return replace(mesh, vertices=axes.points(mesh.vertices), normals=axes.turned(mesh.normals))


def _at_vertices(mesh: Mesh, channels: Channels, work: FrameWork) -> Arrays:
    """Return the velocity and `mesh.attributes` at the vertices of a mesh in the files' axes."""
    axes, names = _to_files(work), work.scene.mesh.attributes
    velocity, named = channels.at(axes.inverse.points(mesh.vertices), names, "mesh.attributes")
    moving = {} if velocity is None else {"velocity": axes.points(velocity).float()}
    return {name: values.numpy() for name, values in (moving | named).items()}


def export_surface(work: FrameWork, *, with_attributes: bool) -> tuple[Mesh, Arrays]:
    """Return the frame's mesh as `[mesh]` asks for it, and the values at its vertices."""
    scene, axes = work.scene, _to_files(work)
    frame, spacing = work.frame_for(scene, "mesh")[0], scene.fluid.spacing
    assert spacing is not None
    with work.clock.stage("writing meshes"):
        mesh, metres = surface_of(frame), axes.inverse.length
        if scene.mesh.overlap and len(mesh.faces):
            walls = Obstacles.of(
                frame.scene, metres(spacing), mesh.vertices[0].double().cpu().numpy()
            ).with_tank_at(frame.scene.tank, frame.time)
            mesh = extend_into_walls(mesh, walls.posed(frame.poses), metres(scene.mesh.overlap))
        mesh = finish_mesh(converted(mesh, axes), scene.mesh, spacing)
        channels = channels_of(frame.volume)
        if own_materials(scene):
            points = axes.inverse.points(mesh.vertices)
            colors = colors_at(points, particles_of(frame), channels, frame.scene)
            mesh = replace(mesh, colors=colors)
        return mesh, _at_vertices(mesh, channels, work) if channels and with_attributes else {}


def export_mesh(work: FrameWork, path: Path) -> Notes:
    mesh, carried = export_surface(work, with_attributes=path.suffix in CARRY_ATTRIBUTES)
    axes, frame = _to_files(work), work.frame_for(work.scene, "mesh")[0]
    with work.clock.stage("writing meshes"):
        particles = particles_of(frame)
        if particles is not None:
            particles = axes.particles(particles, work.scene.fluid.spacing)
        resolution = _RESOLUTION * frame.volume.cell_size
        if is_in_world_axes(path):
            write_mesh(path, converted(mesh, axes.inverse), resolution, carried)
        else:
            write_mesh(path, mesh, axes.length(resolution), carried)
    with work.clock.stage("scoring"):
        scores = mesh_metrics(mesh, particles=particles)
    return {name: getattr(scores, name) for name in ("triangles", "watertight", "volume_ratio")}


def export_points(layer: str, work: FrameWork, path: Path) -> None:
    """Write the frame's "particles", or another of its layers of points."""
    with work.clock.stage("writing points"):
        axes, particles = _to_files(work), getattr(work.frame, layer)
        particles = axes.particles(particles, None)
        named = {"velocity": particles.velocities, "id": particles.ids} | particles.attributes
        arrays = {name: rows.cpu().numpy() for name, rows in named.items() if rows is not None}
        if layer != "particles" and "radius" in arrays:
            arrays["radius"] = arrays["radius"] * axes.scale
        positions = particles.positions.cpu().numpy()
        comments = titles_for(work.scene.input.unit, work.scene.input.up)
        if path.suffix == ".vtk":
            write_points(path, positions, arrays, work.frame.time, comments)
        else:
            renamed = {"v" if name == "velocity" else name: rows for name, rows in arrays.items()}
            write_ply(path, {"": positions} | renamed, comments=comments)


def export_volume(work: FrameWork, path: Path) -> Notes:
    """Write the fill over the liquid's bounding box. The notes say where it lies."""
    axes, volume = _to_files(work), work.frame_for(work.scene, "volume")[0].volume
    with work.clock.stage("writing volumes"):
        values, cell = volume.dense().cpu().numpy(), axes.length(volume.cell_size)
        span = volume.origin.new_tensor([[0, 0, 0], [n - 1 for n in values.shape]])
        origin = axes.points(volume.origin + span * volume.cell_size).amin(0).cpu().numpy()
        if work.scene.input.up == "z":
            values = values.transpose(0, 2, 1)[:, ::-1]
        if path.suffix == ".vti":
            write_grid(path, values, origin, cell)
        else:
            with replacing(path) as partial, partial.open("wb") as file:
                np.save(file, np.ascontiguousarray(values))
    return {"origin": origin.tolist(), "cell_size": cell, "level": volume.level}


def export_sparse_volume(work: FrameWork, path: Path) -> None:
    """Write a liquid's fill and its velocity, or smoke's density, as OpenVDB grids."""
    axes, volume = _to_files(work), work.frame_for(work.scene, "volume")[0].volume
    with work.clock.stage("writing volumes"):
        anchor, bricks, values, full = sparse_parts(volume)
        if work.scene.input.up == "z":  # voxel (i, j, k) becomes (i, -k - 1, j)
            bricks, full = (
                coords[:, [0, 2, 1]] * [1, -1, 1] - [0, 1, 0] for coords in (bricks, full)
            )
            values = values.transpose(0, 1, 3, 2)[:, :, ::-1]
        cell = axes.length(volume.cell_size)
        origin = axes.points(torch.from_numpy(anchor)[None])[0].numpy() + cell / 2
        name = "fill" if layer_of(work.scene).points else "density"
        grids = [Grid(name, bricks, values, values != 0, full)]
        particles, channels = particles_of(work.frame), channels_of(volume)
        if channels and particles is not None and particles.velocities is not None:
            every = np.concatenate([bricks, full])
            active = np.concatenate([values != 0, np.ones((len(full), *[BRICK] * 3), bool)])
            velocity = np.zeros((*active.shape, 3), np.float32)
            for first in range(0, len(every), _AT_ONCE):
                part = slice(first, first + _AT_ONCE)
                brick, *within = np.nonzero(active[part])
                centres = origin + cell * (BRICK * every[part][brick] + np.stack(within, 1))
                found = channels.at(axes.inverse.points(torch.from_numpy(centres)), (), "").velocity
                assert found is not None
                velocity[part][active[part]] = axes.points(found).numpy()
            grids.append(Grid("velocity", every, velocity, active, full[:0]))
        write_vdb(path, grids, origin, cell)
