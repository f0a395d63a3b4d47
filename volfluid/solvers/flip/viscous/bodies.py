"""The connected bodies of thick liquid, and the balance of a pressure on each.

A pressure can push or turn a body only through the walls that it touches. The grid's errors leave
a few percent besides. In thin liquid that does no harm, but a lump of paste would crawl along a
floor with slip, or weigh less than it should.
"""

from functools import partial

import torch
from torch import Tensor

from volfluid.core.maths.components import begin_round, flatten_trees, hook, lowest_connected
from volfluid.core.maths.iteration import Lookahead
from volfluid.core.pytorch.transfer import upload
from volfluid.core.runtime import Cost, Floats, Ints, kernel, qd, schedule
from volfluid.solvers.flip.solids.coupling import bears_loads
from volfluid.solvers.flip.stencils import Stencils
from volfluid.solvers.flip.viscous.drag import WallDrag
from volfluid.solvers.flip.viscous.inviscid import InviscidStep
from volfluid.solvers.grid.blocks import LANES
from volfluid.solvers.liquid.liquid_bodies import JOINED, LiquidBodies
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.twists import cross

# A wall with this ν dt holds any body in every direction in which it drags at all.
_FIRM_DIFFUSION = 1e6


@kernel
def _join_corners(stencils: Stencils, parent: Ints, status: Floats) -> None:
    """Hook the trees of each element's corners to the lowest of them, and flatten the trees."""
    count = begin_round(parent, status)
    schedule(Cost.LIGHT)
    for cell in range(count):
        if stencils.starts[cell + 1] > stencils.starts[cell]:
            corners = stencils.corners[cell]
            roots = qd.Vector([parent[corners[k]] for k in qd.static(range(LANES))])
            lowest = roots.min()
            for lane in qd.static(range(LANES)):
                hook(parent, status, corners[lane], roots[lane], lowest)
    flatten_trees(parent, count)


def body_labels(stencils: Stencils, lookahead: Lookahead) -> Tensor:
    """Return a (P,) label that is the same for particles whose elements hang together."""
    join = partial(_join_corners, stencils)
    labels = lowest_connected(len(stencils.corners), stencils.starts.device, join, lookahead)
    return labels.index_select(0, stencils.bins)


def _joined(labels: Tensor, rows: Tensor, joins: Tensor) -> Tensor:
    """Give the label `JOINED` to each body that has a pair which `joins`, of those with `rows`."""
    touched = torch.where(joins, labels[rows], JOINED)
    return torch.where(torch.isin(labels, touched), JOINED, labels)


class ThickBodies:
    """The bodies of one step.

    Attributes:
        rigid: solves for their rigid motions.
    """

    def __init__(
        self, model: Model, step: InviscidStep, labels: Tensor, drag: WallDrag, diffusion: float
    ) -> None:
        """The `drag` is that of the `diffusion`, which is the viscosity times the step's length."""
        state = step.result.state
        positions = state.particles.positions
        self._firmness = _FIRM_DIFFUSION / diffusion
        if model.bodies.any_free:
            labels = _joined(labels, drag.rows, drag.with_free_solid)
        self.rigid = LiquidBodies(positions, labels, drag)

        # The pressure on free and named solids is known, so they leave no doubt, as other walls do.
        self._on_known_solids = None
        if step.solids:
            is_known = drag.of_pairs(bears_loads(model)) > 0
            labels = _joined(labels, drag.rows, is_known)
            self._on_known_solids = LiquidBodies(positions, labels, drag.without(is_known))
            self._centres = upload(state.bodies.centres, positions.device, torch.float64)

    def balanced(self, on_particles: Tensor, on_solids: Tensor | None) -> Tensor:
        """Return a pressure's (N, 3) impulses, less what no wall accounts for, in float64.

        It has the (S, 6) impulses `on_solids`, if any is free or named.
        """
        impulses = on_particles - self.rigid.unresisted_part(on_particles, self._firmness)
        if self._on_known_solids is None or on_solids is None:
            return impulses
        forces, torques = on_solids.double().split(3, 1)
        reaction = torch.cat([forces, torques + cross(self._centres, forces)], 1).sum(0)
        return impulses - self._on_known_solids.unresisted_part(impulses, self._firmness, reaction)
