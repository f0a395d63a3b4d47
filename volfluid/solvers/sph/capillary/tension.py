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

from volfluid.core.maths.tensors import smoothstep
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.transfer import ReadBackBatch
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

# The drag on a contact line, for each length and speed, in Pa s. It stands for the flow in a wedge
# that is far thinner than a particle, and lets a raindrop run down a pane at about 0.1 m/s.
_LINE_FRICTION = 0.1
# The air in the kernels of the particles that touch a wall, along one spacing of a line at 90°.
_AIR_PER_LENGTH = 0.09


class SurfaceTension:
    """Finds the capillary forces, with neighbour lists of its own for the wide kernel."""

    def __init__(self, model: Model, *, differentiable: bool) -> None:
        self._operators = make_operators(model.backend, differentiable=differentiable)
        self._wetting = Wetting(model, differentiable=differentiable)

    def capillarity(self, model: Model, state: State, contact: WallContact) -> Capillarity:
        """Return the forces on a state's particles. Their `contact` is that of the pressure."""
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
        suction = -cohesion / COHESION_WIDENING**4 * (1 + cost_of_air)
        zeros = torch.zeros_like(positions)
        by_liquid = operators.apply_pressure(Smoothing.CUBIC, zeros, suction[order], zeros)
        by_walls, wrenches = adhesion.pull(cohesion * grip, cohesion * cost_of_air)

        squeeze = 2 * (density - _SURFACE_DENSITY) + grip * adhesion.potential
        return Capillarity(
            acceleration=_unsorted(by_liquid, order) + by_walls,
            pressure=cohesion * squeeze.clamp_min(0),
            line_drag=_contact_line_drag(model, contact, air),
            wrenches=wrenches,
        )


def _unsorted(values: Tensor, order: Tensor) -> Tensor:
    """Put values that are in an `order` back into the particles' own."""
    return torch.empty_like(values).index_copy(0, order, values)


def _contact_line_drag(model: Model, contact: WallContact, air: Tensor) -> Tensor:
    """Return the (N,) drag, per second, on particles that touch both a wall and the `air`.

    A flatter wedge has more such particles, and so more friction, as a real one has.
    """
    friction = _LINE_FRICTION / model.settings.fluid.density / model.spacing**2
    return torch.where(contact.density > 0, friction / _AIR_PER_LENGTH * air, 0.0)
