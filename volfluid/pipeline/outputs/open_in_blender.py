"""Open the scene.usdc beside this file: blender --python open_in_blender.py

Blender's own import gives a liquid no refraction and no absorption. This imports the scene, adds
both, and sets up Cycles to render through the scene's camera.
"""

from pathlib import Path
from typing import Any

import bpy


def _medium(tree: Any, kind: str, coefficients: list[float], *, absorbs: bool) -> Any:
    """Return a volume shader's output, for these coefficients per metre."""
    node, most = tree.nodes.new(kind), max(coefficients) or 1.0
    shares = [1 - one / most if absorbs else one / most for one in coefficients]
    node.inputs["Color"].default_value = *shares, 1.0
    node.inputs["Density"].default_value = max(coefficients)
    return node.outputs[0]


def _make_liquid(liquid: Any, own: dict[str, Any]) -> None:
    tree = liquid.data.materials[0].node_tree
    nodes, link = {node.type: node for node in tree.nodes}, tree.links.new
    surface, output = nodes["BSDF_PRINCIPLED"], nodes["OUTPUT_MATERIAL"]
    settings = {"Base Color": (1, 1, 1, 1), "Alpha": 1, "Coat Weight": 0, "Transmission Weight": 1}
    for name, value in settings.items():
        surface.inputs[name].default_value = value
    # Cycles finds no path to the sun through glass, so shadow rays pass straight through.
    mix, both = tree.nodes.new("ShaderNodeMixShader"), tree.nodes.new("ShaderNodeAddShader")
    link(tree.nodes.new("ShaderNodeLightPath").outputs["Is Shadow Ray"], mix.inputs[0])
    link(surface.outputs[0], mix.inputs[1])
    link(tree.nodes.new("ShaderNodeBsdfTransparent").outputs[0], mix.inputs[2])
    link(mix.outputs[0], output.inputs["Surface"])
    absorption, scattering = (list(own[name]) for name in ("absorption", "scattering"))
    link(_medium(tree, "ShaderNodeVolumeAbsorption", absorption, absorbs=True), both.inputs[0])
    if any(scattering):
        link(_medium(tree, "ShaderNodeVolumeScatter", scattering, absorbs=False), both.inputs[1])
    link(both.outputs[0], output.inputs["Volume"])


def main() -> None:
    bpy.ops.wm.read_homefile(use_empty=True)
    scene = bpy.context.scene
    scene.world = bpy.data.worlds.new("Sky")
    bpy.ops.wm.usd_import(filepath=str(Path(__file__).with_name("scene.usdc")))
    liquid = scene.objects["Liquid"]
    _make_liquid(liquid, own := {**liquid, **liquid.data})
    scene.render.fps = max(round(min(own["fps"], 1000)), 1)
    scene.render.fps_base = scene.render.fps / own["fps"]
    scene.camera, scene.render.engine = scene.objects["Camera"], "CYCLES"
    film = scene.camera.data
    scene.render.resolution_x = round(
        scene.render.resolution_y * film.sensor_width / film.sensor_height
    )
    scene.cycles.max_bounces = scene.cycles.transmission_bounces = 24
    scene.cycles.transparent_max_bounces = 24
    scene.cycles.caustics_refractive = False  # the shadow rays already bring that light


if __name__ == "__main__":
    main()
