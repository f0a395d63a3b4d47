"""A shape that melts. It is liquid from the start, held still until the front has passed."""

import torch

from volfluid.core.particles import Particles
from volfluid.core.runtime import Backend
from volfluid.scene.physics import Liquid, Shape
from volfluid.scene.schema import Scene
from volfluid.solids.debris import front_of
from volfluid.solvers.seeding import seed
from volfluid.solvers.simulation import Simulation
from volfluid.solvers.state import State


class Melting(Simulation):
    def __init__(self, scene: Scene, device: torch.device, backend: Backend) -> None:
        assert scene.dissolve is not None
        shape = Liquid.model_construct(
            **{key: getattr(scene.dissolve, key) for key in Shape.model_fields}
        )
        super().__init__(
            scene.model_copy(update={"liquid": (shape, *scene.liquid)}), None, device, backend
        )
        self._front = front_of(scene.dissolve)
        own, _ = seed(scene.model_copy(update={"liquid": (shape,)}), self.bodies.obstacles)
        arrival = self._front.arrival(own * self.spacing + torch.from_numpy(self._origin))
        self._arrival = torch.cat([arrival, arrival.new_tensor([-torch.inf])]).to(device)  # by id

    def _is_held(self, state: State, time: float) -> torch.Tensor:
        return self._arrival[state.ids.clamp_max(len(self._arrival) - 1)] >= self._front.gone(time)

    def _drive(self, time: float) -> None:
        super()._drive(time)
        self.state.v = self.state.v.masked_fill(self._is_held(self.state, time)[:, None], 0.0)

    def particles(self) -> Particles:
        return self._in_world(
            self.state.take((~self._is_held(self.state, self.time)).nonzero()[:, 0])
        )
