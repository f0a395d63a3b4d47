"""The USD and the VDB of a dam break, as Blender opens them."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import volfluid as vf
from benchmarks.timing import ROOT, peer_result
from benchmarks.validation.result import Result
from volfluid.pipeline.commands import exporting
from volfluid.pipeline.request import Request

_FRAMES, _SIZE, _SAMPLES = (0, 9, 18), (640, 360), 48


def blender() -> Result:
    """Counts must be equal, and bounds must agree. The pictures go to docs/images."""
    keys = {"time.duration": 0.6, "whitewater.enabled": True}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "run"
        exporting.export(Request("dam_break", folder, overrides=keys), "usd")
        exporting.export(Request(folder, frames="::9"), "vdb")
        pictures = [Path(name) / f"{kind}.png" for kind in ("plain", "script")]
        found = peer_result(".blender", "blender", folder, _FRAMES, pictures, _SIZE, _SAMPLES)
        frames = vf.Sequence(folder)[:: _FRAMES[1]]
        both = np.hstack([np.asarray(Image.open(path).convert("RGB")) for path in pictures])
    Image.fromarray(both).save(ROOT / "docs/images/blender_cycles.jpg", quality=88)
    differing, errors, margins = 0, [], []
    for frame, seen in zip(frames, found, strict=True):
        assert frame.whitewater is not None
        counts = len(frame.mesh.faces), len(frame.whitewater), True, ["fill", "velocity"]
        if (seen["triangles"], seen["whitewater"], seen["moves"], seen["grids"]) != counts:
            differing += 1
        upright = np.sort(frame.mesh.bounds[:, [0, 2, 1]] * [1, -1, 1], axis=0)  # z is up there
        errors.append(np.abs(seen["bounds"] - upright))
        # A volume's bounds are those of whole bricks around all of the fill's fading edge.
        beyond = (seen["volume"] - frame.mesh.bounds) * [[-1], [1]] / frame.volume.cell_size
        margins.append(beyond)
    return Result(
        {
            "frames whose contents differ": differing,
            "error of the mesh's bounds, m": float(np.max(errors)),
            "least margin of the volume, voxels": float(np.min(margins)),
            "greatest margin of the volume, voxels": float(np.max(margins)),
        },
        ("frame", "triangles"),
        {"": (_FRAMES, [len(frame.mesh.faces) for frame in frames])},
        {"Blender": (_FRAMES, [seen["triangles"] for seen in found])},
    )
