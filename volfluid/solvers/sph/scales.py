"""The scales of a simulation, which follow from its start. Lengths are in particle spacings."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.statistics.bounds import corners, enclosing
from volfluid.scene.schema import Scene
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.extent import scripted_speed, source_bounds, swept_bounds
from volfluid.solvers.liquid.limits import check_speeds
from volfluid.solvers.sph.state import Constants


class Heights(NamedTuple):
    """What potential energy is measured from, and how far a particle may fall."""

    up: Array  # (3,) unit, against gravity
    datum: Array  # (3,) a point at which the potential energy is 0
    abyss: float  # the height below which a particle has fallen away for good
    span: float  # the diagonal of the tank, or else of all that there is at the start


def rounded_up(scale: float, parts: int = 8) -> float:
    """Round up to a power of 2^(1 / parts), so that a scale has no gradient."""
    return float(2 ** (math.ceil(parts * math.log2(scale) + 0.37) / parts))


def measure(
    scene: Scene, obstacles: Obstacles, x: Tensor, speeds: list[float], morphing: float
) -> tuple[Constants, Heights]:
    """Take the first positions, and the top speeds of the liquid, each nozzle and any meshes."""
    fluid, spacing = scene.fluid, obstacles.spacing
    gravity = np.array(fluid.gravity) / spacing
    g = float(np.linalg.norm(gravity))
    up = -gravity / g if g else np.array([0.0, 1.0, 0.0])

    def local(bounds: Array) -> Array:
        return np.asarray((bounds - obstacles.origin) / spacing)

    def heights(bounds: Array) -> Array:
        return np.asarray(corners(bounds) @ up)

    liquid = (
        [torch.stack(x.aminmax(dim=0)).cpu().numpy() + np.array([[-0.5], [0.5]])] if len(x) else []
    )
    jets = [local(bounds) for bounds in source_bounds(scene)[len(scene.liquid) :]]
    solids = [local(swept_bounds(solid)) for solid in scene.solid]
    free = [box for box, s in zip(solids, scene.solid, strict=True) if s.density is not None]
    everything = enclosing([*liquid, *jets, *solids] or [np.zeros((2, 3))])
    ground = obstacles.tank if scene.tank else everything
    datum = heights(ground).min() * up
    # With nothing to fall away from, all the liquid is in free fall, and is kept far longer.
    drop = np.linalg.norm(everything[1] - everything[0]) * (2 if jets or solids else 20)
    abyss = heights(everything).min() - drop

    highest = heights(enclosing([*liquid, *jets, *free] or [everything])).max()
    fall = max(highest - heights(ground).min(), 4.0)
    check_speeds(scene, spacing, fall * spacing, speeds[0] * spacing)
    scripted = max([0.0, *map(scripted_speed, scene.movable)]) / spacing + morphing
    given = [*speeds, scripted]
    tension = fluid.surface_tension / fluid.density / spacing**3
    top_speed = max(math.sqrt(2 * g * fall + max(given) ** 2 + tension), 1.0)
    constants = Constants(
        gravity=x.new_tensor(gravity),
        host_gravity=gravity,
        viscosity=fluid.viscosity / spacing**2,
        tension=tension,
        depth=float(rounded_up(max([4.0, *(np.ptp(heights(box)) for box in liquid)]))),
        top_speed=rounded_up(top_speed),
        scripted_speed=scripted,
    )
    return constants, Heights(up, datum, abyss, float(np.linalg.norm(ground[1] - ground[0])))
