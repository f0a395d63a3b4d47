"""What a gradient costs, in time against the forward pass alone, and in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import torch

import volfluid as vf
from benchmarks.budgets import within
from benchmarks.inputs import SPACING, splash
from benchmarks.timing import Row, fresh, seconds, spread

_STEPS, _ROUNDS = 200, 3


def _picture() -> Callable[[bool], None]:
    frame = splash()

    def run(backward: bool) -> None:
        x = frame.particles.positions.clone().requires_grad_(backward)
        image = vf.render(vf.Frame(vf.Particles(x, spacing=SPACING), frame.scene), size=(320, 180))
        if backward:
            (image.color.square().sum() + image.mask.sum()).backward()

    return run


def _simulation() -> Callable[[bool], None]:
    """Return the dam break with 20,250 particles, for as long as it takes `_STEPS` steps."""
    scene = vf.load_scene("dam_break", {"liquid[0].box.max": [0.5, 0.54, 0.6]})
    probe, steps = vf.Simulation(scene), 0
    start = probe.frame.particles
    while steps < _STEPS:
        health = probe.advance(0.002).health
        steps += health.steps if health else 0

    def run(backward: bool) -> None:
        v = torch.zeros_like(start.positions).requires_grad_(backward)
        simulation = vf.Simulation(scene, vf.Particles(start.positions, v, spacing=SPACING))
        x = simulation.advance(probe.time).particles.positions
        if backward:
            x.square().mean().backward()

    return run


_CASES = {
    "splat and `raymarch`, 22,500 particles at 320x180": (_picture, 10),
    f"{_STEPS} steps of 20,000 particles": (_simulation, 8),
}


def timed(name: str) -> list[list[float]]:
    """Return the times without a gradient and with one, in turn."""
    run = _CASES[name][0]()
    return [[seconds(partial(run, both)) for both in (False, True)] for _ in range(_ROUNDS)]


def gradients() -> Iterator[Row]:
    for name, (_, most) in _CASES.items():
        rounds, memory = fresh(timed, name)
        alone, both = map(list, zip(*rounds, strict=True))
        ratio = median(both) / median(alone)
        against = f"{most} forward passes, and it takes {ratio:.1f}"
        yield Row(
            f"forward and backward: {name}", against, spread(both), spread(alone), most / ratio, 1
        )
        yield within("its memory", memory, 2, "GB")
