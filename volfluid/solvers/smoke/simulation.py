"""TEMPORARY: the smoke simulator in its old shape."""

from typing import Any

from volfluid.solvers.simulator import unwatched
from volfluid.solvers.smoke.simulator import SmokeSimulator
from volfluid.solvers.smoke.step import step
from volfluid.solvers.stepper import Instant, Plume


class SmokeSimulation:
    """TEMPORARY."""

    def __init__(self, scene: Any, device: Any, backend: Any) -> None:
        import importlib

        settings = importlib.import_module("volfluid.resolving").resolve_smoke(scene)
        self._simulator = SmokeSimulator(settings, device, backend)
        self._state, self.health = self._simulator.start()
        self.frame = 0

    def step(self, time: float, dt: float) -> None:
        step(self._simulator.model, self._state, self._simulator.air, time, dt)

    def advance(self, on_step: Any = unwatched) -> None:
        self._state, self.health = self._simulator.advance(self._state, self.frame, on_step)
        self.frame += 1

    def instant(self) -> Instant:
        layers: Any = self._simulator.layers(self._state, self.frame)
        return Instant(Plume(*vars(layers.smoke).values()), layers.solids.poses)

    def save(self) -> Any:
        return self._simulator.save(self._state)

    def restore(self, saved: Any) -> None:
        self._state = self._simulator.restore(saved)
