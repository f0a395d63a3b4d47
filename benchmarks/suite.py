"""The renderers against Mitsuba and Cycles at equal error, on six scenes.

An error is the FLIP over the liquid, against that renderer's own converged picture. The particles
and all pictures that are not timed stay in build/suite, since they take over an hour.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from statistics import geometric_mean, median

import numpy as np
from torch import Tensor

import volfluid as vf
from benchmarks.data import data_file
from benchmarks.inputs import SPACING, WINE_SPACING, splash, waves, wine_in_glass
from benchmarks.staging import Look, Staging, flip, write_noon
from benchmarks.timing import ROOT, Row, best, seconds, spread
from volfluid.pipeline.keys.digests import digest
from volfluid.pipeline.keys.stages import VERSIONS
from volfluid.scene.tables.fields import Stage

FOLDER = ROOT / "build/suite"
_LADDER, _TIMED, _ROUNDS, _PATHS = (1, 4, 16, 64), 16, 3, 32
_OUR_CONVERGED = 512
# Each way to run a peer, with the way and the samples of its converged picture.
_PEERS = {
    "mitsuba": ("mitsuba", 400),
    "cycles fast": ("cycles best", 256),
    "cycles best": ("cycles best", 256),
}
_MOST_ERROR = 0.12


def _wine() -> vf.Particles:
    """Return the liquid in a tumbler, 0.6 s after it was dropped there."""
    return next(itertools.islice(vf.simulate(wine_in_glass()), 18, None)).particles


def _dam() -> vf.Particles:
    return splash().particles


def _noon() -> Look:
    FOLDER.mkdir(parents=True, exist_ok=True)
    return Look(sky=write_noon(FOLDER / "noon.exr"))


def _in_glass() -> Look:
    return Look(
        (40.0, 235.0, 225.0),
        data_file("sky/st_fagans_interior_1k.hdr"),
        -0.002,
        {"position": (0.1, 0.2, 0.25), "look_at": (0, 0.05, 0), "fov": 24},
        glass=data_file("meshes/drinking_glass.ply"),
    )


def _under_water() -> Look:
    camera = {"position": (0.5, 0.15, 0.5), "look_at": (2.5, 0.45, 0.7), "fov": 60}
    return Look(sky=data_file("sky/venice_sunset_1k.hdr"), camera=camera, is_under_water=True)


# The particles, their spacing and the look. In clear water Mitsuba can use its faster integrator.
SCENES: dict[str, tuple[Callable[[], vf.Particles], float, Callable[[], Look]]] = {
    "uniform sky": (_dam, SPACING, lambda: Look((0.0,) * 3)),
    "sunset, no floor": (
        _dam, SPACING, lambda: Look((0.0,) * 3, data_file("sky/venice_sunset_1k.hdr"), None)
    ),
    "studio": (_dam, SPACING, lambda: Look(sky=data_file("sky/studio_small_03_1k.hdr"))),
    "sun and caustics": (_dam, SPACING, _noon),
    "wine": (_wine, WINE_SPACING, _in_glass),
    "under water": (lambda: waves(200_000), SPACING, _under_water),
}  # fmt: skip


class Contest:
    """One scene of the suite."""

    def __init__(self, name: str) -> None:
        particles, spacing, make_look = SCENES[name]
        self.name, look = name, make_look()
        fields = [getattr(value, "name", value) for value in vars(look).values()]
        key = digest(fields, VERSIONS[Stage.SURFACE])
        (folder := FOLDER / f"{name} {key[:8]}").mkdir(parents=True, exist_ok=True)
        if not (points := folder / "particles.npy").exists():
            np.save(points, particles().positions.cpu().numpy())
        self.staging = Staging(vf.Particles(np.load(points), spacing=spacing), look, folder)
        if not (converged := folder / "pathtrace.exr").exists():
            settings = {"samples": _OUR_CONVERGED, "noise": 0, "seed": 1, "exposure": "auto"}
            self.staging.ours("pathtrace", **settings).save(converged)
        self.converged = vf.Image.load(converged)
        self._liquid = (self.converged.mask > 0.5) | look.is_under_water

    def error(self, picture: Tensor, converged: Tensor | None = None) -> float:
        converged = self.converged.color if converged is None else converged
        return float(flip(picture.cpu(), converged, self.converged.exposure)[self._liquid].mean())

    @functools.cache  # noqa: B019 - there are six of them
    def errors(self, peer: str) -> list[float]:
        """Return a peer's error on each rung of the ladder."""
        way, samples = _PEERS[peer]
        (converged,) = self.staging.theirs(way, (samples, 100))
        rungs = self.staging.theirs(peer, *((count, 10) for count in _LADDER))
        return [self.error(picture, converged) for picture in rungs]

    def samples_to_reach(self, peer: str, error: float) -> float:
        """Interpolate between the two rungs around an `error`, on logarithmic axes.

        Past the last rung the line goes on, but only to the samples of the converged picture, even
        where that is still noisy.
        """
        errors, most = self.errors(peer), _PEERS[peer][1]
        if errors[0] <= error:
            return 1.0
        last = next((i for i, own in enumerate(errors) if own <= error), len(errors) - 1)
        # The converged picture's own noise makes a rung look like one of fewer samples.
        few, many = (1 / (1 / samples + 1 / most) for samples in _LADDER[last - 1 : last + 1])
        fall = max(math.log(errors[last - 1] / errors[last]), 0.01)
        return float(min(few * (many / few) ** (math.log(errors[last - 1] / error) / fall), most))

    def race(self) -> tuple[Row, Row, float]:
        """Return the rows of `raymarch` and of `pathtrace`, and the error of `raymarch`."""
        staging = self.staging
        march = functools.partial(staging.ours, "raymarch")
        trace = functools.partial(staging.ours, "pathtrace", samples=_PATHS, noise=0)
        errors, ours = [self.error(draw().color) for draw in (march, trace)], []
        theirs: dict[str, list[list[float]]] = {peer: [] for peer in _PEERS}

        def needed(peer: str, error: float) -> list[float]:
            """Return a peer's time in each round. It is linear in the samples."""
            share = (self.samples_to_reach(peer, error) - 1) / (_TIMED - 1)
            return [one + (more - one) * share for one, more in theirs[peer]]

        for _ in range(_ROUNDS):
            ours.append((best(march), seconds(trace)))
            for peer, times in theirs.items():
                times.append(staging.times(peer, [(1, 10, None), (_TIMED, 10, None)]))
            fastest = min(theirs, key=lambda peer: median(needed(peer, errors[0])))
            theirs = {peer: theirs[peer] for peer in ("mitsuba", fastest)}

        def row(method: str, peer: str, error: float, times: list[float]) -> Row:
            samples, their_times = self.samples_to_reach(peer, error), needed(peer, error)
            against = f"{peer.split()[0].title()}, {samples:.0f} samples"
            against += " or more" * (samples == _PEERS[peer][1])
            work, ratio = (
                f"`{method}`, {self.name}, to {error:.3f}",
                median(their_times) / median(times),
            )
            return Row(work, against, spread(times), spread(their_times), ratio)

        marched, traced = map(list, zip(*ours, strict=True))
        rows = (
            row("raymarch", fastest, errors[0], marched),
            row("pathtrace", "mitsuba", errors[1], traced),
        )
        return *rows, errors[0]


def pictures() -> Iterator[Row]:
    results = []
    for name in SCENES:
        results.append(Contest(name).race())
        yield from results[-1][:2]
    marched, traced = [one[0].ratio for one in results], [one[1].ratio for one in results]
    error = max(result[2] for result in results)
    yield Row("`raymarch`, the worst scene", "the fastest", "", "", min(marched), 8, 20)
    yield Row(
        "`raymarch`, the geometric mean", "the fastest", "", "", geometric_mean(marched), 20, 40
    )
    yield Row("`raymarch`, its most FLIP", "budget", f"{error:.3f}", "0.12", _MOST_ERROR / error, 1)
    yield Row("`pathtrace`, the worst scene", "Mitsuba", "", "", min(traced), 2, 5)
