"""Implicit viscosity. Lengths are in particle spacings.

The new velocities u solve u - ν dt ∇·(∇u + ∇uᵀ) + C (u - v_wall) = v, where v has all other forces
and C is the drag of `boundaries`. Conjugate gradients leave a share of their first error, which
from v would be a share of g dt, at any viscosity. So each connected body's best rigid motion is
found first. Its viscous force is zero and is never computed, so no rounding is multiplied by ν dt.
What is left to solve for is the deformation, which comes out to a share of itself.
"""

import copy
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, fixed_sum
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import Scalar, add_scaled, value_of
from volfluid.solvers.liquid.liquid_bodies import LiquidBodies
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.thick.boundaries import Boundaries, normal_drag_impulse
from volfluid.solvers.sph.workspace import SphContext


class Flow(NamedTuple):
    """The particles' motion after viscosity."""

    velocities: Tensor  # (N, 3)
    deformation: Tensor  # (N, 3) the velocities less each body's rigid motion
    density_rate: Tensor  # (N,) Dρ/Dt, with the walls' part
    wall_impulse: Tensor  # (N,) the normal viscous stress on the walls, times dt
    curving: Tensor | None  # as `WallFriction` has it


def apply_implicit_viscosity(
    sph: SphContext,
    solids: SolidCoupling | None,
    diffusion: Scalar,
    predicted: Tensor,
    internal: Tensor,
) -> Flow:
    """Let viscosity act on the (N, 3) `predicted` velocities, and on the free `solids`.

    The `diffusion` is the viscosity times the step's length. The `internal` are (N, 3) further
    impulses, which may deform a body but not push or turn it.
    """
    particles = sph.state.particles
    boundaries = Boundaries(sph, solids, diffusion)
    labels = boundaries.joined_by_free_solids(sph.operators.components())
    bodies = LiquidBodies(particles.positions, labels, boundaries)

    rigid = bodies.respond(predicted, sph.dt)
    drag = boundaries.pull - boundaries.resistance(rigid[boundaries.rows])
    unbalanced = predicted - rigid + bodies.balanced(internal)
    unbalanced = add_rows(unbalanced, boundaries.rows, drag).to(predicted)
    last_deformation = bodies.deforming_part(particles.velocities).to(predicted)
    deformation = _deformation(sph, boundaries, diffusion, unbalanced, last_deformation)

    exact_velocities = rigid + deformation
    boundaries.react(exact_velocities)
    velocities = exact_velocities.to(predicted)

    no_walls = torch.zeros_like(predicted)
    among_particles = sph.operators.density_rate(Smoothing.CUBIC, deformation, no_walls)
    wall_rate = boundaries.density_rate(velocities)
    wall_impulse = normal_drag_impulse(sph.contact, diffusion, wall_rate)
    density_rate = among_particles + wall_rate
    return Flow(velocities, deformation, density_rate, wall_impulse, boundaries.curving)


def _deformation(
    sph: SphContext, boundaries: Boundaries, diffusion: Scalar, impulses: Tensor, last: Tensor
) -> Tensor:
    """Return the (N, 3) velocities that `impulses` give, starting from a multiple of the `last`."""
    # A copy, since a gradient calls `matrix` again when later steps have other neighbours.
    operators = copy.copy(sph.operators)
    rows = boundaries.rows

    def matrix(u: Tensor) -> Tensor:
        in_the_open = add_scaled(u, -diffusion, operators.viscous_force(Smoothing.CUBIC, u))
        return add_rows(in_the_open, rows, boundaries.resistance(u.index_select(0, rows)))

    # The multiple is that which leaves the least error. Above 1 it might only magnify rounding.
    impulses_of_last = matrix(last)
    with torch.no_grad():
        curvature = fixed_sum(last * impulses_of_last)
        multiple = (fixed_sum(last * impulses) / curvature.clamp_min(1e-30)).clamp(0, 1)
    residual = impulses - multiple * impulses_of_last

    # Between moving walls the residual grows with ν dt, and unscaled its squares could overflow.
    scale = 1 + value_of(diffusion)
    change, _ = sph.workspace.viscous_solver.solve(matrix, residual / scale)
    return multiple * last + scale * change
