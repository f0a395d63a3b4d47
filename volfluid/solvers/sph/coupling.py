"""The exchange of momentum between SPH particles and moving solids, during one step.

Lengths are in particle spacings, and a particle's mass is 1. An impulse is a pressure times the
step's length. A wrench is a force and a torque, as six numbers. A *pair* is a particle and a moving
solid that it touches, so a particle between two solids is in two pairs.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import (
    add_rows,
    dot,
    length,
    symmetric_outer,
    symmetric_times,
    unit,
)
from volfluid.core.pytorch.transfer import ReadBackBatch, upload_like
from volfluid.solids.obstacles import Obstacles
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.forces import accelerate_bodies
from volfluid.solvers.model import BodyModel, Model
from volfluid.solvers.rigid.bodies import resisted_change
from volfluid.solvers.rigid.twists import cross, point_wrenches, total_wrenches
from volfluid.solvers.state import State
from volfluid.solvers.walls.reference import (
    CLEARANCE,
    PROFILE_STEPS,
    STAND_OFF,
    SolidContact,
    WallContact,
    Walls,
)

# A particle this near to a solid has struck it. The margin is for one that has slid on since.
_STRUCK = CLEARANCE + STAND_OFF + 0.05
_TINY = 1e-12  # keeps a share of nothing at 0


class SolidPairs(NamedTuple):
    """All P pairs of a particle and a moving solid that it touches."""

    rows: Tensor  # (P,) the particles, in rising order
    contact: SolidContact
    of_all_walls: WallContact  # for all N particles


def list_solid_pairs(
    walls: Walls,
    obstacles: Obstacles,
    positions: Tensor,
    profile: Tensor,
    contact: WallContact,
    count: int,
) -> SolidPairs:
    """List the pairs. Their `count` is the sum of the `contact`'s `moving_count`."""
    numbers = torch.arange(count, device=positions.device)
    rows = torch.searchsorted(contact.moving_count.cumsum(0), numbers, right=True)
    rank = (numbers - torch.searchsorted(rows, rows)).int()
    of_solids = walls.solid_contact(obstacles, positions[rows], rank, profile)
    return SolidPairs(rows, of_solids, contact)


def any_may_strike(contact: WallContact, profile: Tensor) -> Tensor:
    """Tell whether any particle may be near enough to a moving solid for `stop_strikes`."""
    least_density = float(profile[math.ceil(_STRUCK * PROFILE_STEPS), 0])
    return ((contact.density > least_density) & (contact.moving_solid >= 0)).any()


class SolidCoupling:
    """The moving solids as the particles that touch them see them.

    A free solid answers to the pressure inside the solve, and not after it, so even a very light
    one is stable. Each stage of a step that is given this object adds its reaction to it, and later
    stages see the changed twists. Those reactions are pending on the device until `queue_reaction`
    brings them to `bodies`, with a read-back that the solver makes anyway.

    Attributes:
        bodies: the solids, without the reactions that are still pending.
        rows: (P,) the particle of each pair.
        solid: (P,) its solid.
        distance: (P,) as `SolidContact` has it.
        arm: (P, 3) from that solid's position to the particle.
        response: how the solids yield in this step.
        inverse_mass: (6 S, 6 S) that of the `response`, on the device.
    """

    def __init__(self, model: Model, state: State, control: Control, pairs: SolidPairs) -> None:
        positions = state.particles.positions
        self.bodies = state.bodies
        self._dt = control.dt
        self._no_rate = positions.new_zeros(len(positions))

        # For each pair.
        self._pairs = pairs
        self.rows = pairs.rows
        self.solid = pairs.contact.solid.long()
        self.distance = pairs.contact.distance
        touching = positions[self.rows]
        self.arm = touching - upload_like(self.bodies.centres, positions)[self.solid]
        self._gradient = pairs.contact.gradient
        self._unit_wrench = point_wrenches(self._gradient, self.arm)  # that an impulse of 1 exerts
        self._deformation = self._deformation_velocity(model.bodies, touching)

        # For each solid.
        self.response = accelerate_bodies(model, state, control)
        self.inverse_mass = upload_like(self.response.inverse_mass, positions)
        self._blocks = self.inverse_mass.view(2 * self.bodies.twists.shape)
        self._pending = positions.new_zeros(self.bodies.twists.shape)
        self._received = np.zeros_like(self.bodies.twists)  # the impulses read back so far
        self._any_free = model.bodies.any_free
        self._uploaded_twists = np.zeros_like(self.bodies.twists)
        self._device_twists = torch.zeros_like(self._pending)

    # What the liquid feels

    def density_loss_rate(self, impulse: Tensor | None = None) -> Tensor:
        """Return the (N,) w·v_solid that the solids' motion takes off Dρ/Dt.

        It is positive where a solid draws back. The free solids yield to a trial `impulse` first,
        which leaves them unchanged.
        """
        rate = torch.linalg.vecdot(self._unit_wrench, self.twists(impulse)[self.solid])
        if self._deformation is not None:
            rate = rate + dot(self._gradient, self._deformation)
        return add_rows(self._no_rate, self.rows, rate)

    def diagonal(self) -> Tensor:
        """Return the solids' (N,) part of the pressure matrix's diagonal.

        With J the particles' unit wrenches and M the solids' mass matrix, the impulses k change the
        `density_loss_rate` by J M⁻¹ Jᵀ k. This is |J| |M⁻¹| |J|ᵀ 1, a bound on each row's sum.
        """
        magnitudes = self._unit_wrench.abs()
        response = _times(self._blocks.abs(), self.sum_per_solid(magnitudes))
        return self.sum_per_particle((magnitudes * response[self.solid]).sum(1))

    def twists(self, impulse: Tensor | None = None) -> Tensor:
        """Return the solids' (S, 6) twists, after the pending reactions and a trial `impulse`."""
        if not np.array_equal(self.bodies.twists, self._uploaded_twists):
            self._uploaded_twists = self.bodies.twists
            self._device_twists = upload_like(self.bodies.twists, self._unit_wrench)
        if not self._any_free:
            return self._device_twists
        return self._device_twists + _times(self._blocks, self._pending_after(impulse))

    def pair_velocity(self, twists: Tensor | None = None) -> Tensor:
        """Return the (P, 3) velocity of each pair's solid at its particle, or that for `twists`."""
        twists = self.twists() if twists is None else twists
        at_pairs = twists[self.solid]
        linear = at_pairs[:, :3]
        if self._deformation is not None:
            linear = linear + self._deformation
        return linear + cross(at_pairs[:, 3:], self.arm)

    @functools.cached_property
    def yields(self) -> Tensor:
        """Which of the (S,) solids give way to the liquid at all, in this step."""
        return (self.inverse_mass.diagonal().view(-1, 6) > 0).any(1)

    @functools.cached_property
    def drag_share(self) -> Tensor:
        """The (P,) part that each pair's solid has in its particle's drag by no-slip walls."""
        total = self._pairs.of_all_walls.drag[self.rows]
        return self._pairs.contact.drag / total.clamp_min(_TINY)

    @functools.cached_property
    def wall_share(self) -> Tensor:
        """The (P,) part that each pair's solid has in all the walls that its particle touches."""
        # The walls' open fractions multiply, so their logarithms add up.
        own = -torch.log1p(-self._pairs.contact.density)
        total = -torch.log1p(-self._pairs.of_all_walls.density[self.rows])
        return own / total.maximum(own).clamp_min(_TINY)

    @functools.cached_property
    def virial(self) -> Tensor:
        """The (P, 6) part that each pair's solid has in its particle's `WallContact.virial`."""
        size = self.distance * length(self._gradient)
        return size[:, None] * symmetric_outer(unit(self._gradient))

    def wall_velocity(self, shares: Tensor | None = None) -> Tensor:
        """Return the (N, 3) mean velocity of each particle's walls. Fixed ones count as at rest.

        The (P,) `shares` weigh the moving solids, and are the `drag_share` by default.
        """
        shares = self.drag_share if shares is None else shares
        return self.sum_per_particle(shares[:, None] * self.pair_velocity())

    # What the solids feel

    def stop_strikes(self, velocities: Tensor) -> Tensor:
        """Return the (N, 3) `velocities` after the particles that struck a solid have met it.

        Pressure stops liquid before it gets that near, but spray and thin sheets have none.
        """
        inward = torch.nn.functional.normalize(self._gradient, dim=1)
        approach_speed = torch.linalg.vecdot(velocities[self.rows] - self.pair_velocity(), inward)
        strikes = (self.distance < _STRUCK) & (approach_speed > 0)
        inward = inward * strikes[:, None]  # so the other pairs exchange nothing

        # The blow is less than it would be on a fixed solid, by how far this one gives way.
        unit_wrench = point_wrenches(inward, self.arm)
        giving_way = self._giving_way(unit_wrench[:, None], approach_speed[:, None])
        blow = approach_speed[:, None] - giving_way
        self.apply_impulses(self.sum_per_solid(blow * unit_wrench))
        return add_rows(velocities, self.rows, -blow * inward)

    def apply_external_forces(self) -> None:
        """Let gravity and inertia act on the free solids, as far as their contacts allow."""
        self.bodies = replace(self.bodies, twists=self.bodies.twists + self.response.change)

    def apply_impulses(self, impulses: Tensor) -> None:
        """Let (S, 6) `impulses` act on the free solids. The others take no notice.

        Each is a force and a torque about the solid's `position`, times the step's length.
        """
        self._pending = self._pending + impulses.detach()

    def apply_pair_impulses(self, impulses: Tensor) -> None:
        """Let the pairs' (P, 3) `impulses` act on the free solids, each at its particle."""
        self.apply_impulses(total_wrenches(impulses, self.arm, self.solid, len(self._pending)))

    def apply_pressure(self, impulse: Tensor) -> None:
        """Let an (N,) pressure `impulse` act on the free solids."""
        self._pending = self._pending_after(impulse).detach()

    def apply_stress(self, impulse: Tensor) -> None:
        """As `apply_pressure`, for an impulse of (N, 6) symmetric tensors."""
        self.apply_pair_impulses(symmetric_times(impulse[self.rows], self._gradient))

    def apply_drag(self, drag: Tensor, velocities: Tensor, shares: Tensor | None = None) -> Tensor:
        """Give each free solid its share of `drag` x (v - v_solid), in an implicit step.

        Args:
            drag: (N,) of all walls, over this step.
            velocities: (N, 3) after an implicit step of that drag toward `wall_velocity`.
            shares: as `wall_velocity` was given them.

        Returns:
            The `velocities`, corrected for how the solids have given way to the drag.
        """
        if not self._any_free:
            return velocities
        shares = self.drag_share if shares is None else shares
        own_drag = (drag[self.rows] * shares)[:, None]
        lost = own_drag * (velocities[self.rows] - self.pair_velocity())

        # A particle follows its solid by a share, and only the rest of that motion eases the drag.
        following = own_drag / (1 + drag[self.rows, None])
        stiffness = own_drag * (1 - following)
        axes = torch.eye(3, dtype=lost.dtype, device=lost.device).expand(len(lost), 3, 3)
        giving_way = self._giving_way(point_wrenches(axes, self.arm[:, None]), lost, stiffness)

        self.apply_pair_impulses(lost - stiffness * giving_way)
        return add_rows(velocities, self.rows, following * giving_way)

    def queue_reaction(self, impulse: Tensor | None, batch: ReadBackBatch) -> Callable[[], None]:
        """Put the pending reactions, and that to a last `impulse`, in the `batch`.

        Return a function that reads them back and lets them act on `bodies`. Nothing changes until
        it is called, so a solve that has not converged may drop it.
        """
        read_impulses = batch.add(self._pending_after(impulse))

        def apply_reaction() -> None:
            impulses = read_impulses()
            change = (self.response.inverse_mass * impulses.ravel()).sum(1).reshape(-1, 6)
            self._received = self._received + impulses
            self._pending = torch.zeros_like(self._pending)
            loads = self._received / self._dt if self._any_free else None
            self.bodies = replace(self.bodies, twists=self.bodies.twists + change, loads=loads)

        return apply_reaction

    # Between particles and solids

    def sum_per_solid(self, values: Tensor) -> Tensor:
        """Return the (S, ...) sums of the pairs' (P, ...) `values`."""
        zeros = values.new_zeros((len(self._pending), *values.shape[1:]))
        return add_rows(zeros, self.solid, values)

    def sum_per_particle(self, values: Tensor) -> Tensor:
        """Return the (N, ...) sums of the pairs' (P, ...) `values`."""
        zeros = values.new_zeros((len(self._no_rate), *values.shape[1:]))
        return add_rows(zeros, self.rows, values)

    def _deformation_velocity(self, model: BodyModel, touching: Tensor) -> Tensor | None:
        """Return the (P, 3) velocity that the solids' change of shape adds, if any changes."""
        total = None
        for index in model.morphs:
            outward_speed = self.bodies.obstacles.solids[index].growth(touching)
            if outward_speed is not None:
                own_speed = torch.where(self.solid == index, outward_speed, 0.0)
                velocity = -unit(self._gradient) * own_speed[:, None]
                total = velocity if total is None else total + velocity
        return total

    @functools.cached_property
    def _own_inverse_masses(self) -> Tensor:
        return upload_like(self.response.own_inverse_masses(), self._pending)

    def _giving_way(
        self, unit_wrenches: Tensor, impulses: Tensor, stiffness: Tensor | float = 1.0
    ) -> Tensor:
        """Return the speeds at which the solids give way to impulses that lessen as they do.

        Args:
            unit_wrenches: (P, D, 6) of a unit force along each of a pair's D directions.
            impulses: (P, D) along those directions, if the solids did not give way.
            stiffness: (P, 1) the impulse that is lost for each unit of the (P, D) result.
        """
        outer = (unit_wrenches[..., None] * unit_wrenches[..., None, :]).sum(1).flatten(1)
        resistance = self.sum_per_solid(stiffness * outer).view(-1, 6, 6)
        total = self.sum_per_solid((unit_wrenches * impulses[..., None]).sum(1))

        change = resisted_change(self._own_inverse_masses, resistance, total)
        return (unit_wrenches * change[self.solid, None]).sum(2)

    def _pending_after(self, impulse: Tensor | None) -> Tensor:
        """Return the (S, 6) pending impulses, with those of an (N,) pressure `impulse`."""
        if impulse is None:
            return self._pending
        return add_rows(self._pending, self.solid, impulse[self.rows, None] * self._unit_wrench)


def _times(blocks: Tensor, wrenches: Tensor) -> Tensor:
    """Multiply (S, 6) `wrenches` by a matrix of (S, 6, S, 6) `blocks`, in a repeatable order."""
    return (blocks * wrenches).sum((2, 3))
