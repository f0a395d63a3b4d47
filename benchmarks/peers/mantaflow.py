"""Mantaflow, Blender's FLIP solver: the dam break of `inputs.flip_dam`, at Blender's defaults.

It runs in Debian's `blender`. Its time includes seeding and writing the cache, but no mesh.
"""

import tempfile
import time
from typing import Any

import bpy

# With z up, as Blender has it.
_TANK = 1.6, 0.6, 1.0
_WATER = 0.5, 0.6, 0.6
_FPS = 30
_FRONT_TIME = 0.3  # seconds, by which the water must have covered half of the tank's floor


def _fluid_box(name: str, size: tuple[float, ...], margin: float, fluid_type: str) -> Any:
    """Add a box from the origin to `size`, with a `margin` all round and a fluid modifier."""
    ends = [(-margin, side + margin) for side in size]
    corners = [(x, y, z) for x in ends[0] for y in ends[1] for z in ends[2]]
    faces = (0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(corners, [], faces)

    box = bpy.data.objects.new(name, mesh)
    bpy.context.scene.collection.objects.link(box)
    box.modifiers.new(name, "FLUID").fluid_type = fluid_type
    return box


def _front(tank: Any, frame: int) -> float:
    """Return how far along the tank the baked water has got."""
    bpy.context.scene.frame_set(frame)
    baked = tank.evaluated_get(bpy.context.evaluated_depsgraph_get())
    return float(max(particle.location.x for particle in baked.particle_systems[0].particles))


def run(spacing: float, duration: float) -> float:
    """Return the seconds that baking takes. A cell is two spacings wide, as in volfluid."""
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.render.fps = _FPS
    scene.frame_end = 1 + round(duration * _FPS)

    flow = _fluid_box("water", _WATER, 0.0, "FLOW").modifiers[0].flow_settings
    flow.flow_type = "LIQUID"
    flow.flow_behavior = "GEOMETRY"

    # Mantaflow makes walls of the domain's outermost cells, so the tank gets one more all round.
    cell = 2 * spacing
    tank = _fluid_box("tank", _TANK, cell, "DOMAIN")
    bpy.context.view_layer.objects.active = tank
    domain = tank.modifiers[0].domain_settings
    domain.domain_type = "LIQUID"
    domain.resolution_max = 2 + round(max(_TANK) / cell)
    domain.use_mesh = False

    # The quickest cache: not compressed, and without what resuming would need.
    domain.cache_type = "MODULAR"
    domain.cache_frame_end = scene.frame_end
    domain.cache_resumable = False
    domain.openvdb_cache_compress_type = "NONE"

    with tempfile.TemporaryDirectory() as cache:
        domain.cache_directory = cache
        began = time.perf_counter()
        bpy.ops.fluid.bake_data()
        seconds = time.perf_counter() - began
        assert _front(tank, 1 + round(_FRONT_TIME * _FPS)) > _TANK[0] / 2, "the water did not flow"
    return seconds
