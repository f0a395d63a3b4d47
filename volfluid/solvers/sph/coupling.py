"""The exchange of momentum between SPH particles and moving solids, during one step.

Lengths are in particle spacings, and a particle's mass is 1. An impulse is a pressure times the
step's length. A wrench is a force and a torque, as six numbers.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, dot, symmetric_times, unit
from volfluid.core.pytorch.transfer import ReadBackBatch, upload_like
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.forces import accelerate_bodies
from volfluid.solvers.model import BodyModel, Model
from volfluid.solvers.rigid.bodies import inverse_masses
from volfluid.solvers.state import State
from volfluid.solvers.walls.reference import WallContact

# The liquid that sticks to a solid counts this many times its mass against the drag. That is a
# margin for the rotation: drag on all of a ball slows its spin 5/3 times as fast as its motion.
_ADDED_MASS_FACTOR = 3


class SolidCoupling:
    """The moving solids as the particles that touch them see them.

    A free solid answers to the pressure inside the solve, and not after it, so even a very light
    one is stable. Each stage of a step that is given this object adds its reaction to it, and later
    stages see the changed twists. Those changes are pending on the device until `queue_reaction`
    brings them to `bodies`, with a read-back that the solver makes anyway.

    A particle is coupled to one moving solid only, that of `WallContact.moving_solid`. For its
    pressure, any other that it touches counts as being at rest, and gets no reaction. Its drag is
    one sum over all no-slip walls, and all of that acts between it and the one moving solid.

    Attributes:
        bodies: the solids, without the changes that are still pending.
    """

    def __init__(
        self, model: BodyModel, state: State, contact: WallContact, touching_count: int
    ) -> None:
        positions = state.particles.positions
        self.bodies = state.bodies
        self._particle_count = len(positions)

        # For each of the T particles that touch a moving solid.
        self._rows = (contact.moving_solid >= 0).nonzero_static(size=touching_count).flatten()
        self._solid = contact.moving_solid[self._rows].long()
        touching = positions[self._rows]
        self._arm = touching - upload_like(self.bodies.centres, positions)[self._solid]
        self._gradient = contact.moving_gradient[self._rows]
        self._unit_wrench = self._wrench(self._gradient)  # that an impulse of 1 exerts
        self._deformation = self._deformation_velocity(model, touching)

        # For each solid.
        self._inverse_mass = upload_like(inverse_masses(model, self.bodies.obstacles), positions)
        self._pending_change = positions.new_zeros(self.bodies.twists.shape)
        self._uploaded_twists = np.zeros_like(self.bodies.twists)
        self._device_twists = torch.zeros_like(self._pending_change)

    # What the liquid feels

    def density_loss_rate(self, impulse: Tensor | None = None) -> Tensor:
        """Return the (N,) w·v_solid that the solids' motion takes off Dρ/Dt.

        It is positive where a solid draws back. The free solids yield to a trial `impulse` first,
        which leaves them unchanged.
        """
        rate = (self._unit_wrench * self._twists_after(impulse)[self._solid]).sum(1)
        if self._deformation is not None:
            rate = rate + dot(self._gradient, self._deformation)
        return self._to_particles(rate)

    def diagonal(self) -> Tensor:
        """Return the solids' (N,) part of the pressure matrix's diagonal.

        With J the particles' unit wrenches and M the solids' mass matrix, the impulses k change the
        `density_loss_rate` by J M⁻¹ Jᵀ k. This is |J| |M⁻¹| |J|ᵀ 1, a bound on each row's sum.
        """
        total_wrench = self._sum_per_solid(self._unit_wrench.abs())  # (S, 6)
        response = (self._inverse_mass.abs() * total_wrench[:, None]).sum(2)  # (S, 6)
        return self._to_particles((self._unit_wrench.abs() * response[self._solid]).sum(1))

    def wall_velocity(self) -> Tensor:
        """Return the (N, 3) velocity of the solid at each particle that touches one, or zero."""
        linear, angular = self._twists_after(None)[self._solid].split(3, 1)
        if self._deformation is not None:
            linear = linear + self._deformation
        return self._to_particles(linear + torch.linalg.cross(angular, self._arm))

    # What the solids feel

    def apply_external_forces(self, model: Model, state: State, control: Control) -> None:
        """Let gravity and inertia act on the free solids, as far as their contacts allow."""
        self.bodies = accelerate_bodies(model, replace(state, bodies=self.bodies), control)

    def apply_pressure(self, impulse: Tensor) -> None:
        """Let an (N,) pressure `impulse` act on the free solids."""
        self._pending_change = self._pending_after(impulse).detach()

    def apply_stress(self, impulse: Tensor) -> None:
        """As `apply_pressure`, for an impulse of (N, 6) symmetric tensors."""
        forces = symmetric_times(impulse[self._rows], self._gradient)
        self.apply_impulses(self._sum_per_solid(self._wrench(forces)))

    def apply_impulses(self, impulses: Tensor) -> None:
        """Let (S, 6) `impulses` act on the free solids. The others take no notice.

        Each is a force and a torque about the solid's `position`, times the step's length.
        """
        change = (self._inverse_mass * impulses[:, None]).sum(2)
        self._pending_change = self._pending_change + change.detach()

    def apply_drag(self, drag: Tensor, velocities: Tensor) -> None:
        """Give the free solids the momentum that the particles lost: `drag` x (v - v_wall)."""
        lost = (drag[:, None] * (velocities - self.wall_velocity()))[self._rows]
        # As in an implicit step, the liquid that sticks to a solid adds to its mass.
        added_mass_ratio = self._sum_per_solid(drag[self._rows]) * self._inverse_mass[:, 0, 0]
        mass_factor = 1 + _ADDED_MASS_FACTOR * added_mass_ratio[:, None]
        change = self._twist_change(self._wrench(lost)) / mass_factor
        self._pending_change = self._pending_change + change.detach()

    def queue_reaction(self, impulse: Tensor | None, batch: ReadBackBatch) -> Callable[[], None]:
        """Put the pending changes of the twists, and those from a last `impulse`, in the `batch`.

        Return a function that reads them back and adds them to `bodies`. Nothing changes until it
        is called, so a solve that has not converged may drop it.
        """
        read_change = batch.add(self._pending_after(impulse))

        def apply_reaction() -> None:
            self.bodies = replace(self.bodies, twists=self.bodies.twists + read_change())
            self._pending_change = torch.zeros_like(self._pending_change)

        return apply_reaction

    # Between particles and solids

    def _deformation_velocity(self, model: BodyModel, touching: Tensor) -> Tensor | None:
        """Return the (T, 3) velocity that the solids' change of shape adds, if any changes."""
        total = None
        for index in model.morphs:
            outward_speed = self.bodies.obstacles.solids[index].growth(touching)
            if outward_speed is not None:
                own_speed = torch.where(self._solid == index, outward_speed, 0.0)
                velocity = -unit(self._gradient) * own_speed[:, None]
                total = velocity if total is None else total + velocity
        return total

    def _wrench(self, forces: Tensor) -> Tensor:
        return torch.cat([forces, torch.linalg.cross(self._arm, forces)], 1)

    def _sum_per_solid(self, values: Tensor) -> Tensor:
        zeros = values.new_zeros((len(self._inverse_mass), *values.shape[1:]))
        return add_rows(zeros, self._solid, values)

    def _to_particles(self, values: Tensor) -> Tensor:
        zeros = values.new_zeros((self._particle_count, *values.shape[1:]))
        return zeros.index_copy(0, self._rows, values)

    def _twist_change(self, wrenches: Tensor) -> Tensor:
        """Return the (S, 6) change of the twists, for the particles' (T, 6) `wrenches`."""
        return (self._inverse_mass * self._sum_per_solid(wrenches)[:, None]).sum(2)

    def _pending_after(self, impulse: Tensor | None) -> Tensor:
        if impulse is None:
            return self._pending_change
        return self._pending_change + self._twist_change(
            impulse[self._rows, None] * self._unit_wrench
        )

    def _twists_after(self, impulse: Tensor | None) -> Tensor:
        """Return the solids' (S, 6) twists on the device, with the pending changes."""
        if not np.array_equal(self.bodies.twists, self._uploaded_twists):
            self._uploaded_twists = self.bodies.twists
            self._device_twists = upload_like(self.bodies.twists, self._unit_wrench)
        return self._device_twists + self._pending_after(impulse)
