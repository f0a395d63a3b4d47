"""Open the scene.usdc beside this file: blender --python open_in_blender.py

Blender's own import makes the sun four times too bright, and gives a liquid or glass no refraction.
This imports the scene, puts those right, and sets up Cycles to render through the scene's camera.
"""

from pathlib import Path
from typing import Any

import bpy

_BOUNCES = 24
_VOLUME_BOUNCES = 128


def _properties(item: Any) -> dict[str, Any]:
    """Return the custom properties that the stage gives an object."""
    return {**item, **item.data}


def _material_nodes(item: Any) -> tuple[Any, Any, Any]:
    """Return the node tree of an object's material, its Principled BSDF and its output."""
    tree = item.data.materials[0].node_tree
    nodes = {node.type: node for node in tree.nodes}
    return tree, nodes["BSDF_PRINCIPLED"], nodes["OUTPUT_MATERIAL"]


def _refract(item: Any) -> None:
    tree, surface, output = _material_nodes(item)
    for name, value in {"Alpha": 1, "Coat Weight": 0, "Transmission Weight": 1}.items():
        surface.inputs[name].default_value = value
    # Cycles finds no path to the sun through glass, so shadow rays pass straight through.
    mix = tree.nodes.new("ShaderNodeMixShader")
    tree.links.new(tree.nodes.new("ShaderNodeLightPath").outputs["Is Shadow Ray"], mix.inputs[0])
    tree.links.new(surface.outputs[0], mix.inputs[1])
    tree.links.new(tree.nodes.new("ShaderNodeBsdfTransparent").outputs[0], mix.inputs[2])
    tree.links.new(mix.outputs[0], output.inputs["Surface"])


def _medium(tree: Any, kind: str, coefficients: list[float], *, absorbs: bool) -> Any:
    """Return a volume shader for these coefficients per metre."""
    node = tree.nodes.new(kind)
    most = max(coefficients) or 1.0
    shares = [1 - one / most if absorbs else one / most for one in coefficients]
    node.inputs["Color"].default_value = *shares, 1.0
    node.inputs["Density"].default_value = max(coefficients)
    return node


def _fill_clear_liquid(liquid: Any) -> None:
    own = _properties(liquid)
    tree, surface, output = _material_nodes(liquid)
    surface.inputs["Base Color"].default_value = 1, 1, 1, 1
    both = tree.nodes.new("ShaderNodeAddShader")
    absorbing = _medium(tree, "ShaderNodeVolumeAbsorption", list(own["absorption"]), absorbs=True)
    tree.links.new(absorbing.outputs[0], both.inputs[0])
    if any(own["scattering"]):
        scattering = _medium(
            tree, "ShaderNodeVolumeScatter", list(own["scattering"]), absorbs=False
        )
        scattering.inputs["Anisotropy"].default_value = own["anisotropy"]
        tree.links.new(scattering.outputs[0], both.inputs[1])
    tree.links.new(both.outputs[0], output.inputs["Volume"])


def _fill_opaque_liquid(liquid: Any) -> None:
    """As a volume, milk would need thousands of bounces to turn white."""
    _, surface, _ = _material_nodes(liquid)
    surface.inputs["Subsurface Weight"].default_value = 1
    surface.inputs["Subsurface Radius"].default_value = list(_properties(liquid)["mean_free_path"])
    surface.inputs["Subsurface Scale"].default_value = 1


def _use_camera(scene: Any, camera: Any) -> None:
    own = _properties(camera)
    render = scene.render
    scene.camera = camera
    render.fps = max(round(min(own["fps"], 1000)), 1)
    render.fps_base = render.fps / own["fps"]
    render.pixel_aspect_x = max(own["pixel_aspect"], 1)
    render.pixel_aspect_y = max(1 / own["pixel_aspect"], 1)
    film_aspect = camera.data.sensor_width / camera.data.sensor_height
    render.resolution_x = round(render.resolution_y * film_aspect / own["pixel_aspect"])
    render.use_motion_blur = own["shutter"] > 0
    if render.use_motion_blur:
        render.motion_blur_shutter = own["shutter"]
    scene.view_settings.exposure = own["exposure"]


def _use_cycles(scene: Any) -> None:
    scene.render.engine = "CYCLES"
    scene.cycles.max_bounces = _BOUNCES + _VOLUME_BOUNCES
    scene.cycles.glossy_bounces = _BOUNCES  # which count total internal reflections
    scene.cycles.transmission_bounces = _BOUNCES
    scene.cycles.transparent_max_bounces = _BOUNCES
    scene.cycles.volume_bounces = _VOLUME_BOUNCES
    scene.cycles.caustics_refractive = False  # the shadow rays already bring that light


def main() -> None:
    bpy.ops.wm.read_homefile(use_empty=True)
    scene = bpy.context.scene
    scene.world = bpy.data.worlds.new("Sky")
    bpy.ops.wm.usd_import(filepath=str(Path(__file__).with_name("scene.usdc")))
    if sun := scene.objects.get("Sun"):
        sun.data.energy = _properties(sun)["irradiance"]
    for item in scene.objects:
        if item.type == "MESH" and "transmission" in _properties(item):
            _refract(item)
    liquid = scene.objects["Liquid"]
    if "mean_free_path" in _properties(liquid):
        _fill_opaque_liquid(liquid)
    else:
        _fill_clear_liquid(liquid)
    _use_camera(scene, scene.objects["Camera"])
    _use_cycles(scene)
    scene.frame_set(scene.frame_start)


if __name__ == "__main__":
    main()
