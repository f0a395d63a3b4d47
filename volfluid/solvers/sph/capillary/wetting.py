"""How walls and solids attract liquid, by their contact angles. Lengths are in particle spacings.

A wall attracts a particle as liquid in its place would, times the wall's *affinity*. In a continuum
that is the *work of adhesion* over σ, which by Young and Dupré is 1 + cos θ for a contact angle θ.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from volfluid.core.maths.tensors import smoothstep
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.transfer import ReadBackBatch, constant, upload_like
from volfluid.solids.obstacles import OPEN, Obstacles
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.twists import total_wrenches
from volfluid.solvers.sph.coupling import list_solid_pairs
from volfluid.solvers.state import State
from volfluid.solvers.walls.backends import make_walls
from volfluid.solvers.walls.reference import (
    PROFILE_REACH,
    PROFILE_STEPS,
    WallContact,
    Walls,
    wall_profile,
)

# Of the kernel by which particles attract each other. Under a narrower one they begin to lock into
# a lattice: at 1.5, a swinging drop loses its motion over twice as fast.
COHESION_WIDENING = 2.0
# Particles need a little more than a continuum, since their first layer keeps its distance from the
# wall. These were measured by resting drops of 10 spacings in radius, and by the rise in a gap.
_WORKS_OF_ADHESION = 0.0, 0.13, 0.5, 1.0, 1.5, 2.0
_AFFINITIES = 0.0, 0.19, 0.58, 1.14, 1.81, 2.42


def affinity(contact_angle: float) -> float:
    """Return how strongly a wall attracts liquid, for a `contact_angle` in degrees."""
    work_of_adhesion = 1 + math.cos(math.radians(contact_angle))
    return float(np.interp(work_of_adhesion, _WORKS_OF_ADHESION, _AFFINITIES))


@functools.cache
def _profile() -> Tensor:
    """Return the `wall_profile` of the cohesion's kernel, faded out over its last spacing."""
    fill = wall_profile(Smoothing.CUBIC, COHESION_WIDENING)[:, 0]
    distance = torch.arange(len(fill)).double() / PROFILE_STEPS
    fill = fill * (1 - smoothstep(distance, PROFILE_REACH - 1, PROFILE_REACH))
    (slope,) = torch.gradient(fill, spacing=1 / PROFILE_STEPS)
    slope = torch.where(distance < PROFILE_REACH, slope, 0.0)
    return torch.stack([fill, slope, torch.zeros_like(fill)], 1)


class _Level:
    """The walls whose affinity is at `least` some value, which is `gain` above the next lower."""

    def __init__(self, model: Model, least: float, gain: float, *, differentiable: bool) -> None:
        obstacles = model.obstacles
        self.gain = gain
        self.has_tank = affinity(obstacles.tank_contact_angle) >= least
        self.solids = tuple(
            index
            for index, obstacle in enumerate(obstacles.solids)
            if affinity(obstacle.solid.contact_angle) >= least
        )
        own = self.select(obstacles)
        self.any_reacts = any(solid.moves for solid in own.solids)
        self.walls: Walls = make_walls(model.backend, own, model.device, differentiable)

    def select(self, obstacles: Obstacles) -> Obstacles:
        """Return these walls alone. A named solid counts as moving, since its load is wanted."""
        solids = [obstacles.solids[index] for index in self.solids]
        solids = [replace(solid, moves=True) if solid.solid.name else solid for solid in solids]
        tank = obstacles.tank if self.has_tank else np.array([[-OPEN] * 3, [OPEN] * 3])
        return replace(obstacles, tank=tank, solids=tuple(solids))


@dataclass(frozen=True, eq=False)
class _LevelContact:
    """What the particles feel of one level's walls."""

    level: _Level
    obstacles: Obstacles
    contact: WallContact
    read_pair_count: Callable[[], NDArray[Any]] | None  # None if no solid takes a reaction

    @torch.no_grad()
    def wrenches(self, state: State, strength: Tensor, pair_count: int) -> Tensor:
        """Return the solids' (S, 6) reaction to a pull of this (N,) `strength` on the particles."""
        positions = state.particles.positions
        rows, contact, _ = list_solid_pairs(
            self.level.walls, self.obstacles, positions, _profile(), self.contact, pair_count
        )
        solid = constant(self.level.solids, positions.device, torch.int64)[contact.solid]
        arms = positions[rows] - upload_like(state.bodies.centres, positions)[solid]
        forces = -strength[rows, None] * contact.gradient
        return total_wrenches(forces, arms, solid, len(state.bodies.twists))


class Adhesion:
    """The walls around a state's particles, as the cohesion's kernel sees them.

    Attributes:
        fill: (N,) the share λ of each particle's kernel that walls fill.
        fill_gradient: (N, 3) ∇λ.
        potential: (N,) U, which is that share weighted by the walls' affinities.
    """

    def __init__(self, state: State, contacts: list[_LevelContact]) -> None:
        self._state = state
        self._contacts = contacts
        self.fill = contacts[0].contact.density
        self.fill_gradient = contacts[0].contact.gradient
        self.potential = torch.zeros_like(self.fill)
        for found in contacts:
            self.potential = self.potential + found.level.gain * found.contact.density

    def pull(self, by_potential: Tensor, by_fill: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the (N, 3) forces `by_potential` ∇U + `by_fill` ∇λ, and the solids' reaction.

        That reaction is as `Capillarity.wrenches`.
        """
        forces = torch.zeros_like(self._state.particles.positions)
        wrenches = None
        for found in self._contacts:
            strength = found.level.gain * by_potential
            if found is self._contacts[0]:  # which has all walls
                strength = strength + by_fill
            forces = forces + strength[:, None] * found.contact.gradient

            if found.read_pair_count:
                part = found.wrenches(self._state, strength, int(found.read_pair_count()))
                wrenches = part if wrenches is None else wrenches + part
        return forces, wrenches


class Wetting:
    """Finds the `Adhesion` of a scene's walls, with one pass for each distinct contact angle.

    The first pass takes all walls at the lowest affinity, and each further one adds the difference
    for those that have more. So where two walls overlap, the wetter one counts.
    """

    def __init__(self, model: Model, *, differentiable: bool) -> None:
        obstacles = model.obstacles
        angles = [obstacle.solid.contact_angle for obstacle in obstacles.solids]
        affinities = sorted({affinity(angle) for angle in [obstacles.tank_contact_angle, *angles]})
        self._levels = [
            _Level(model, least, least - lower, differentiable=differentiable)
            for least, lower in zip(affinities, [0.0, *affinities], strict=False)
        ]

    def adhesion(self, state: State, batch: ReadBackBatch) -> Adhesion:
        """Return what a state's particles feel. Any read-back joins the caller's `batch`."""
        contacts = []
        for level in self._levels:
            obstacles = level.select(state.bodies.obstacles)
            contact = level.walls.contact(obstacles, state.particles.positions, _profile())
            read_pair_count = batch.add(contact.moving_count.sum()) if level.any_reacts else None
            contacts.append(_LevelContact(level, obstacles, contact, read_pair_count))
        return Adhesion(state, contacts)
