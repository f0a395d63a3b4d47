"""How walls, solids and nozzles hold a thick liquid. Lengths are in particle spacings.

Each pulls a particle toward its own velocity, by a *drag* as in `liquid.solid_drag`. The drags of M
particles are kept as (3, M, 3), column by column. A *pair* is as in `coupling`.
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, dot, length, smoothstep, symmetric_times
from volfluid.core.pytorch.autograd import Scalar
from volfluid.core.pytorch.transfer import upload
from volfluid.solvers.liquid.liquid_bodies import JOINED
from volfluid.solvers.liquid.solid_drag import YieldingSolids, drag_times
from volfluid.solvers.rigid.twists import cross, tangents_to_chords
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.workspace import SphContext
from volfluid.solvers.walls.reference import WallContact

# Even a wall with slip resists motion along its normal n, by the viscous stress 2 ν u_n / d at the
# distance d. Like a pressure it acts through the wall gradient w, so C = 2 ν dt |w| / d n ⊗ n.
# The wall's virial is |w| d n ⊗ n, and its square times this factor gives that C where particles
# rest, at d = 1/2 and |w| = 0.6. Unlike the virial, its square cannot turn negative by rounding.
_NORMAL_DRAG = 2 / (0.6 * 0.5**3)
# The drag of a nozzle, in units of 1 + ν dt. It is about that of all a particle's neighbours.
# More would hold the liquid more exactly, and take more iterations.
_NOZZLE_DRAG = 8.0
# Moving solids that have this share of a particle's drag have all of it. The rest is rounding,
# which times a great viscosity would tie the particle to the tank.
_WHOLE_SHARE = 0.99
# The shares of a solid's turning that a particle has, between which it comes to count as carried
# round. Liquid lies near 1 in a turning cup, and near 0 around a spinning ball with slip.
_CARRIED_RANGE = 0.25, 0.75


def normal_drag_impulse(contact: WallContact, diffusion: Scalar, wall_rate: Tensor) -> Tensor:
    """Return the (N,) pressure impulse that pushes a wall as the drag along its normal does.

    The `wall_rate` is what `Boundaries.density_rate` gave.
    """
    drag = diffusion * _NORMAL_DRAG * contact.virial[:, :3].sum(1) ** 2
    return drag * wall_rate / squared_gradient(contact)


def squared_gradient(contact: WallContact) -> Tensor:
    """Return |w|² for the walls' gradient w, kept above 0 so that it can divide."""
    return dot(contact.gradient, contact.gradient).clamp_min(1e-12)


def _normal_drag(virial: Tensor, diffusion: Scalar) -> Tensor:
    """Return the (3, M, 3) drag along the normals of walls with an (M, 6) `virial`."""
    axes = torch.eye(3, dtype=torch.float64, device=virial.device)[:, None]
    columns = torch.stack([symmetric_times(virial.double(), axis) for axis in axes])
    return diffusion * _NORMAL_DRAG * drag_times(columns, columns)


def _tangents_to_chords(sph: SphContext, solids: SolidCoupling) -> Tensor:
    """Return the (P, 3) mean velocity of a solid's point over the step, less its first, in float64.

    It goes by the twists at the step's start. Until viscosity has acted, a free solid's later spin
    is far too great, and its square would feed the pressure that has caused it.
    """
    arms = solids.arm.double()
    twists = upload(sph.state.bodies.twists, arms.device, torch.float64)[solids.solid]
    spin = twists[:, 3:]
    turning = cross(spin, arms)

    # It counts only where the liquid goes round too, or a spinning ball would suck that in. A solid
    # with no slip that does not yield makes it do so at once.
    about_solid = sph.state.particles.velocities[solids.rows].detach() - twists[:, :3]
    carried = smoothstep(dot(about_solid, turning) / length(turning) ** 2, *_CARRIED_RANGE)
    is_dragged = ~solids.yields[solids.solid] & (solids.drag_share > 0)
    return torch.where(is_dragged, 1.0, carried)[:, None] * tangents_to_chords(spin, arms, sph.dt)


class _MovingSolids:
    """The drag between the moving solids and their pairs' particles, in float64.

    Attributes:
        curving: (N, 3) as `WallFriction` has it.
    """

    def __init__(
        self,
        sph: SphContext,
        solids: SolidCoupling,
        rows: Tensor,
        no_slip: Tensor,
        diffusion: Scalar,
    ) -> None:
        """`no_slip` is that drag of all walls, for the particles in `rows`."""
        self._solids = solids
        self._held_count = len(rows)
        self._held = torch.searchsorted(rows, solids.rows)  # each pair's place in the `rows`

        self._normal_drag = _normal_drag(solids.virial, diffusion)
        no_slip_share = self._made_whole(solids.drag_share)
        self._drag = no_slip_share * no_slip[:, self._held] + self._normal_drag
        self._to_chords = _tangents_to_chords(sph, solids)
        self._velocities = solids.pair_velocity().double() + self._to_chords
        self.curving = solids.sum_per_particle(no_slip_share * self._to_chords)

        self.any_free = sph.model.bodies.any_free
        if self.any_free:
            self._yielding = YieldingSolids(
                self._drag, solids.arm.double(), solids.solid, solids.response.inverse_mass
            )

    def normal_drag(self) -> Tensor:
        """Return the (3, M, 3) drag along the solids' normals."""
        return self._sum_per_particle(self._normal_drag)

    def pull(self) -> Tensor:
        """Return the (M, 3) impulses on particles that end the step at rest."""
        velocities = self._velocities
        if self.any_free:
            velocities = velocities - self._yielding.gained_velocities(velocities)
        return self._on_particles(velocities)

    def relief(self, u: Tensor) -> Tensor:
        """Return the part of the drag on (..., M, 3) velocities that free solids spare them."""
        of_pairs = u.index_select(-2, self._held).double()
        return self._on_particles(self._yielding.gained_velocities(of_pairs))

    def react(self, u: Tensor) -> None:
        """Give the free solids the reaction to the drag on particles with (M, 3) velocities u."""
        impulses = self._yielding.impulses(u[self._held] - self._velocities)
        self._solids.apply_impulses(impulses.view(-1, 6).to(self._solids.arm))

    def density_loss_rate(self, wall_gradient: Tensor) -> Tensor:
        """As that of `SolidCoupling`, for solids whose points move along their chords."""
        solids = self._solids
        to_chords = solids.wall_share[:, None] * self._to_chords.to(wall_gradient)
        return solids.density_loss_rate() + dot(wall_gradient, solids.sum_per_particle(to_chords))

    def _made_whole(self, shares: Tensor) -> Tensor:
        shares = shares.double()
        totals = self._solids.sum_per_particle(shares)[self._solids.rows]
        return (shares / torch.where(totals > _WHOLE_SHARE, totals, 1.0))[:, None]

    def _on_particles(self, velocities: Tensor) -> Tensor:
        """Return the (..., M, 3) drag of solids with (..., P, 3) `velocities`."""
        return self._sum_per_particle(drag_times(self._drag, velocities))

    def _sum_per_particle(self, vectors: Tensor) -> Tensor:
        """Return the (..., M, 3) sums of the pairs' (..., P, 3) `vectors`."""
        by_pair = vectors.movedim(-2, 0)
        zeros = by_pair.new_zeros((self._held_count, *by_pair.shape[1:]))
        return add_rows(zeros, self._held, by_pair).movedim(0, -2)


class Boundaries:
    """The impulses `pull` - `resistance(u)` on the M particles that anything holds.

    Attributes:
        rows: (M,) those particles.
        pull: (M, 3) float64, what they would get if they ended the step at rest.
    """

    def __init__(self, sph: SphContext, solids: SolidCoupling | None, diffusion: Scalar) -> None:
        """The `diffusion` is the viscosity times the step's length."""
        contact = sph.contact
        driven = sph.control.driven
        self._wall_gradient = contact.gradient
        self._solids = solids

        is_held = (contact.density > 0) | (contact.moving_count > 0)
        if driven:
            is_held = is_held | (driven.share > 0)
        rows = is_held.nonzero().flatten()
        self.rows = rows

        # Each solid that moves resists along its own normal. So a floor with slip does not hold
        # back the liquid that a piston pushes along it.
        still_virial = contact.virial
        if solids:
            still_virial = still_virial - solids.sum_per_particle(solids.virial)
        axes = torch.eye(3, dtype=torch.float64, device=rows.device)[:, None]
        no_slip = diffusion * contact.drag[rows, None] * axes
        drag = no_slip + _normal_drag(still_virial[rows], diffusion)
        self.pull = torch.zeros_like(drag[0])

        if driven:
            nozzle_drag = _NOZZLE_DRAG * (1 + diffusion) * driven.share[rows, None].double()
            drag = drag + nozzle_drag * axes
            self.pull = self.pull + nozzle_drag * driven.velocities[rows]

        self._moving = _MovingSolids(sph, solids, rows, no_slip, diffusion) if solids else None
        if self._moving:
            drag = drag + self._moving.normal_drag()
            self.pull = self.pull + self._moving.pull()
        self._drag = {drag.dtype: drag, contact.drag.dtype: drag.to(contact.drag)}

    def resistance(self, u: Tensor) -> Tensor:
        """Return the drag against (..., M, 3) velocities, in their own precision."""
        impulses = drag_times(self._drag[u.dtype], u)
        if self._moving and self._moving.any_free:
            impulses = impulses - self._moving.relief(u).to(u)
        return impulses

    def react(self, velocities: Tensor) -> None:
        """Give the free solids the reaction to the drag on all particles' (N, 3) `velocities`."""
        if self._moving and self._moving.any_free:
            self._moving.react(velocities[self.rows])

    @property
    def curving(self) -> Tensor | None:
        """The (N, 3) velocities of `WallFriction.curving`, if any solid moves."""
        return self._moving.curving if self._moving else None

    def density_rate(self, velocities: Tensor) -> Tensor:
        """Return the walls' (N,) part of Dρ/Dt, for all particles' `velocities`."""
        rate = dot(self._wall_gradient, velocities)
        if self._moving:
            rate = rate - self._moving.density_loss_rate(self._wall_gradient)
        return rate

    def joined_by_free_solids(self, components: Tensor) -> Tensor:
        """Give one label to all (N,) `components` that touch a free solid, which couples them."""
        solids = self._solids
        if not (solids and self._moving and self._moving.any_free):
            return components
        touched = components[solids.rows]
        yields = solids.yields[solids.solid]
        touches = add_rows(torch.zeros_like(components), touched, yields.long())
        return torch.where(touches[components] > 0, JOINED, components)
