"""The motion at a frame's time, within a leapfrog step. Lengths are in particle spacings.

Such a step changes the velocities from those of the last step's middle to those of its own middle.
Up to then they are interpolated. Beyond it they keep their acceleration, but only as much of it as
gravity, the tank's motion and the pushes can explain. Otherwise liquid that a wall has just stopped
would seem to rebound.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.core.maths.rows import squared_lengths
from volfluid.core.pytorch.transfer import upload_like
from volfluid.core.statistics.bounds import corners
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Schedule
from volfluid.solvers.model import Model
from volfluid.solvers.state import State

_TINY = 1e-30


def _limited(changes: Array, sizes: Array, limit: Array | float) -> Array:
    """Scale (..., 3) `changes` down where their (...) `sizes` are over a `limit`."""
    kept = limit / np.maximum(sizes, limit).clip(min=_TINY)
    return np.asarray(kept[..., None] * changes)


@dataclass(frozen=True)
class LeapfrogFrame:
    """A frame within the step from the state `start` to `end`. Its time is the `schedule`'s end."""

    model: Model
    start: State
    end: State
    schedule: Schedule

    @property
    def _since(self) -> float:
        """The instant of the velocities at the start."""
        return self.start.time - self.start.lag

    @property
    def _until(self) -> float:
        """The instant of those at the end."""
        return self.end.time - self.end.lag

    @property
    def _kick(self) -> float:
        return self._until - self._since

    @property
    def _share(self) -> float:
        """Where the frame lies from the first instant to the second, which it may be beyond."""
        return (self.schedule.end - self._since) / self._kick

    def velocities(self, before: Tensor, after: Tensor) -> Tensor:
        """Return the frame's (N, 3) velocities, from those of both states' `LiquidSnapshot`."""
        if self.model.tank_frame.moves:
            before = affine(self._turn_from(self.start), before)
            after = affine(self._turn_from(self.end), after)
        if self._share <= 1:
            return before.lerp(after, self._share)

        beyond = self.schedule.end - self._until

        # Only the liquid's own forces are limited, so a body that tumbles still falls exactly.
        change = after - before
        change.sub_(self._outer_acceleration(self._since, self._kick, after), alpha=self._kick)
        peak_push = self.schedule.peak_acceleration(self._since)
        limit = self._kick * (self.model.g + self._steady_acceleration() + peak_push)
        sizes = squared_lengths(change).sqrt_().clamp_min_(max(limit, _TINY))
        velocities = change.mul_(((self._share - 1) * limit / sizes)[:, None]).add_(after)
        return velocities.add_(self._outer_acceleration(self._until, beyond, after), alpha=beyond)

    def twists(self, before: Array, after: Array) -> Array:
        """As `velocities`, for the solids' (S, 6) twists. A spin counts by its speed at the rim."""
        before = before.reshape(-1, 2, 3) @ self._turn_from(self.start).T
        after = after.reshape(-1, 2, 3) @ self._turn_from(self.end).T
        change = after - before
        if self._share > 1:
            arms = [[1.0, solid.reach] for solid in self.end.bodies.obstacles.solids]
            sizes = np.reshape(arms, (-1, 2)) * np.linalg.norm(change, axis=2)
            change = _limited(change, sizes, self._kick * self._steady_acceleration())
        return np.asarray(after + (self._share - 1) * change).reshape(-1, 6)

    def arc_offsets(self) -> Array:
        """Return the (S, 3) ways from the free solids' chords in the tank to their arcs."""
        bodies = self.start.bodies
        change = (self.end.bodies.twists - bodies.twists)[:, :3]
        change[~self.model.bodies.is_free] = 0.0
        coasted = self.end.tank_motion.coasted_twists(
            self.start.tank_motion, bodies.centres, bodies.twists
        )
        by_inertia = np.linalg.norm((coasted - bodies.twists)[:, :3], axis=1)
        limit = self._kick * self.model.g + by_inertia
        acceleration = _limited(change, np.linalg.norm(change, axis=1), limit) / self._kick

        time = self.schedule.end
        return -acceleration * (time - self.start.time) * (self.end.time - time) / 2

    def _steady_acceleration(self) -> float:
        """Return gravity's, plus the most that the tank has anywhere in the step's second half."""
        model = self.model
        if not model.tank_frame.moves:
            return model.g
        interval = self.end.lag / 2
        first, middle, last = map(model.tank_frame.to_world, self._until + interval * np.arange(3))
        field = (first - 2 * middle + last)[:3] / interval**2
        at_corners = corners(model.obstacles.tank) @ field[:, :3].T + field[:, 3]
        return model.g + float(np.linalg.norm(at_corners, axis=1).max())

    def _turn_from(self, state: State) -> Array:
        """Return the (3, 3) rotation from the tank's axes in a state to those in the frame."""
        axes = self.model.tank_frame.axes
        return axes(self.schedule.end).T @ axes(state.time)

    def _outer_acceleration(self, since: float, duration: float, like: Tensor) -> Tensor:
        """Return gravity plus the particles' mean push, as (3,) or (N, 3) in the tank's axes."""
        to_tank = self.model.tank_frame.axes(self.schedule.end).T
        gravity = upload_like(to_tank @ self.model.gravity, like)
        push = self.schedule.mean_acceleration(self.start.particles.ids, since, duration)
        return gravity if push is None else gravity + affine(to_tank, push.view(-1, 3))
