"""For how long the gradient of a splash tells its trend."""

import numpy as np
import torch
from torch import Tensor

import volfluid as vf
from benchmarks.validation.result import Result

_STRIDE, _STRIDES, _STEP = 0.2, 8, 0.1  # seconds, and m/s


def long_splash() -> Result:
    """Differentiate the dam break's mean x by a first velocity along x that all of it shares."""
    scene = vf.load_scene("dam_break", {"fluid.spacing": 0.05})
    start = vf.Simulation(scene).frame.particles

    def means(speed: Tensor) -> list[Tensor]:
        velocities = (speed * torch.eye(3)[0]).expand(len(start), 3)
        simulation = vf.Simulation(scene, vf.Particles(start.positions, velocities, spacing=0.05))
        return [
            simulation.advance(_STRIDE).particles.positions[:, 0].mean() for _ in range(_STRIDES)
        ]

    speed, times = torch.tensor(0.3, requires_grad=True), _STRIDE * np.arange(1, _STRIDES + 1)
    slopes = np.array([torch.autograd.grad(x, speed, retain_graph=True)[0] for x in means(speed)])
    above, below = (np.array(means(speed.detach() + way * _STEP)) for way in (1, -1))
    trend = (above - below) / (2 * _STEP)
    return Result(
        figures={f"{t:.1f} s": ratio for t, ratio in zip(times, slopes / trend, strict=True)},
        axes=("time, s", "log₁₀ of the slope's size, s"),
        ours={"gradient": (times, np.log10(np.abs(slopes)))},
        truth={"differences": (times, np.log10(np.abs(trend)))},
    )
