"""Surface tension, as the gradient of the surface's energy. Lengths are in particle spacings.

Under a widened kernel a particle near the surface has a density c below 1. The surface's area is
taken as C Σ (1 - c)², with C such that a flat surface has its true area. The force is the tension
times that area's gradient, so it conserves momentum and energy, vanishes inside the liquid, and
needs no normals or curvature. Walls count as liquid, which gives a contact angle of 90°.
"""

import torch
from torch import Tensor

from volfluid.core.neighbours import Neighbours
from volfluid.core.sph import Smoothing
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.walls import PROFILE_STEPS, Walls, wall_profile

_WIDENING = 1.5  # enough that the density no longer depends on how the particles are packed


def tension_acceleration(
    tension: float, x: Tensor, neighbours: Neighbours, walls: Walls, obstacles: Obstacles
) -> Tensor:
    """Return each particle's acceleration. `neighbours` is set up anew for the wider kernel."""
    profile = wall_profile(Smoothing.CUBIC, _WIDENING)
    per_area = float(profile[PROFILE_STEPS // 2 :: PROFILE_STEPS, 0].square().sum())
    order, shrunk = neighbours.find(x / _WIDENING)
    contact = walls.contact(obstacles, shrunk * _WIDENING, profile)
    lack = (1 - neighbours.density(Smoothing.CUBIC) / _WIDENING**3 - contact.share).clamp_min(0)
    pull = -2 * tension / per_area / _WIDENING**4 * lack
    wall = contact.gradient * _WIDENING**4
    acceleration = neighbours.push(Smoothing.CUBIC, torch.zeros_like(x), pull, wall)
    return torch.zeros_like(x).index_copy(0, order.long(), acceleration)
