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


class _Shader:
    """An empty tree of nodes, on a material or a world."""

    def __init__(self, owner: Any) -> None:
        self._tree = owner.node_tree
        self._tree.nodes.clear()

    def __call__(self, kind: str, **inputs: Any) -> Any:
        node = self._tree.nodes.new("ShaderNode" + kind)
        for name, given in inputs.items():
            if isinstance(given, bpy.types.Node):
                self._tree.links.new(given.outputs[0], node.inputs[name])
            else:
                node.inputs[name].default_value = given
        return node


def _shader_of_new_object() -> _Shader:
    slots = bpy.context.object.data.materials
    slots.clear()
    slots.append(material := bpy.data.materials.new("own"))
    return _Shader(material)


def _dielectric(mesh: str, ior: float, absorption: list[float]) -> None:
    bpy.ops.wm.obj_import(filepath=mesh, use_split_objects=False)
    bpy.context.object.matrix_world = _Z_UP
    node = _shader_of_new_object()
    parts = {"Surface": node("BsdfGlass", Color=[1] * 4, Roughness=0, IOR=ior)}
    if density := max(absorption):
        left = np.append(1 - np.divide(absorption, density), 1)
        parts["Volume"] = node("VolumeAbsorption", Color=left, Density=density)
    node("OutputMaterial", **parts)


def _floor(height: float) -> None:
    bpy.ops.mesh.primitive_plane_add(size=2 * _FLOOR_REACH, location=(0, 0, height))
    node = _shader_of_new_object()
    scale = 1 / _TILE, 1 / _TILE, 0
    at = node("Mapping", Vector=node("NewGeometry"), Scale=scale, Location=(0, 0, 0.5))
    tiles = node("TexChecker", Vector=at, Scale=1, Color1=[0.2] * 3 + [1], Color2=[0.8] * 3 + [1])
    node("OutputMaterial", Surface=node("BsdfDiffuse", Color=tiles))


def _world(sky: str | None) -> Any:
    node, color = _Shader(world := bpy.data.worlds.new("own")), [1] * 4
    if sky:
        color = node("TexEnvironment")
        color.image = bpy.data.images.load(sky)
    node("OutputWorld", Surface=node("Background", Color=color))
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
