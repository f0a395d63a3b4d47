"""Nozzles that add liquid along parallel streamlines. Lengths are in particle spacings."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.core.maths.tensors import GOLDEN_STEP, lattice
from volfluid.scene.tables.movement import is_scripted
from volfluid.scene.tables.physics import EmitterTable, jet_speed, nozzle_half
from volfluid.solids.motion import displacement
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array, inverse_pose, perpendicular_axes, pose, view_basis
from volfluid.solvers.liquid.moving_frame import Carrier
from volfluid.solvers.sph.state import State
from volfluid.solvers.walls.reference import CLEARANCE

_BARREL = 2.0  # this far in front of the nozzle the liquid keeps the jet's velocity
_MOST_PAIRS = 1 << 26  # whose distances are held at once
# A particle that would be born this near to another, or in a wall, tries places further on. So a
# nozzle keeps its rate under water. It is left out only if none of them has the least room.
_ROOM, _LEAST_ROOM = 0.6, 0.25
_ONWARD = torch.tensor([0.0, 0.3, 0.6], dtype=torch.float64, device="cpu")
_PITCH = 0.8, 1.25  # how near and how far apart a rectangle's streamlines may be


class Born(NamedTuple):
    """New particles, as they are at the end of a step."""

    state: State
    times: Tensor  # (N,) at which they left the nozzle


def _disc(radius: float) -> Array:
    reach = math.ceil(radius) + 1
    plane = lattice((2 * reach + 1, 2 * reach + 1, 1))[:, :2].numpy() - reach
    nearest = np.argsort((plane**2).sum(1), kind="stable")
    disc = plane[nearest[: max(1, round(math.pi * radius**2))]]
    return np.asarray(disc - disc.mean(0))


def _rectangle(sides: Array) -> tuple[Array, float]:
    """Return streamlines from side to side, and the area that each one has."""
    counts = sides.round().clip(min=1)
    pitch = (sides / counts).clip(*_PITCH)
    plane = lattice((*counts.astype(int), 1))[:, :2].numpy()
    return (plane - plane.mean(0)) * pitch, float(pitch.prod())


class Nozzle:
    """One emitter: streamlines along its own z, which each release a particle at even intervals."""

    def __init__(
        self, emitter: EmitterTable, spacing: float, origin: Array, carrier: Carrier
    ) -> None:
        self._emitter, self._carrier = emitter, carrier
        axis = np.array(emitter.direction) / np.linalg.norm(emitter.direction)
        self._half = np.array(nozzle_half(emitter)) / spacing
        if emitter.size:
            (self._lines, self._area), axes = _rectangle(2 * self._half), view_basis(axis)
        else:
            self._lines, self._area = _disc(self._half[0]), 1.0
            axes = np.vstack([perpendicular_axes(axis), axis])
        self._given = pose((np.array(emitter.position) - origin) / spacing, axes.T)
        # A layer holds a whole number of particles, so a given rate is met through the speed.
        self.speed = (
            jet_speed(emitter) / spacing
            if emitter.rate is None
            else emitter.rate / spacing**3 / (len(self._lines) * self._area)
        )
        # Each streamline runs out of step with the others. Flat layers would part when stretched.
        self._phase = np.arange(len(self._lines)) * GOLDEN_STEP % 1

    def _pose(self, time: float) -> Array:
        """Return the (4, 4) matrix from its own frame to the tank's."""
        if not is_scripted(self._emitter):
            return self._given
        moved = displacement(self._emitter, np.array(self._emitter.position), time)
        world = self._carrier.local(moved) @ self._given
        return inverse_pose(self._carrier.placement(time)) @ world

    def _within(self, own: Tensor, behind: float, ahead: float, margin: float) -> Tensor:
        x, y, along = own.unbind(1)
        wide, high = (self._half + margin).tolist()
        aside: Tensor = (
            (x.abs() < wide) & (y.abs() < high) if self._emitter.size else x.hypot(y) < wide
        )
        return aside & (along > -behind) & (along < ahead)

    def _jet(self, since: float, until: float) -> Array:
        """Return the (3, 4) matrix from a point of its own frame to the jet's velocity there."""
        now = self._pose(since)
        field = (self._pose(until) - now)[:3] / (until - since)
        field[:, 3] += self.speed * now[:3, 2]
        return field

    def top_speed(self, since: float, until: float) -> float:
        """Return a bound on the jet's speed, the nozzle's own included."""
        field = self._jet(since, until)
        return float(
            np.linalg.norm(field[:, 3]) + np.linalg.norm(field[:, :2], axis=0) @ self._half
        )

    def drive(self, state: State, since: float, until: float) -> None:
        """Give the liquid in the barrel the jet's velocity, so that it makes room for more."""
        if self._emitter.start <= since < (self._emitter.stop or math.inf):
            own = affine(inverse_pose(self._pose(since)), state.x.detach())
            barrel = self._within(own, 0.5, _BARREL, 0.5)
            state.v = torch.where(barrel[:, None], affine(self._jet(since, until), own), state.v)

    def emit(
        self, state: State, obstacles: Obstacles, since: float, until: float, first_id: int
    ) -> Born | None:
        """Return the particles born between two times, where there is room for them."""
        emitter, rate = self._emitter, self.speed * self._area  # of each streamline's particles
        before, after = (
            (min(time, emitter.stop or math.inf) - emitter.start) * rate for time in (since, until)
        )
        due = np.arange(max(math.floor(before), 0), math.ceil(after))[:, None] + self._phase
        layer, line = np.nonzero((before <= due) & (due < after))
        if len(line) == 0:
            return None
        times, placed = emitter.start + due[layer, line] / rate, self._pose(until)
        own = torch.from_numpy(np.column_stack([self._lines[line], (until - times) * self.speed]))
        places = affine(placed, (own[:, None] + _ONWARD[:, None] * torch.eye(3)[2]).view(-1, 3))
        room = (_ROOM * (obstacles.clearance(places) >= CLEARANCE)).to(state.x, non_blocking=True)
        x = places.to(state.x, non_blocking=True)
        around = affine(inverse_pose(placed), state.x.detach())
        others = state.x.detach()[self._within(around, 1.0, float(own[:, 2].max()) + 2.0, 2.0)]
        if len(others):
            nearest = [
                torch.cdist(part, others, compute_mode="donot_use_mm_for_euclid_dist").amin(1)
                for part in x.split(1 + _MOST_PAIRS // len(others))
            ]
            room = room.minimum(torch.cat(nearest))
        room, best = room.view(len(own), -1).max(1)  # the first of those that have enough
        x = x.view(len(own), -1, 3).take_along_dim(best[:, None, None], 1)[:, 0]
        rest = torch.cat(
            [affine(self._jet(since, until), own), torch.from_numpy(times)[:, None]], 1
        )
        rows = torch.cat([x, rest.to(x, non_blocking=True)], 1)[room > _LEAST_ROOM]
        fresh = State.fresh(rows[:, :3], rows[:, 3:6], torch.arange(len(rows), device=rows.device))
        fresh.ids, fresh.expiry = fresh.ids + first_id, rows[:, 6] + (emitter.lifetime or math.inf)
        return Born(fresh, rows[:, 6])
