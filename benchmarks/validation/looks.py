"""`raymarch` against a converged `pathtrace`, for each kind of liquid under each kind of sky."""

import functools
import itertools
import math
import tempfile
from pathlib import Path
from typing import Any

import volfluid as vf
from benchmarks.data import data_file
from benchmarks.inputs import wine_in_glass
from benchmarks.staging import write_noon
from benchmarks.validation.result import Result

_FILES = {
    "studio": "studio_small_03_1k.hdr",
    "interior": "st_fagans_interior_1k.hdr",
    "sunset": "venice_sunset_1k.hdr",
}
SKIES = "sun", *_FILES, "noon"
_BALL = {"time.duration": 0.04, "fluid.spacing": 0.004, "liquid": [{"sphere": {"radius": 0.04}}]}
_MATERIALS: dict[str, dict[str, Any]] = {
    "orange": {"absorption": [3, 40, 600], "scattering": [600] * 3, "anisotropy": 0},
    "brown": {"absorption": [300, 700, 1200], "scattering": [1500, 1200, 900], "anisotropy": 0},
    **{name: {"preset": name} for name in ("milk", "coffee", "juice", "chocolate")},
}
LIQUIDS = "dam break", "wine", *_MATERIALS
PRESETS = "outdoor", "studio", "lab"


def _scene(liquid: str) -> tuple[vf.Scene, int]:
    if liquid == "dam break":
        return vf.load_scene("dam_break", {"environment": None, "camera": None}), 18
    if liquid != "wine":
        return vf.load_scene(None, _BALL | {"material": _MATERIALS[liquid]}), 1
    camera = {"position": [0.12, 0.16, 0.3], "look_at": [0.02, 0.05, 0], "fov": 24}
    return vf.load_scene(wine_in_glass(), {"camera": camera}), 18


@functools.cache
def _frame(liquid: str) -> vf.Frame:
    scene, number = _scene(liquid)
    return next(itertools.islice(vf.simulate(scene), number, None))


def _liquid_flip(fast: vf.Image, true: vf.Image) -> float:
    """A picture with no liquid has no score, and so meets no bound."""
    score = vf.image_metrics(fast, true).liquid_flip
    return math.nan if score is None else score


def skies(liquid: str) -> Result:
    """The dam break is drawn at 480x270 with 512 samples, and the others at 160x120 with 768."""
    given, (size, samples) = (
        _frame(liquid),
        ((480, 270), 512) if liquid == "dam break" else ((160, 120), 768),
    )
    errors, noises = [], []
    with tempfile.TemporaryDirectory() as folder:
        files = {name: data_file(f"sky/{file}") for name, file in _FILES.items()}
        files["noon"] = write_noon(Path(folder) / "noon.exr")
        for sky in SKIES:
            keys: dict[str, Any] = {"render": {"samples": samples, "noise": 0, "exposure": "auto"}}
            if sky in files:
                keys |= {"environment.sky": str(files[sky]), "environment.sun": None}
            frame = vf.Frame(given.particles, vf.load_scene(given.scene, keys), poses=given.poses)
            fast, true = (vf.render(frame, name, size=size) for name in ("raymarch", "pathtrace"))
            errors.append(_liquid_flip(fast, true))
            assert true.noise is not None
            noises.append(true.noise)
    figures = dict(zip(SKIES, errors, strict=True)) | {"the worst noise floor": max(noises)}
    return Result(figures, ("sky", "liquid FLIP"), {"": (SKIES, errors)}, {})


def presets() -> Result:
    """The demo's own view of that frame, in each preset."""
    errors = []
    for name in PRESETS:
        keys = {"environment.preset": name, "render": {"samples": 512, "noise": 0}}
        frame = vf.Frame(_frame("dam break").particles, vf.load_scene("dam_break", keys))
        fast, true = (vf.render(frame, one, size=(480, 270)) for one in ("raymarch", "pathtrace"))
        errors.append(_liquid_flip(fast, true))
    figures = dict(zip(PRESETS, errors, strict=True))
    return Result(figures, ("preset", "liquid FLIP"), {"": (PRESETS, errors)}, {})
