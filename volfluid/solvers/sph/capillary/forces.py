"""What a step does with its `Capillarity`. Lengths are in particle spacings."""

import torch
from torch import Tensor

from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import add_scaled, value_of
from volfluid.solvers.liquid.solver import Capillarity
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.viscosity import apply_wall_drag, needs_implicit_viscosity
from volfluid.solvers.sph.workspace import SphContext

# Particles jostle under the cohesion pressure, and a drop would shimmer. A hyperviscosity of this
# times √σ damps that, and leaves waves alone. The Laplacian's eigenvalues reach 8, so an explicit
# step of the greatest capillary length is stable up to 0.1.
_HYPERVISCOSITY = 0.067


def line_wall_velocity(sph: SphContext, solids: SolidCoupling | None) -> Tensor | float:
    """Return the (N, 3) velocity of the walls, to which a contact line's friction brings it."""
    if solids is None:
        return 0.0
    of_solids = solids.wall_velocity(solids.wall_share)
    still_velocity = sph.control.still_velocity
    if still_velocity is None:
        return of_solids
    return torch.where(sph.contact.moving_solid[:, None] >= 0, of_solids, still_velocity)


def apply_capillarity(
    sph: SphContext, capillarity: Capillarity, solids: SolidCoupling | None, velocities: Tensor
) -> Tensor:
    """Return the (N, 3) `velocities` after the capillary forces. The `solids` get the reaction.

    Friction comes first. It must not slow the attraction, which pressure has yet to balance.
    """
    velocities = _damp_shimmer(sph, velocities)

    drag = sph.dt * capillarity.line_drag
    velocities = apply_wall_drag(velocities, drag, line_wall_velocity(sph, solids))

    if solids and capillarity.wrenches is not None:
        velocities = solids.apply_drag(drag, velocities, solids.wall_share)
        solids.apply_impulses(sph.dt * capillarity.wrenches)
    velocities = _part_strays(sph, capillarity, velocities)
    return velocities + sph.dt * capillarity.acceleration


def _part_strays(sph: SphContext, capillarity: Capillarity, velocities: Tensor) -> Tensor:
    if not value_of(sph.model.surface_tension):  # the cubic spline's slopes may then be unknown
        return velocities
    impulse = sph.dt * capillarity.stray_pressure
    no_walls = torch.zeros_like(velocities)
    return sph.operators.apply_pressure(Smoothing.CUBIC, velocities, impulse, no_walls)


def _damp_shimmer(sph: SphContext, velocities: Tensor) -> Tensor:
    tension = sph.model.surface_tension
    if not value_of(tension) or needs_implicit_viscosity(sph):
        return velocities
    laplacian = sph.operators.laplacian(Smoothing.CUBIC, velocities)
    biharmonic = sph.operators.laplacian(Smoothing.CUBIC, laplacian)
    return add_scaled(velocities, -_HYPERVISCOSITY * tension**0.5 * sph.dt, biharmonic)
