"""Viscous drag between particles and solids that may yield to it. Lengths are in spacings.

A wall pulls a particle toward its own velocity. Over a step that is the impulse C (v_wall - u), for
the particle's new velocity u and a symmetric 3 x 3 *drag* C. Free solids yield to those impulses
within the same step, so their new twists are eliminated from the system by a Schur complement.

A *pair* is a particle and a wall near it. The drags of P pairs are (3, P, 3), column by column.
"""

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import upload
from volfluid.solids.transforms import Array
from volfluid.solvers.rigid.twists import total_wrenches, twist_velocities, unit_motions


def drag_times(columns: Tensor, u: Tensor) -> Tensor:
    """Multiply (..., P, 3) vectors by the 3 x 3 matrices whose `columns` are (3, P, 3)."""
    product = columns[0] * u[..., 0:1]
    product = product.addcmul(columns[1], u[..., 1:2])
    return product.addcmul(columns[2], u[..., 2:3])


class YieldingSolids:
    """How solids answer the drag of particles that slip past them, in float64."""

    def __init__(self, drag: Tensor, arms: Tensor, solid: Tensor, inverse_mass: Array) -> None:
        """Each pair has a `drag`, an arm and a `solid`. The last argument is a `BodyResponse`'s."""
        self._drag = drag
        self._arms = arms
        self._solid = solid
        self._solid_count = len(inverse_mass) // 6
        self._inverse_mass = upload(inverse_mass, arms.device, torch.float64)

        # The liquid that a solid drags along adds to its mass. So of the impulses that it would
        # get if it did not yield, it gets (I + Jᵀ C J M⁻¹)⁻¹ times as much.
        blocks = self._wrenches(unit_motions(arms)).movedim(0, 2)  # (S, 6, 6)
        per_solid = self._inverse_mass.view(self._solid_count, 1, 6, -1)
        added = (blocks[..., None] * per_solid).sum(2).flatten(0, 1)
        identity = torch.eye(len(added), dtype=added.dtype, device=added.device)
        self._received_share: Tensor = torch.linalg.inv_ex(identity + added).inverse

    def impulses(self, slip: Tensor) -> Tensor:
        """Return the (..., 6 S) drag on the solids, for a (..., P, 3) `slip` before they yield."""
        return (self._received_share * self._wrenches(slip).flatten(-2)[..., None, :]).sum(-1)

    def gained_velocities(self, slip: Tensor) -> Tensor:
        """Return the (..., P, 3) velocities that the solids gain from that drag."""
        twists = (self._inverse_mass * self.impulses(slip)[..., None, :]).sum(-1)
        of_pairs = twists.unflatten(-1, (-1, 6)).index_select(-2, self._solid)
        return twist_velocities(of_pairs, self._arms)

    def _wrenches(self, slip: Tensor) -> Tensor:
        """Return the (..., S, 6) drag on solids that do not yield."""
        forces = drag_times(self._drag, slip)
        return total_wrenches(forces, self._arms, self._solid, self._solid_count)
