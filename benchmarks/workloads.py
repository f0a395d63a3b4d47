"""The work that `base` times in two commits. It uses only the public API, which every one has."""

import functools
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import volfluid as vf
from benchmarks.inputs import SPACING, peers_dam, splash, waves

SMOKE_2D = {"smoke.advection": "semi-lagrangian"}
SMOKE_3D = SMOKE_2D | {
    "tank": {"min": [-0.6, 0, -0.6], "max": [0.6, 1.2, 0.6]},
    "smoke.cells": 128,
    "solid": None,
}
_waves = functools.cache(waves)


def _simulate(scene: vf.Scene, frames: int | None = None) -> object:
    return [frame.number for frame in itertools.islice(vf.simulate(scene), frames)]


@functools.cache
def _noise() -> torch.Tensor:
    coarse = torch.rand((1, 1, 12, 12, 12), generator=torch.Generator().manual_seed(0))
    return torch.nn.functional.interpolate(coarse, (256,) * 3, mode="trilinear")[0, 0]


@functools.cache
def _frame(name: str, number: int, **keys: Any) -> vf.Frame:
    return next(itertools.islice(vf.simulate(vf.load_scene(name, keys)), number, None))


def _render(method: str, frame: vf.Frame, size: tuple[int, int] = (640, 360)) -> object:
    anew = vf.Frame(frame.particles, frame.scene, time=frame.time, poses=frame.poses)
    anew.whitewater = frame.whitewater
    return vf.render(anew, method, size=size)


def _command(*arguments: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.save(small := f"{folder}/small.npy", _waves(5000).positions.numpy())
        words = [small if word == "SMALL" else word for word in arguments]
        command = sys.executable, "-m", "volfluid", *words, "-o", f"{folder}/run"
        subprocess.run(command, check=True, capture_output=True)


# By the part of `make bench` that they belong to.
WORKLOADS: dict[str, dict[str, Callable[[], object]]] = {
    "solver": {
        "DFSPH, 22,500 particles, 0.4 s": lambda: _simulate(peers_dam(SPACING, 0.4)),
        "DFSPH, 180,000 particles, 0.04 s": lambda: _simulate(peers_dam(0.01, 0.04)),
    },
    "meshing": {
        "particles to mesh, 22,500": lambda: vf.Frame(splash().particles).mesh,
        "particles to mesh, a million": lambda: vf.Frame(_waves(10**6)).mesh,
    },
    "cubes": {
        "256³ of noise to a mesh": lambda: vf.extract_mesh(vf.Volume.from_dense(_noise(), 1.0))
    },
    "pictures": {
        "`raymarch`": lambda: _render("raymarch", _frame("dam_break", 25)),
        "`mesh-trace`": lambda: _render("mesh-trace", _frame("dam_break", 25)),
        "`scatter`": lambda: _render("scatter", _frame("dam_break", 25)),
        "`pathtrace` at 320x180": lambda: _render("pathtrace", _frame("dam_break", 25), (320, 180)),
    },
    "screen": {"`screen`": lambda: _render("screen", _frame("dam_break", 25))},
    "whitewater": {
        "`raymarch` with whitewater": lambda: _render(
            "raymarch", _frame("dam_break", 25, **{"whitewater.enabled": True})
        )
    },
    "smoke": {
        "smoke, 256², 40 frames": lambda: _simulate(vf.load_scene("ink_2d", SMOKE_2D), 40),
        "smoke, 128³, 6 frames": lambda: _simulate(vf.load_scene("smoke_plume", SMOKE_3D), 6),
    },
    "startup": {"`volfluid mesh` on 5,000 particles": lambda: _command("mesh", "SMALL")},
    "demo": {
        "the demo's first 6 frames": lambda: _command("compare", "dam_break", "--frames", "6")
    },
}


def serve() -> None:
    """Answer each part and workload on stdin with its mean time over at least a second."""
    for line in sys.stdin:
        part, name = json.loads(line)
        began, runs = time.perf_counter(), 0
        while time.perf_counter() - began < 1:
            WORKLOADS[part][name]()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            runs += 1
        print((time.perf_counter() - began) / runs, flush=True)
