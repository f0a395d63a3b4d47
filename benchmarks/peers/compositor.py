"""Blender: composite a frame's layers over its plate, and render Cycles' own passes of a ball."""

import math
from typing import Any

import bpy
from mathutils import Matrix


def _write(path: str, size: list[int], *, layered: bool) -> None:
    render = bpy.context.scene.render
    render.resolution_x, render.resolution_y = size
    render.image_settings.media_type = "MULTI_LAYER_IMAGE" if layered else "IMAGE"
    render.image_settings.file_format = "OPEN_EXR_MULTILAYER" if layered else "OPEN_EXR"
    render.image_settings.color_depth, render.image_settings.use_exr_interleave = "32", True
    render.filepath = path
    bpy.ops.render.render(write_still=True)


def _ball(job: dict[str, Any]) -> None:
    scene = bpy.context.scene
    scene.collection.objects.link(eye := bpy.data.objects.new("Eye", bpy.data.cameras.new("Eye")))
    eye.matrix_world, eye.data.sensor_fit = Matrix(job["camera_to_world"]), "VERTICAL"
    eye.data.angle_y, scene.camera = math.radians(job["fov"]), eye
    bpy.ops.mesh.primitive_uv_sphere_add(segments=256, ring_count=128, radius=job["radius"])
    for frame, centre in enumerate(job["centres"]):
        bpy.context.object.location = centre
        bpy.context.object.keyframe_insert("location", frame=frame)
    scene.frame_set(1)
    scene.render.engine, scene.cycles.samples, scene.cycles.filter_width = "CYCLES", 1, 0.01
    scene.view_layers[0].use_pass_vector = scene.view_layers[0].use_pass_z = True
    _write(job["passes"], job["size"], layered=True)


def _composite(job: dict[str, Any]) -> None:
    tree = bpy.data.node_groups.new("Composite", "CompositorNodeTree")
    bpy.context.scene.compositing_node_group, link = tree, tree.links.new
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    frame, plate = (tree.nodes.new("CompositorNodeImage") for _ in range(2))
    frame.image, plate.image = (bpy.data.images.load(job[name]) for name in ("frame", "plate"))
    shaded = tree.nodes.new("ShaderNodeMixRGB")
    shaded.blend_type, shaded.inputs[0].default_value = "MULTIPLY", 1.0
    link(plate.outputs[0], shaded.inputs[1])
    link(frame.outputs["shadow"], shaded.inputs[2])
    result = shaded.outputs[0]
    for layer in ("foreground", "whitewater"):
        over = tree.nodes.new("CompositorNodeAlphaOver")
        link(result, over.inputs["Background"])
        link(frame.outputs[layer], over.inputs["Foreground"])
        result = over.outputs[0]
    link(result, tree.nodes.new("NodeGroupOutput").inputs[0])
    _write(job["composite"], job["size"], layered=False)


def run(job: dict[str, Any]) -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    _ball(job)
    _composite(job)
