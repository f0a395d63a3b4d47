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
from volfluid.core.pytorch.transfer import constant
from volfluid.solvers.sph.workspace import SphContext
from volfluid.solvers.walls.reference import wall_profile

_WIDENING = 1.5  # enough that the density no longer depends on how the particles are packed
_NOISE_GRADIENT = 0.01  # |∇c| inside the liquid, which must cause no stress
_SURFACE_GRADIENT = 0.04  # from which on it counts in full
_LEAST_DENSITY = 0.5  # bounds the stress of a lone particle


def tension_acceleration(sph: SphContext) -> Tensor:
    """Return each particle's (N, 3) acceleration by surface tension."""
    operators = sph.workspace.wide_operators
    positions = sph.state.particles.positions

    # The usual kernel on shrunken positions is a wider one on the true ones. Its sums are then too
    # great by the widening to the third power, and its gradients to the fourth.
    order, shrunken = operators.find_neighbours(positions / _WIDENING)
    profile = wall_profile(Smoothing.CUBIC, _WIDENING)
    contact = sph.workspace.walls.contact(sph.state.bodies.obstacles, shrunken * _WIDENING, profile)
    wall_gradient = contact.gradient * _WIDENING**4
    density = operators.density(Smoothing.CUBIC) / _WIDENING**3 + contact.density
    gradient = operators.density_gradient(Smoothing.CUBIC, wall_gradient) / _WIDENING**4

    # Particles cover only the half of the slope that is inside, and a sum over them is short by c.
    slope = length(gradient)
    is_surface = smoothstep(slope, _NOISE_GRADIENT, _SURFACE_GRADIENT)
    strength = (
        2 * sph.model.surface_tension * slope * is_surface / density.clamp_min(_LEAST_DENSITY)
    )

    identity = constant(SYMMETRIC_IDENTITY, positions.device, positions.dtype)
    tangential = identity - symmetric_outer(unit(gradient))
    stress = tangential * (strength / -(_WIDENING**4))[:, None]
    at_rest = torch.zeros_like(positions)
    acceleration = operators.apply_stress(at_rest, stress, wall_gradient)
    return at_rest.index_copy(0, order.long(), acceleration)
