"""One scene for volfluid and for the peers' renderers: our mesh as water, and their floor."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh
from torch import Tensor

import volfluid as vf
from benchmarks.inputs import GLASS_SCALE
from benchmarks.timing import peer_result
from volfluid.core.color.flip_error import flip_map
from volfluid.core.color.tone_mapping import tone_map
from volfluid.formats.images import read_linear, write_exr
from volfluid.volume.volume import grid_of

TINT = 2.0, 0.5, 0.2  # absorption per metre
# The horizon is out of view, since the peers' floor ends after 50 m and ours does not.
_ON_THE_DAM = {"position": (0.5, 1.2, 1.9), "look_at": (0.85, 0.3, 0.3), "fov": 40.0}


def flip(image: Tensor, reference: Tensor, exposure: float = 0.0) -> Tensor:
    return flip_map(tone_map(reference, exposure), tone_map(image, exposure))


def their_floor(height: float) -> dict[str, Any]:
    """Return the drivers' floor as `[environment.floor]`."""
    tiles = {"colors": [[0.8] * 3], "contrast": 0.75, "tile": 0.1, "center": [0.1, 0, 0]}
    return tiles | {"height": height}


def write_noon(path: Path, height: int = 1024) -> Path:
    """Write an even blue sky with a half-degree sun of 100,000 times its radiance."""
    polar, turn = np.linspace(0, np.pi, height)[:, None], (np.arange(2 * height) + 0.5) / height
    ring, sun = np.sin(polar), np.array([0.5, 0.7, -0.4]) / np.sqrt(0.9)
    cosine = sun[1] * np.cos(polar) + ring * (
        sun[0] * np.sin(np.pi * turn) - sun[2] * np.cos(np.pi * turn)
    )
    is_sun = cosine > np.cos(np.radians(0.25))
    planes = (np.where(is_sun, 1e5, blue).astype(np.float32) for blue in (0.6, 0.9, 1.5))
    write_exr(path, dict(zip("RGB", planes, strict=True)), {})
    return path


@dataclass
class Look:
    """All but the liquid's shape. The `run` of the Mitsuba driver says what each field means."""

    absorption: tuple[float, ...] = TINT
    sky: Path | None = None
    floor: float | None = 0.01
    camera: dict[str, Any] = field(default_factory=_ON_THE_DAM.copy)
    size: tuple[int, int] = 640, 360
    glass: Path | None = None  # drawn at GLASS_SCALE
    is_under_water: bool = False

    def scene(self, **render: Any) -> vf.Scene:
        floor = "none" if self.floor is None else their_floor(self.floor)
        glass = {"mesh": {"path": str(self.glass), "scale": GLASS_SCALE}, "material": "glass"}
        keys = {
            "camera": self.camera,
            "material.absorption": self.absorption,
            "environment": {"sky": str(self.sky) if self.sky else [1, 1, 1], "floor": floor},
            "render": render,
        }
        return vf.load_scene(None, keys | ({"solid": [glass]} if self.glass else {}))


class Staging:
    """The surface of some particles under a look, which each renderer can draw."""

    def __init__(self, particles: vf.Particles, look: Look, folder: Path) -> None:
        self.particles, self.look, self.folder = particles, look, folder
        self._volume = vf.splat(particles, look.scene())
        vf.extract_mesh(self._volume).export(folder / "water.obj", include_normals=True)
        self._theirs = dict(vars(look), glass=look.glass and folder / "glass.obj")
        if look.glass:
            glass = trimesh.load_mesh(look.glass)
            glass.vertices = GLASS_SCALE * glass.vertices
            glass.export(folder / "glass.obj", include_normals=True)

    def frame(self, **render: Any) -> vf.Frame:
        """Return a new frame with a ready volume, as the peers are timed on a ready mesh."""
        frame = vf.Frame(self.particles, self.look.scene(**render))
        frame.volume = vf.Volume(replace(grid_of(self._volume)))  # without what it has cached
        return frame

    def ours(self, method: str, **render: Any) -> vf.Image:
        return vf.render(self.frame(**render), method, size=self.look.size)

    def times(self, peer: str, jobs: list[tuple[int, int, Path | None]]) -> list[float]:
        """Render by "mitsuba", or by "cycles" and a denoiser. A job: samples, seed and a file."""
        driver, *more = peer.split()
        environment = ".blender" if driver == "cycles" else ".peers"
        mesh = self.folder / "water.obj"
        return list(peer_result(environment, driver, mesh, self._theirs, jobs, *more))

    def theirs(self, peer: str, *jobs: tuple[int, int]) -> list[Tensor]:
        """Return a peer's picture for each number of samples and seed. The folder keeps them."""
        suffix = "npy" if peer == "mitsuba" else "exr"
        files = {job: self.folder / f"{peer} {job[0]} {job[1]}.{suffix}" for job in jobs}
        if missing := [(*job, file) for job, file in files.items() if not file.exists()]:
            self.times(peer, list(missing))
        read = np.load if suffix == "npy" else read_linear
        return [torch.from_numpy(read(file)) for file in files.values()]
