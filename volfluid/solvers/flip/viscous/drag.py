"""The impulses between walls and the particles that they drag. Lengths are in particle spacings."""

import numpy as np
import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import upload
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Control
from volfluid.solvers.flip.viscous.pairs import Pairs
from volfluid.solvers.grid.cut_cells import NO_WALL
from volfluid.solvers.liquid.solid_drag import YieldingSolids, drag_times
from volfluid.solvers.rigid.twists import tangents_to_chords, total_wrenches, twist_velocities
from volfluid.solvers.state import State


class WallDrag:
    """The `Drag` of the tank, of the solids and of dictated velocities, with a row for each pair.

    Attributes:
        diagonal: (M, 3) of each pair's drag.
    """

    def __init__(
        self,
        pairs: Pairs,
        diffusion: Tensor,
        state: State,
        control: Control,
        inverse_mass: Array | None,
    ) -> None:
        """Set up the drag in a `state` whose solids have felt all other forces.

        The (M,) `diffusion` is each pair's viscosity times the step's length. The `inverse_mass` is
        a `BodyResponse`'s, if any solid is free.
        """
        self.rows = pairs.rows.long()
        self._solid_count = len(state.bodies.twists)
        # The other walls count as one more solid, which is at rest.
        self._solid = torch.where(pairs.walls < 0, self._solid_count, pairs.walls).long()
        device = self.rows.device
        centres = upload(np.vstack([state.bodies.centres, np.zeros(3)]), device, torch.float64)
        self._arms = state.particles.positions[self.rows] - centres[self._solid]

        axes = torch.eye(3, dtype=torch.float64, device=device)[:, None]
        normals = pairs.normals.double()
        along_normals = normals.T[:, :, None] * (pairs.normal_drag[:, None] * normals)
        drag = diffusion[:, None] * (pairs.drag[:, None] * axes + along_normals)
        self._drag = {torch.float64: drag, torch.float32: drag.float()}
        self.diagonal = self._drag[torch.float32].diagonal(dim1=0, dim2=2)

        is_free = np.zeros(self._solid_count + 1, bool)
        self._yielding = None
        if inverse_mass is not None:
            is_free[:-1] = inverse_mass.reshape(self._solid_count, -1).any(1)
            self._free_pairs = upload(is_free, device, torch.bool)[self._solid].nonzero().flatten()
            free = self._free_pairs
            self._free_drag = drag[:, free]
            self._yielding = YieldingSolids(
                self._free_drag, self._arms[free], self._solid[free], inverse_mass
            )

        self._wall_velocities = self._velocities(pairs, state, control, is_free)
        self.pull = self.resistance(self._wall_velocities)

    def resistance(self, u: Tensor) -> Tensor:
        """Return the drag against (..., M, 3) velocities, in their own precision."""
        impulses = drag_times(self._drag[u.dtype], u)
        if self._yielding:
            # A light solid yields almost wholly, so the difference is taken in float64.
            slip = u.index_select(-2, self._free_pairs).double()
            slip = slip - self._yielding.gained_velocities(slip)
            on_free = drag_times(self._free_drag, slip).to(u)
            impulses = impulses.index_copy(-2, self._free_pairs, on_free)
        return impulses

    def on_particles(self, velocities: Tensor) -> Tensor:
        """Return each pair's (M, 3) float64 impulse, for all particles' (N, 3) `velocities`."""
        return self.resistance(self._wall_velocities - velocities[self.rows])

    def on_solids(self, on_particles: Tensor) -> Tensor:
        """Return the solids' (S, 6) reaction to those impulses, about their positions."""
        return total_wrenches(-on_particles, self._arms, self._solid, self._solid_count + 1)[:-1]

    def joined_by_free_solids(self, labels: Tensor) -> Tensor:
        """Give one label to all bodies of liquid that touch a free solid, which couples them."""
        if not self._yielding:
            return labels
        touched = labels[self.rows[self._free_pairs]]
        return torch.where(torch.isin(labels, touched), -1, labels)

    def _velocities(self, pairs: Pairs, state: State, control: Control, is_free: Array) -> Tensor:
        """Return the (M, 3) float64 velocity toward which each pair's particle is pulled."""
        device = self.rows.device
        velocities = torch.zeros_like(self._arms)
        if state.bodies.twists.any():
            twists = np.vstack([state.bodies.twists, np.zeros(6)])
            of_pairs = upload(twists, device, torch.float64)[self._solid]
            # Particles move in straight lines, so one that goes round with a solid takes the chord.
            # The spin of a free solid is not known yet, and may be far less than it is so far.
            spins = upload(twists[:, 3:] * ~is_free[:, None], device, torch.float64)[self._solid]
            to_chords = tangents_to_chords(spins, self._arms, control.dt)
            sticks = pairs.drag[:, None] > 0
            velocities = twist_velocities(of_pairs, self._arms) + sticks * to_chords

        if control.driven:
            is_dictated = pairs.walls[:, None] == NO_WALL
            velocities = torch.where(is_dictated, control.driven.velocities[self.rows], velocities)
        return velocities
