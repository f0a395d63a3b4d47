"""Explicit viscosity, and the limit beyond which `thick` takes over. Lengths are in spacings.

The drag of walls with no slip is always implicit. The free `solids` get its reaction.
"""

import math

from torch import Tensor

from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import add_scaled, value_of
from volfluid.solvers.model import Model
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.workspace import SphContext

# The discrete Laplacian's eigenvalues are below about 8 per spacing², so an explicit step with
# viscosity x dt under this bound is stable.
EXPLICIT_LIMIT = 0.15
# Explicit substeps in one step. A step that would need more takes the implicit solve, which costs
# about three times as much as a whole step without it.
_MAX_SUBSTEPS = 3
# A viscosity of this times the reference speed would need more substeps, in a step that moves a
# particle by 0.75 spacings at that speed. Shorter steps do not make up for it: explicit viscosity
# slows a body's spin as fast as it damps a flow.
_THICK_VISCOSITY = 0.6
_NOTICEABLE_DIFFUSION = 2e-3  # viscosity x dt; water stays far below it, and is spared a pass


def is_thick(model: Model) -> bool:
    """Tell whether a liquid takes the implicit solve in every step, however short."""
    return value_of(model.viscosity) > _THICK_VISCOSITY * model.scales.reference_speed


def needs_implicit_viscosity(sph: SphContext) -> bool:
    """Tell whether the liquid is thick, or explicit substeps would be too many for this step."""
    return is_thick(sph.model) or value_of(sph.viscosity) * sph.dt > _MAX_SUBSTEPS * EXPLICIT_LIMIT


def first_substep_limit(sph: SphContext) -> float:
    """Return the greatest viscosity that the first explicit substep of a step may apply."""
    return EXPLICIT_LIMIT / sph.dt


def _any_wall_sticks(sph: SphContext) -> bool:
    obstacles = sph.state.bodies.obstacles
    all_slip = obstacles.tank_slips and all(obstacle.slips for obstacle in obstacles.solids)
    return not all_slip


def walls_drag_noticeably(sph: SphContext) -> bool:
    """Tell whether walls take more than about 1 % of a particle's velocity in this step."""
    return _any_wall_sticks(sph) and value_of(sph.model.viscosity) * sph.dt > _NOTICEABLE_DIFFUSION


def apply_wall_drag(velocities: Tensor, drag: Tensor, wall_velocity: Tensor | float) -> Tensor:
    """Return the (N, 3) `velocities` after an implicit step of drag toward the walls' velocity.

    The (N,) `drag` is a rate times the step's length.
    """
    drag = drag[:, None]
    return (velocities + drag * wall_velocity) / (1 + drag)


def apply_explicit_viscosity(
    sph: SphContext,
    solids: SolidCoupling | None,
    kernel: Smoothing,
    velocities: Tensor,
    acceleration: Tensor,
) -> Tensor:
    """Return the (N, 3) `velocities` after viscosity, in up to three substeps.

    The caller gives the `acceleration` of the first, for the viscosity up to `first_substep_limit`.
    The further substeps apply what lies beyond that.
    """
    velocities = velocities.add(acceleration, alpha=sph.dt)

    diffusion = sph.viscosity * sph.dt
    further_substeps = math.ceil(value_of(diffusion) / EXPLICIT_LIMIT) - 1
    for _ in range(further_substeps):
        laplacian = sph.operators.laplacian(kernel, velocities)
        velocities = add_scaled(
            velocities, (diffusion - EXPLICIT_LIMIT) / further_substeps, laplacian
        )

    if _any_wall_sticks(sph):
        # The drag goes by the liquid's true viscosity, and not by the solver's least.
        drag = sph.model.viscosity * sph.dt * sph.contact.drag
        wall_velocity = solids.wall_velocity() if solids else 0.0
        velocities = apply_wall_drag(velocities, drag, wall_velocity)
        if solids:
            velocities = solids.apply_drag(drag, velocities)
    return velocities
