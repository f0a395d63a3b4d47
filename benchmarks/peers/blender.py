"""Blender: open a run folder's USD and VDB, say what it finds, and render with Cycles."""

import runpy
from pathlib import Path
from typing import Any

import bpy
import numpy as np


def _bounds(item: Any, points: Any) -> Any:
    matrix = np.array(item.matrix_world)
    world = np.reshape(points, (-1, 3)) @ matrix[:3, :3].T + matrix[:3, 3]
    return [world.min(0).tolist(), world.max(0).tolist()]


def _volume(path: Path) -> dict[str, Any]:
    volume = bpy.data.volumes.new(path.stem)
    volume.filepath = str(path)
    bpy.context.scene.collection.objects.link(item := bpy.data.objects.new(path.stem, volume))
    loaded = item.evaluated_get(bpy.context.evaluated_depsgraph_get())
    loaded.data.grids.load()
    grids = [grid.name for grid in loaded.data.grids if grid.load()]
    found = {"grids": grids, "volume": _bounds(loaded, np.array(loaded.bound_box))}
    bpy.data.objects.remove(item)
    return found


def _found(folder: Path, frame: int) -> dict[str, Any]:
    bpy.context.scene.frame_set(frame)
    graph, objects = bpy.context.evaluated_depsgraph_get(), bpy.context.scene.objects
    liquid, white = (objects[name].evaluated_get(graph) for name in ("Liquid", "Whitewater"))
    points = np.empty(3 * len(liquid.data.vertices), np.float32)
    liquid.data.attributes["position"].data.foreach_get("vector", points)
    found = {"triangles": len(liquid.data.polygons), "bounds": _bounds(liquid, points)}
    found |= {"whitewater": len(white.data.points), "moves": "velocity" in liquid.data.attributes}
    return found | _volume(folder / f"volumes/frame_{frame:04d}.vdb")


def _render(path: str, frame: int, size: list[int], samples: int) -> None:
    scene = bpy.context.scene
    scene.frame_set(frame)
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.render.filepath, scene.cycles.samples = path, samples
    bpy.ops.render.render(write_still=True)


def run(name: str, frames: list[int], pictures: list[str], size: list[int], samples: int) -> Any:
    """Render the last frame after a plain import, and again after the folder's own script."""
    folder = Path(name)
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.context.scene.world = bpy.data.worlds.new("World")  # as Blender's usual start has one
    bpy.ops.wm.usd_import(filepath=str(folder / "scene.usdc"))
    found = [_found(folder, frame) for frame in frames]
    bpy.context.scene.camera = bpy.context.scene.objects["Camera"]
    bpy.context.scene.render.engine = "CYCLES"
    _render(pictures[0], frames[-1], size, samples)
    runpy.run_path(str(folder / "open_in_blender.py"), run_name="__main__")
    _render(pictures[1], frames[-1], size, samples)
    return found
