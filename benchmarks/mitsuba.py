"""One scene in volfluid and in Mitsuba: our mesh as water, on the driver's floor, with no sun."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import volfluid as vf
from benchmarks.timing import Row, best, peer, seconds, spread
from volfluid.core.display import flip_map, tone_map

# The horizon is out of view, since Mitsuba's floor ends after 50 m and ours does not.
_POSITION, _LOOK_AT, _FOV, _FLOOR = (0.5, 1.2, 1.9), (0.85, 0.3, 0.3), 40.0, 0.01
TINT = 2.0, 0.5, 0.2  # absorption per metre
_LADDER, _CONVERGED = (1, 4, 16, 64), 400


def flip(image: Tensor, reference: Tensor) -> Tensor:
    return flip_map(tone_map(reference), tone_map(image))


def their_floor(height: float) -> dict[str, Any]:
    """Return the driver's floor as `[environment.floor]`."""
    tiles = {"colors": [[0.8] * 3], "contrast": 0.75, "tile": 0.1, "center": [0.1, 0, 0]}
    return tiles | {"height": height}


def _time_to_reach(error: float, ladder: list[tuple[float, float]]) -> float:
    """Interpolate (error, seconds) pairs on logarithmic axes, and go on straight past the ends."""
    from scipy.interpolate import make_interp_spline

    errors, times = np.log(sorted(ladder)).T
    return float(np.exp(make_interp_spline(errors, times, k=1)(np.log(error))))


class Mitsuba:
    """The surface of some particles, which either renderer can draw."""

    def __init__(
        self,
        particles: vf.Particles,
        folder: Path,
        absorption: tuple[float, ...],
        sky: Path | None = None,
        size: tuple[int, int] = (640, 360),
    ) -> None:
        floor = their_floor(_FLOOR)
        self._keys: dict[str, Any] = {
            "camera": {"position": _POSITION, "look_at": _LOOK_AT, "fov": _FOV},
            "material.absorption": absorption,
            "environment": {"sky": str(sky) if sky else [1, 1, 1], "floor": floor},
        }
        self._particles, self._folder, self._size = particles, folder, size
        self._volume = vf.splat(particles)
        vf.extract_mesh(self._volume).export(folder / "water.obj", include_normals=True)
        self._look = {"camera": self._keys["camera"], "size": size, "floor": _FLOOR}
        self._look |= {"absorption": absorption, "sky": sky}

    def theirs(self, samples: int, seed: int) -> tuple[Tensor, float]:
        mesh, picture = self._folder / "water.obj", self._folder / "picture.npy"
        took = peer("mitsuba", mesh, self._look, samples, seed, picture)
        return torch.from_numpy(np.load(picture)), took

    def ours(self, method: str, samples: int = 2) -> vf.Image:
        """Draw the ready volume, as Mitsuba is timed on the ready mesh."""
        keys = self._keys | {"render": {"samples": samples, "noise": 0}}
        frame = vf.Frame(self._particles, vf.load_scene(None, keys))
        frame.volume = self._volume
        return vf.render(frame, method, size=self._size)

    def races(self, water: str) -> Iterator[Row]:
        converged, _ = self.theirs(_CONVERGED, 100)
        marched, errors, noises, times = self.ours("raymarch"), [], [], []
        liquid = marched.mask > 0.5
        for samples in _LADDER:
            (first, one), (second, other) = (self.theirs(samples, seed) for seed in (10, 20))
            errors.append((float(flip(first, converged).mean()), min(one, other)))
            noises.append(
                (float(flip(first, (first + second) / 2)[liquid].mean()), 2 * min(one, other))
            )
            times.append(best(lambda: self.ours("raymarch")))
        error = float(flip(marched.color, converged).mean())
        needed = _time_to_reach(error, errors)
        work = f"`raymarch`, {water}, to FLIP {error:.3f}"
        yield Row(
            work, "Mitsuba", spread(times), spread([needed]), needed / float(np.median(times)), 10.0
        )

        noise = self.ours("pathtrace", 32).noise or 0.0
        times, needed = (
            [seconds(lambda: self.ours("pathtrace", 32)) for _ in range(3)],
            _time_to_reach(noise, noises),
        )
        work = f"`pathtrace`, {water}, to a noise of {noise:.3f}"
        yield Row(
            work, "Mitsuba", spread(times), spread([needed]), needed / float(np.median(times)), 1.0
        )
