"""A shape that melts. It is liquid from the start, held still until the front has passed."""

import torch

from volfluid.core.runtime import Backend
from volfluid.scene.schema import Scene
from volfluid.scene.tables.physics import LiquidTable
from volfluid.scene.tables.shapes import ShapeTable
from volfluid.solids.dissolving import front_of
from volfluid.solvers.sph.simulation import Simulation
from volfluid.solvers.sph.state import State

_SOFTENING = 0.12  # the share of the front's way over which liquid gets free, or it would spurt


class Melting(Simulation):
    """A liquid simulation that frees a shape's particles as the front passes them."""

    def __init__(self, scene: Scene, device: torch.device, backend: Backend) -> None:
        assert scene.dissolve is not None
        shape = LiquidTable.model_construct(
            **{key: getattr(scene.dissolve, key) for key in ShapeTable.model_fields}
        )
        super().__init__(
            scene.model_copy(update={"liquid": (shape, *scene.liquid)}), device, backend
        )
        self._front = front_of(scene.dissolve)
        own = self.state.x[: len(self._seeded[0])].double().cpu()
        arrival = self._front.arrival(own * self.spacing + torch.from_numpy(self._origin))
        self._arrival = torch.cat([arrival, arrival.new_tensor([-torch.inf])]).to(device)  # by id

    def _behind_front(self, state: State, time: float) -> torch.Tensor:
        return self._front.gone(time) - self._arrival[state.ids.clamp_max(len(self._arrival) - 1)]

    def _drive(self, time: float, later: float) -> None:
        super()._drive(time, later)
        freedom = (self._behind_front(self.state, time) / _SOFTENING).clamp(0, 1) ** 0.25
        self.state.v = self.state.v * freedom[:, None].to(self.state.v)

    def _still_shapes(self) -> list[range]:
        return [ids for ids in super()._still_shapes() if ids != self._seeded[0]]

    def _visible(self, state: State) -> State:
        return state.where(self._behind_front(state, self.time) > 0)
