"""Surface tension, as a stress along the surface. Lengths are in particle spacings.

With c the density under a widened kernel and n the direction of its gradient, the stress is
σ |∇c| (I - n ⊗ n) (Lafaurie and others, 1994). It conserves momentum, needs no curvature, and does
not depend on how the surface is packed. Walls count as liquid, which gives a contact angle of 90°.
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import (
    SYMMETRIC_IDENTITY,
    length,
    smoothstep,
    symmetric_outer,
    unit,
)
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import Scalar
from volfluid.core.pytorch.transfer import constant
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.sph.operators.reference import SphOperators
from volfluid.solvers.walls.reference import Walls, wall_profile

_WIDENING = 1.5  # enough that the density no longer depends on how the particles are packed
_NOISE = 0.01, 0.04  # of |∇c| inside the liquid, and from where on it is the surface's


def tension_acceleration(
    tension: Scalar, x: Tensor, neighbours: SphOperators, walls: Walls, obstacles: Obstacles
) -> Tensor:
    """Return each particle's acceleration. `neighbours` is set up anew for the wider kernel."""
    order, shrunk = neighbours.find(x / _WIDENING)
    contact = walls.contact(obstacles, shrunk * _WIDENING, wall_profile(Smoothing.CUBIC, _WIDENING))
    density = neighbours.density(Smoothing.CUBIC) / _WIDENING**3 + contact.share
    still, wall = torch.zeros_like(x), contact.gradient * _WIDENING**4
    outward = (
        neighbours.apply_pressure(Smoothing.CUBIC, still, torch.full_like(density, 0.5), 2 * wall)
        / _WIDENING**4
    )
    # Particles cover only the half of the slope that is inside, and a sum over them is short by c.
    size = (
        2
        * tension
        * length(outward)
        * smoothstep(length(outward), *_NOISE)
        / density.clamp_min(0.5)
    )
    along = constant(SYMMETRIC_IDENTITY, x.device, x.dtype) - symmetric_outer(unit(outward))
    acceleration = neighbours.apply_stress(still, along * (size / -(_WIDENING**4))[:, None], wall)
    return still.index_copy(0, order.long(), acceleration)
