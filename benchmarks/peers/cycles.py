"""Blender's Cycles: the scene of the Mitsuba driver, path-traced on the CPU and denoised."""

import math
import time
from pathlib import Path
from typing import Any

import bpy
import numpy as np

# isort: split
from mathutils import Matrix, Vector

_FLOOR_REACH, _TILE, _BOUNCES = 50, 0.1, 64
_Z_UP = Matrix(np.eye(4)[[2, 0, 1, 3]].tolist())  # which also turns its sky to where ours is
# OpenImageDenoise's quality, and how it filters the normals and the albedo first.
_DENOISERS = {"fast": ("FAST", "FAST"), "best": ("HIGH", "ACCURATE")}


def _feed(owner: Any, socket: str, kind: str) -> Any:
    """Put a new node in front of one `socket` of the output that a material or a world has."""
    graph = owner.node_tree
    source = graph.nodes.new(kind)
    graph.links.new(graph.get_output_node("CYCLES").inputs[socket], source.outputs[0])
    return source


def _paint(owner: Any, shader: Any, kind: str, picture: Any) -> Any:
    """Let a `picture` give a shader its colour."""
    texture = owner.node_tree.nodes.new(kind)
    texture.image = picture
    owner.node_tree.links.new(shader.inputs["Color"], texture.outputs["Color"])
    return texture


def _dielectric(file: str, ior: float, absorption: list[float]) -> None:
    bpy.ops.wm.obj_import(filepath=file, use_split_objects=False)
    body = bpy.context.object
    body.matrix_world, body.active_material = _Z_UP, bpy.data.materials.new("clear")
    glass = _feed(body.active_material, "Surface", "ShaderNodeBsdfGlass").inputs
    glass["Roughness"].default_value, glass["IOR"].default_value = 0, ior
    if any(absorption):
        medium = _feed(body.active_material, "Volume", "ShaderNodeVolumeAbsorption").inputs
        medium["Density"].default_value = most = max(absorption)
        medium["Color"].default_value[:3] = [1 - part / most for part in absorption]


def _floor(height: float) -> None:
    """Lay a square whose UVs repeat a picture of two tiles by two."""
    corners = _FLOOR_REACH * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    square = bpy.data.meshes.new("floor")
    square.from_pydata([(x, y, height) for x, y in corners.tolist()], [], [range(4)])
    square.uv_layers.new().uv.foreach_set("vector", corners.ravel() / (2 * _TILE))
    square.materials.append(matte := bpy.data.materials.new("floor"))
    tiles = bpy.data.images.new("tiles", 2, 2, float_buffer=True)
    tiles.pixels = [part for grey in (0.8, 0.2, 0.2, 0.8) for part in (grey, grey, grey, 1)]
    diffuse = _feed(matte, "Surface", "ShaderNodeBsdfDiffuse")
    _paint(matte, diffuse, "ShaderNodeTexImage", tiles).interpolation = "Closest"
    bpy.context.collection.objects.link(bpy.data.objects.new("floor", square))


def _world(sky: str | None) -> Any:
    world = bpy.data.worlds.new("sky")
    glow = _feed(world, "Surface", "ShaderNodeBackground")
    glow.inputs["Color"].default_value[:3] = 1, 1, 1
    if sky:
        _paint(world, glow, "ShaderNodeTexEnvironment", bpy.data.images.load(sky))
    return world


def _camera(view: dict[str, Any]) -> Any:
    lens = bpy.data.cameras.new("own")
    lens.sensor_fit, lens.clip_start = "VERTICAL", 0.01
    lens.angle_y = math.radians(view["fov"])
    camera = bpy.data.objects.new("own", lens)
    position, target = (_Z_UP @ Vector(view[key]) for key in ("position", "look_at"))
    camera.location = position
    camera.rotation_euler = (target - position).to_track_quat("-Z", "Y").to_euler()
    bpy.context.collection.objects.link(camera)
    return camera


def _scene(mesh: str, look: dict[str, Any]) -> Any:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    _dielectric(mesh, 1.333, look["absorption"])
    if look["glass"]:
        _dielectric(look["glass"], 1.5, [0])
    if look["floor"] is not None:
        _floor(look["floor"])
    scene = bpy.context.scene
    scene.world, scene.camera = _world(look["sky"]), _camera(look["camera"])
    render, cycles = scene.render, scene.cycles
    render.engine, render.use_persistent_data = "CYCLES", True
    render.resolution_x, render.resolution_y = look["size"]
    render.image_settings.file_format = "OPEN_EXR"
    cycles.pixel_filter_type, cycles.use_denoising = "BOX", True
    # These would make it converge to another picture than the true one.
    cycles.sample_clamp_indirect, cycles.blur_glossy, cycles.use_adaptive_sampling = 0, 0, False
    cycles.max_bounces = cycles.diffuse_bounces = _BOUNCES
    cycles.glossy_bounces = cycles.transmission_bounces = _BOUNCES
    return scene


def run(mesh: str, look: dict[str, Any], jobs: list[Any], denoiser: str) -> list[float]:
    """As the Mitsuba driver's `run`, but to EXR files. The times include the `denoiser`."""
    scene = _scene(mesh, look)
    scene.cycles.denoising_quality, scene.cycles.denoising_prefilter = _DENOISERS[denoiser]
    times = []
    for samples, seed, target in [(1, 0, None), *jobs]:  # the first builds the BVH
        scene.cycles.samples, scene.cycles.seed = samples, seed
        scene.update_tag()
        began = time.perf_counter()
        bpy.ops.render.render()
        times.append(time.perf_counter() - began)
        if target:
            bpy.data.images["Render Result"].save_render(str(Path(target)))
    return times[1:]
