"""How the time of a picture grows with the number of solids in it."""

import functools
from collections.abc import Iterator
from statistics import median

import numpy as np

import volfluid as vf
from benchmarks.budgets import within
from benchmarks.inputs import waves
from benchmarks.timing import Row, seconds

_FEW = 100
_MANY = 1000
_RADIUS = 0.02  # metres, for either count
_ROUNDS = 3
_MOST_RATIO = 3.0


def _scene(particles: vf.Particles, spheres: int, sky: str) -> vf.Scene:
    """Return a scene with spheres at random places in the liquid and above it."""
    positions = particles.positions.cpu().numpy()
    low = positions.min(0)
    high = positions.max(0) + np.array([0, 0.3, 0])
    centres = np.random.default_rng(0).uniform(low, high, (spheres, 3))
    solids = [{"sphere": {"center": centre, "radius": _RADIUS}} for centre in centres.tolist()]
    return vf.load_scene(None, {"solid": solids, "environment.sky": sky})


def _drawing_time(particles: vf.Particles, spheres: int, sky: str) -> float:
    """Time all that `vf.render` does for a new frame and scene, from the splat on."""
    frame = vf.Frame(particles, _scene(particles, spheres, sky))
    return seconds(functools.partial(vf.render, frame, "raymarch"))


def spheres() -> Iterator[Row]:
    particles = waves(20_000)
    for sky in ("gradient", "studio"):  # a sun with shadow rays, and lamps with shadow photons
        _drawing_time(particles, _FEW, sky)
        few = []
        many = []
        for _ in range(_ROUNDS):
            few.append(_drawing_time(particles, _FEW, sky))
            many.append(_drawing_time(particles, _MANY, sky))

        work = f"`raymarch` of {_MANY:,} spheres over {_FEW} ({median(few):.2g} s), {sky} sky"
        yield within(work, median(many) / median(few), _MOST_RATIO, "x")
