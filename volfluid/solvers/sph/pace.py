"""The length of each time step, which the frame rate has no say in."""

import math

from volfluid.solvers.liquid import limits
from volfluid.solvers.liquid.emitters import Nozzle
from volfluid.solvers.sph.scales import rounded_up
from volfluid.solvers.sph.solver import Solver

_SLOWEST = 1.0  # spacings per second: a scene in which nothing moves still takes steps
_FORESIGHT = 8  # a step is at most this much longer than the scripts' highest speed allows
_PER_PERIOD = 16  # steps in a sine
_PER_DECAY = 80  # steps in the time that viscosity takes to stop the first velocities


class Pace:
    """Chooses each step. `moves` tells whether the liquid does so at the start."""

    def __init__(self, solver: Solver, nozzles: list[Nozzle], *, moves: bool) -> None:
        self._solver, self._nozzles = solver, nozzles
        scene, constants = solver.scene, solver.constants
        periods = [one.motion.period for one in scene.movable if one.motion and one.motion.period]
        self._longest = min(
            _FORESIGHT * self._for(constants.scripted_speed),
            *(t / _PER_PERIOD for t in periods),
            math.inf,
        )
        rate = constants.viscosity * (math.pi / constants.depth) ** 2
        self._decay = 1 / rate if moves and rate else math.inf

    def _for(self, speed: float, pressure: float = 0.0) -> float:
        # Rounded, so that a step has no gradient, and is the same on every device.
        speed, pressure = rounded_up(max(speed, _SLOWEST), 32), rounded_up(max(pressure, 1e-9), 16)
        return self._solver.longest_step(speed, pressure)

    def step(self, time: float, liquid: float, pressure: float) -> float:
        """Return the step from `time` on, for the `liquid`'s top speed and mean `pressure`."""
        bodies, frame = self._solver.bodies, 1 / self._solver.scene.time.fps
        own = min(self._for(liquid, pressure), (self._decay + time) / _PER_DECAY)
        dt = min(own, self._longest)
        bodies.follow_keyframes(time, dt)
        jets = (nozzle.top_speed(time, time + dt) for nozzle in self._nozzles)
        dt = min(dt, self._for(max([bodies.top_speed(), *jets])))
        is_scripted = dt < own and self._solver.constants.scripted_speed > liquid
        limits.check_steps(frame / dt, "a solid's keyframes" if is_scripted else "the liquid")
        return dt
