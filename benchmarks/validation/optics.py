"""The path tracer against Mitsuba."""

import tempfile
from pathlib import Path

import numpy as np
import torch
import trimesh
from scipy.spatial import Delaunay, KDTree

import volfluid as vf
from benchmarks.data import data_file
from benchmarks.inputs import GLASS_SCALE, splash
from benchmarks.staging import Look, Staging, flip, their_floor
from benchmarks.timing import peer_result
from benchmarks.validation.result import Result

_SAMPLES = 400


def mitsuba() -> Result:
    """The dam break's mesh under the Venice sky, at 320x180."""
    with tempfile.TemporaryDirectory() as folder:
        sky = data_file("sky/venice_sunset_1k.exr")
        both = Staging(splash().particles, Look(sky=sky, size=(320, 180)), Path(folder))
        ours = both.ours("pathtrace", samples=_SAMPLES, noise=0)
        first, second = both.theirs("mitsuba", (_SAMPLES, 1), (_SAMPLES, 9))
    return _compared(ours, first, second)


def _half(mesh: trimesh.Trimesh, level: float, side: int) -> trimesh.Trimesh:
    """Return what lies above a level or below it, with the normals that it had."""
    vertices, faces, _ = trimesh.intersections.slice_faces_plane(  # type: ignore[no-untyped-call]
        mesh.vertices, mesh.faces, np.array([0.0, side, 0]), np.array([0, level, 0])
    )
    _, nearest = KDTree(mesh.vertices).query(vertices)
    return trimesh.Trimesh(
        vertices, faces, vertex_normals=mesh.vertex_normals[nearest], process=False
    )


def glass() -> Result:
    """Water in a tumbler under the Venice sky, at 320x180.

    Ours is splatted from particles. Mitsuba gets the dry glass, the wet glass and a level disc.
    """
    path, spacing, level = data_file("meshes/drinking_glass.ply"), 0.002, 0.07
    cup = trimesh.load_mesh(path)
    cup.vertices = GLASS_SCALE * cup.vertices
    is_inner = (cup.face_normals[:, ::2] * cup.triangles_center[:, ::2]).sum(1) < 0
    is_inner |= (cup.face_normals[:, 1] > 0.5) & (cup.triangles_center[:, 1] < level)
    is_inner &= cup.triangles_center[:, 1] > 0.005
    inner, outer = (
        trimesh.Trimesh(
            cup.vertices, cup.faces[part], vertex_normals=cup.vertex_normals, process=False
        )
        for part in (is_inner, ~is_inner)
    )
    wet = _half(inner, level, -1)
    rim = wet.vertices[np.unique(wet.faces)]
    radius = np.hypot(*rim[rim[:, 1] > level - 1e-6, ::2].T).max()
    disc = trimesh.creation.revolve([[1.002 * radius, level], [0, level]], sections=256)
    disc.vertices = disc.vertices[:, [0, 2, 1]] * [1, 1, -1]
    parts = (
        (outer, 1.0, 1.5),
        (_half(inner, level, 1), 1.0, 1.5),
        (wet, 1.333, 1.5),
        (disc, 1.0, 1.333),
    )

    points = (np.indices((40, 35, 40)).reshape(3, -1).T + 0.5) * spacing - [0.04, 0, 0.04]
    points = points[Delaunay(rim).find_simplex(points) >= 0]
    sky, floor = data_file("sky/venice_sunset_1k.exr"), -0.002
    camera = {"position": [0.1, 0.2, 0.25], "look_at": [0, 0.05, 0], "fov": 24}
    keys = {
        "solid": [{"mesh": {"path": str(path), "scale": GLASS_SCALE}, "material": "glass"}],
        "camera": camera,
        "material.preset": "clear",
        "environment": {"sky": str(sky), "floor": their_floor(floor)},
        "render": {"samples": _SAMPLES, "noise": 0},
    }
    frame = vf.Frame(vf.Particles(points, spacing=spacing), vf.load_scene(None, keys))
    with tempfile.TemporaryDirectory() as folder:
        files = {f"{folder}/{index}.obj": part for index, part in enumerate(parts)}
        for file, (mesh, *_) in files.items():
            mesh.export(file, include_normals=True)
        look = {"camera": camera, "size": (320, 180), "floor": floor, "absorption": [0], "sky": sky}
        look["interfaces"] = {file: indices for file, (_, *indices) in files.items()}
        jobs = [(_SAMPLES, seed, f"{folder}/{seed}.npy") for seed in (1, 9)]
        peer_result(".peers", "mitsuba", "", look, jobs)
        theirs = [torch.from_numpy(np.load(file)) for *_, file in jobs]
    return _compared(vf.render(frame, "pathtrace", size=(320, 180)), *theirs)


def _compared(ours: vf.Image, first: torch.Tensor, second: torch.Tensor) -> Result:
    liquid, theirs, columns = ours.mask > 0.5, (first + second) / 2, range(320)
    figures = {
        "radiance ratio": ours.color.mean() / theirs.mean(),
        "over the liquid": ours.color[liquid].mean() / theirs[liquid].mean(),
        "FLIP to Mitsuba": flip(ours.color, first).mean(),
        "FLIP between two of its runs": flip(second, first).mean(),
    }
    return Result(
        {name: float(value) for name, value in figures.items()},
        ("column", "mean radiance"),
        {"": (columns, ours.color.mean((0, 2)).numpy())},
        {"Mitsuba": (columns, theirs.mean((0, 2)).numpy())},
    )
