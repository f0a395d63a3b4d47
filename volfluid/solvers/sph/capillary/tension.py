"""Surface tension and wetting, from an energy. Lengths are in particle spacings.

Particles attract each other, as molecules do. With c the density under a wide kernel, and U the
potential of the walls from `wetting`, the energy is

    E = K Σ (1 - c_i + f_i - g_i U_i).

A particle at a surface lacks neighbours, so E goes with the area, and K with the tension σ. The
forces are E's exact gradient. They keep momentum, and need no normal and no curvature.

f and g are functions of the share of air in a particle's kernel, and mend what is thinner than that
kernel. Without f, a sheet one particle thick would have only 0.4 of the tension of its two sides.
The *grip* g falls from 1 as the air rises. Particles crowd at a free surface, so a thin film would
gain more from a wall than its volume should, and creep out from under a drop.

The attraction squeezes all of the liquid, by a *cohesion pressure* of about K. A solver's pressure
includes that, and a `State`'s does not. So liquid can hang from a ceiling or stand in a capillary,
where its pressure is below the air's, although the solver's own only pushes.
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot, length, smoothstep, unit
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solvers.liquid.line_friction import line_friction
from volfluid.solvers.liquid.solver import Capillarity
from volfluid.solvers.model import Model
from volfluid.solvers.sph.capillary.wetting import COHESION_WIDENING, Wetting
from volfluid.solvers.sph.operators.backends import make_operators
from volfluid.solvers.state import State
from volfluid.solvers.walls.reference import WallContact

# K over σ. Across a flat surface of a continuum, 1 - c integrates to a quarter of the kernel's mean
# radius, which gives 2.26. Particles lie in layers there, and by Rayleigh's period need less.
COHESION = 1.98
_SURFACE_DENSITY = 0.49  # the c with no cohesion pressure: ½, less what the crowded surface adds

# The share of air in a particle's kernel is 1 - c - λ. Uneven packing explains this much of it.
_FALSE_AIR = 0.05
_HALF_GRIP_AIR = 0.3  # beyond that. A film up to two particles thick then loses its advantage.
# The slope of f rises from 0 at a flat surface's air to this at that of a sheet one particle thick.
_SHEET_GAIN = 1.5
_SHEET_AIR_RANGE = 0.42, 0.62

# Two or three particles never reach the rest density, so the attraction would merge them into one
# point. This pressure, over σ, is twice what a pair needs to stay apart. It fades out over these c,
# of which three particles have at most 0.12, and the rim of a sheet one particle thick has 0.24.
_STRAY_PRESSURE = 0.3
_STRAY_DENSITIES = 0.12, 0.2

# The inward pull along the wall on the particles of one spacing of a contact line at 90°, over K.
# It is 1.5 times that at 40° and half at 130°, so a flatter wedge drags more, as a real one does.
_PULL_PER_LENGTH = 0.83
_FALSE_PULL = 0.03  # on one particle, over K, that uneven packing explains


class SurfaceTension:
    """Finds the capillary forces, with neighbour lists of its own for the wide kernel."""

    def __init__(self, model: Model, *, differentiable: bool) -> None:
        self._operators = make_operators(model.backend, differentiable=differentiable)
        self._wetting = Wetting(model, differentiable=differentiable)

    def capillarity(
        self, model: Model, state: State, contact: WallContact, slip: Tensor
    ) -> Capillarity:
        """Return the forces on a state's particles.

        Their `contact` is that of the pressure, and `slip` their (N, 3) velocity past their walls.
        """
        operators = self._operators
        positions = state.particles.positions
        cohesion = COHESION * model.surface_tension

        batch = ReadBackBatch()
        adhesion = self._wetting.adhesion(state, batch)

        # The usual kernel on shrunken positions is a wider one on the true ones. Its sums are then
        # too great by the widening to the third power, and its gradients to the fourth.
        order = operators.sort(positions / COHESION_WIDENING)[0].long()
        operators.list_pairs(batch)
        density = _unsorted(operators.density(Smoothing.CUBIC), order) / COHESION_WIDENING**3

        # The grip, and how much more f and g make a particle's air cost.
        air = (1 - _FALSE_AIR - density - adhesion.fill).clamp_min(0)
        exposure = air / _HALF_GRIP_AIR
        grip = 1 / (1 + exposure**2)
        through_grip = adhesion.potential * grip**2 * exposure * (2 / _HALF_GRIP_AIR)
        cost_of_air = through_grip + _SHEET_GAIN * smoothstep(air, *_SHEET_AIR_RANGE)

        # dE/dc acts between neighbours as a pressure does, and is negative.
        suction = -(1 + cost_of_air) / COHESION_WIDENING**4
        zeros = torch.zeros_like(positions)
        pull = operators.apply_pressure(Smoothing.CUBIC, zeros, suction[order], zeros)
        pull = _unsorted(pull, order)
        by_walls, wrenches = adhesion.pull(cohesion * grip, cohesion * cost_of_air)

        away_from_air = pull + 2 * adhesion.fill_gradient  # as if the walls were liquid
        squeeze = 2 * (density - _SURFACE_DENSITY) + grip * adhesion.potential
        stray_share = 1 - smoothstep(density, *_STRAY_DENSITIES)
        return Capillarity(
            acceleration=cohesion * pull + by_walls,
            pressure=cohesion * squeeze.clamp_min(0),
            wall_fill=adhesion.fill,
            stray_pressure=_STRAY_PRESSURE * model.surface_tension * stray_share,
            line_drag=_contact_line_drag(model, contact, away_from_air, slip),
            wrenches=wrenches,
        )


def _unsorted(values: Tensor, order: Tensor) -> Tensor:
    """Put values that are in an `order` back into the particles' own."""
    return torch.empty_like(values).index_copy(0, order, values)


def _contact_line_drag(model: Model, contact: WallContact, pull: Tensor, slip: Tensor) -> Tensor:
    """Return the (N,) drag of the contact lines, per second.

    A particle lies on one if it touches a wall, and the `pull` away from the air runs along it.
    The force on a fast line levels off at σ, as the surface then lies flat along the wall.
    """
    normal = unit(contact.gradient)
    along_wall = pull - dot(pull, normal)[:, None] * normal
    line_length = (length(along_wall) - _FALSE_PULL).clamp_min(0) / _PULL_PER_LENGTH

    friction = line_friction(model)
    tension = model.surface_tension
    levelled = friction * tension / (tension + friction * length(slip))
    return torch.where(contact.density > 0, levelled * line_length, 0.0)
