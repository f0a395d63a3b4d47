"""The layers of an EXR frame, in Blender's compositor and beside the passes of Cycles."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

import volfluid as vf
from benchmarks.timing import peer_result
from benchmarks.validation.result import Result
from volfluid.formats.images import read_exr, read_linear
from volfluid.renderers.cameras.placement import camera_matrices
from volfluid.resolving import resolve

_SIZE, _RADIUS, _STEP = (480, 270), 0.15, np.array([0.03, 0.02, -0.01])


def _ball(path: Path) -> dict[str, Any]:
    """Render a ball that moves by `_STEP` in each frame, and describe it for Cycles."""
    keyframes = [{"time": time, "translation": (30 * time * _STEP).tolist()} for time in (-1, 1)]
    ball = {"sphere": {"radius": _RADIUS}, "keyframes": keyframes}
    camera = {"position": [0.3, 0.4, 1.0], "look_at": [0.1, 0, 0]}
    scene = vf.load_scene(None, {"solid": [ball], "camera": camera, "environment.floor": "none"})
    empty = vf.Particles(np.zeros((0, 3)), spacing=0.02)
    vf.render(vf.Frame(empty, scene), size=_SIZE, layers=True).save(path)
    lens = resolve(vf.Frame(empty, scene).resolved_scene(_SIZE[0] / _SIZE[1])).camera
    centres = [(frame * _STEP).tolist() for frame in (-1, 0, 1)]
    return camera_matrices(lens, 0, _SIZE) | {"radius": _RADIUS, "centres": centres}


def compositing() -> Result:
    """Blender must get the rendered picture from the layers, and our depth and motion itself."""
    with tempfile.TemporaryDirectory() as name:
        files = {one: Path(name) / f"{one}.exr" for one in ("frame", "composite", "passes", "ball")}
        plate = np.random.default_rng(0).integers(0, 256, (27, 48, 3), np.uint8)
        PIL.Image.fromarray(plate).resize(_SIZE).save(picture := Path(name) / "plate.png")
        keys = {"whitewater.enabled": True, "camera.shutter": 0.5, "render.exposure": -0.5}
        frame = vf.Sequence("dam_break", overrides=keys | {"render.background": picture})[24]
        vf.render(frame, size=_SIZE, layers=True).save(files["frame"])
        job = _ball(files["ball"]) | files | {"plate": picture, "size": _SIZE}
        peer_result(".blender", "compositor", job)
        drawn, composite = read_linear(files["frame"]), read_linear(files["composite"])
        ours, theirs = (read_exr(files[one])[0] for one in ("ball", "passes"))
    on_ball = (ours["IndexOB.X"] == 10) & (theirs["ViewLayer.Depth.Z"] < 10)
    depth = np.abs(ours["Z"] - theirs["ViewLayer.Depth.Z"])[on_ball]
    motion = [
        np.abs(ours[f"Vector.{c}"] - theirs[f"ViewLayer.Vector.{c}"])[on_ball] for c in "XYZW"
    ]
    figures = {
        "the composite's largest error": float(np.abs(composite - drawn).max()),
        "median error of the depth, m": float(np.median(depth)),
        "largest error of the motion, pixels": float(np.max(motion)),
        "the motion, pixels": float(np.abs(ours["Vector.X"][on_ball]).mean()),
    }
    row, columns = _SIZE[1] // 2, np.arange(_SIZE[0])
    ours_row, their_row = ((columns, one[row, :, 1]) for one in (drawn, composite))
    return Result(figures, ("column", "green"), {"": ours_row}, {"Blender": their_row})
