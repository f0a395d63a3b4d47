"""The impulses between walls and the particles that they drag. Lengths are in particle spacings."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from volfluid.core.pytorch.transfer import upload
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Control
from volfluid.solvers.flip.viscous.pairs import Pairs
from volfluid.solvers.grid.cut_cells import NO_WALL
from volfluid.solvers.liquid.solid_drag import YieldingSolids, drag_times
from volfluid.solvers.rigid.twists import tangents_to_chords, total_wrenches, twist_velocities
from volfluid.solvers.state import State


@dataclass(eq=False)
class FixedDrag:
    """The `Drag` of walls that are at rest, and do not yield."""

    rows: Tensor
    pull: Tensor
    columns: Tensor  # (3, M, 3) float64

    def resistance(self, u: Tensor) -> Tensor:
        return drag_times(self.columns, u)


class WallDrag:
    """The `Drag` of the tank, of the solids and of dictated velocities, with a row for each pair.

    Attributes:
        diagonal: (M, 3) of each pair's drag.
        with_free_solid: (M,) whether a pair's wall yields.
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
        positions = state.particles.positions.index_select(0, self.rows)
        self._arms = positions - self.of_pairs(state.bodies.centres)

        axes = torch.eye(3, dtype=torch.float64, device=positions.device)[:, None]
        normals = pairs.normals.double()
        along_normals = normals.T[:, :, None] * (pairs.normal_drag[:, None] * normals)
        drag = diffusion[:, None] * (pairs.drag[:, None] * axes + along_normals)
        self._drag = {torch.float64: drag, torch.float32: drag.float()}
        self.diagonal = self._drag[torch.float32].diagonal(dim1=0, dim2=2)

        self._yielding = None
        self.with_free_solid = torch.zeros_like(self.rows, dtype=torch.bool)
        if inverse_mass is not None:
            self._inverse_mass = upload(inverse_mass, positions.device, torch.float64)
            is_free = inverse_mass.reshape(self._solid_count, -1).any(1)
            self.with_free_solid = self.of_pairs(is_free) > 0
            free = self.with_free_solid.nonzero().flatten()
            self._free_pairs = free
            self._free_drag = drag[:, free]
            self._yielding = YieldingSolids(
                self._free_drag, self._arms[free], self._solid[free], inverse_mass
            )

        self._wall_velocities = self._velocities(pairs, state, control)
        self.pull = self.resistance(self._wall_velocities)

    def of_pairs(self, of_solids: ArrayLike) -> Tensor:
        """Return the solids' (S, ...) values for each pair, in float64. Other walls have zeros."""
        values = np.asarray(of_solids, float)
        padded = np.concatenate([values, np.zeros((1, *values.shape[1:]))])
        return upload(padded, self.rows.device, torch.float64).index_select(0, self._solid)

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
        return self.resistance(self._wall_velocities - velocities.index_select(0, self.rows))

    def on_solids(self, on_particles: Tensor) -> Tensor:
        """Return the solids' (S, 6) reaction to those impulses, about their positions."""
        return total_wrenches(-on_particles, self._arms, self._solid, self._solid_count + 1)[:-1]

    def passed_on(self, on_solids: Tensor | None) -> Tensor:
        """Return the (M, 3) impulses that particles at rest get of (S, 6) ones on the solids."""
        if on_solids is None or not self._yielding:
            return torch.zeros_like(self.pull)
        changes = (self._inverse_mass * on_solids.flatten()).sum(1).view(-1, 6)
        padded = torch.cat([changes, torch.zeros_like(changes[:1])])
        return self.resistance(twist_velocities(padded[self._solid], self._arms))

    def without(self, is_left_out: Tensor) -> FixedDrag:
        """Return the drag of the pairs that an (M,) mask leaves, as if their walls stood still."""
        columns = self._drag[torch.float64] * ~is_left_out[:, None]
        return FixedDrag(self.rows, torch.zeros_like(self.pull), columns)

    def _velocities(self, pairs: Pairs, state: State, control: Control) -> Tensor:
        """Return the (M, 3) float64 velocity toward which each pair's particle is pulled."""
        velocities: Tensor = (pairs.growth[:, None] * pairs.normals).double()
        if state.bodies.twists.any():
            twists = self.of_pairs(state.bodies.twists)
            # Particles move in straight lines, so one that goes round with a solid takes the chord.
            # The spin of a free solid is not known yet, and may be far less than it is so far.
            goes_round = (pairs.drag > 0) & ~self.with_free_solid
            to_chords = tangents_to_chords(twists[:, 3:], self._arms, control.duration)
            velocities += twist_velocities(twists, self._arms) + goes_round[:, None] * to_chords

        if control.driven:
            is_dictated = pairs.walls[:, None] == NO_WALL
            dictated = control.driven.velocities.index_select(0, self.rows)
            velocities = torch.where(is_dictated, dictated, velocities)
        return velocities
