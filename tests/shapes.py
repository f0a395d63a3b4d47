"""Particles, volumes and scenes that tests of several stages share."""

import os
import subprocess
import sys

import av
import numpy as np
import torch

import volfluid as vf

SMALL = "--set", "fluid.spacing=0.07", "--set", "time.duration=0.2"  # of the dam break


def block(*counts, spacing=1.0, jitter=0.0):
    points = np.indices(counts).reshape(3, -1).T + 0.5
    return (points + np.random.default_rng(0).uniform(-jitter, jitter, points.shape)) * spacing


def ball(radius, spacing=1.0, jitter=0.0):
    points = block(*[2 * radius + 2] * 3, jitter=jitter) - radius - 1
    return points[np.linalg.norm(points, axis=1) < radius] * spacing


def volume_of(distance, half, cell):
    """Return the liquid where `distance(x, y, z)` is negative, in a box of that `half` size."""
    lines = [torch.arange(-side, side + cell / 2, cell) for side in half]
    fill = 0.5 - distance(*torch.meshgrid(*lines, indexing="ij")) / (8 * cell)
    return vf.Volume.from_dense(fill.clamp(0, 1), cell, [-side for side in half])


def studio(position, look_at=(0, 0, 0), fov=30, **overrides):
    """Return clear water under a sky of radiance 1, with no floor and no sun."""
    camera = {"position": position, "look_at": look_at, "fov": fov}
    plain = {
        "camera": camera,
        "material.absorption": [0, 0, 0],
        "environment": {"sky": [1, 1, 1], "floor": "none"},
    }
    return vf.load_scene(
        None, plain | {key.replace("__", "."): value for key, value in overrides.items()}
    )


def varied(frame, **overrides):
    scene = vf.load_scene(
        frame.scene, {key.replace("__", "."): value for key, value in overrides.items()}
    )
    other = vf.Frame(frame.particles, scene, time=frame.time, poses=frame.poses)
    other.whitewater = frame.whitewater
    return other


def contents(folder):
    """Return the bytes of a run folder's files, without those that hold timings or are videos."""
    timed = "run.json", "metrics.json", "report.html"
    files = (
        p for p in folder.rglob("*") if p.is_file() and p.name not in timed and p.suffix != ".mp4"
    )
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def hoard(folder):
    """Return the content of every finished file in a run folder, wherever it lies."""
    unfinished = "run.json", "state.npz"
    paths = (p for p in folder.rglob("*") if p.is_file() and p.name not in unfinished)
    return {p.read_bytes() for p in paths if not p.name.startswith((".volfluid-", ".partial-"))}


def video(path):
    """Return a video's number of frames, its width and its height."""
    with av.open(path) as file:
        frames = list(file.decode(video=0))
    return len(frames), frames[0].width, frames[0].height


def times(folder):
    """Return when each file in the subfolders of a run folder was written."""
    names = (str(path.relative_to(folder)) for path in folder.rglob("*/*.*"))
    return {n: (folder / n).stat().st_mtime_ns for n in names if not n.startswith("previous")}


def redone(folder, before):
    """Return the subfolders that have been written to since `times` gave `before`."""
    return {
        name.split("/")[0] for name, changed in times(folder).items() if before.get(name) != changed
    }


def start(*arguments, folder=None, **environment):
    """Start `volfluid` so that it hears signals, even where the tests run in the background."""
    code = "import signal as s, volfluid.cli.main as m; s.signal(2, s.default_int_handler); "
    code += "s.signal(s.SIGHUP, s.SIG_DFL); m.main()"
    command, pipe = [sys.executable, "-c", code, *map(str, arguments)], subprocess.PIPE
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, stdout=pipe, stderr=pipe, text=True
    )


def assert_closed(mesh):
    assert mesh.is_watertight
    assert mesh.is_winding_consistent
    assert mesh.volume > 0
    assert np.allclose(np.linalg.norm(mesh.vertex_normals, axis=1), 1, atol=1e-4)
