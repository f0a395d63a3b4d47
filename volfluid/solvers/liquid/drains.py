"""What takes particles out of a simulation. Lengths are in particle spacings."""

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import dot
from volfluid.core.pytorch.transfer import constant
from volfluid.scene.schema import Scene
from volfluid.scene.tables.physics import SolidTable
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.sph.scales import Heights
from volfluid.solvers.sph.state import State


class Sinks:
    """Drains, the emitters' lifetimes, and the depth at which liquid has fallen away for good."""

    def __init__(self, scene: Scene, obstacles: Obstacles, heights: Heights) -> None:
        shapes = tuple(SolidTable.model_construct(**dict(drain)) for drain in scene.drain)
        spacing, origin = obstacles.spacing, obstacles.origin
        self._drains = Obstacles.of(Scene.model_construct(solid=shapes), spacing, origin).solids
        for index, drain in enumerate(self._drains):
            if (parts := drain.geometry.parts) and parts.body is None:
                raise InputError(f"drain[{index}]: its mesh has no inside; fill its holes")
            low, high = ((drain.geometry.bounds() - origin) / spacing).clip(*obstacles.tank)
            if min(np.min(high - low), 2 * drain.half.min()) < 0.999:
                raise InputError(
                    f"drain[{index}] would miss particles, since less than fluid.spacing "
                    f"({spacing:g} m) of its thickness lies in the tank; enlarge or move it"
                )
        falls = scene.tank is None and any(scene.fluid.gravity)
        self._heights = heights if falls else None
        self._any = bool(falls or shapes or any(one.lifetime for one in scene.emitter))

    def spared(self, state: State, time: float) -> Tensor | None:
        """Tell which particles stay. Return None for a scene that never removes any."""
        if not self._any:
            return None
        x, stays = state.x.detach(), state.expiry > time
        if self._heights:
            up = constant(tuple(self._heights.up), x.device, x.dtype)
            stays &= ~(dot(x, up) < self._heights.abyss)
        for drain in self._drains:
            stays &= torch.ge(drain.own_distance(drain.to_own(x))[0], 0)
        return stays
