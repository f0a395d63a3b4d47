"""The tank's own frame, in which the liquid is simulated. Lengths are in particle spacings.

Its walls stand still there, however it moves. A step changes each velocity so that a particle which
nothing touches flies straight in the world. That covers the Coriolis and the centrifugal force.
"""

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.scene.tables.physics import TankTable
from volfluid.solids.motion import tank_displacement
from volfluid.solids.transforms import Array, inverse_pose


class Carrier:
    """A moving tank during one step. Before the first step it is at rest."""

    def __init__(self, tank: TankTable | None, spacing: float, origin: Array) -> None:
        self._tank = tank
        self._to_metres = np.block([[spacing * np.eye(3), origin[:, None]], [np.eye(4)[3:]]])
        # For the last step and for this one: how its frame turns, and the velocity field that a
        # point at rest in the world has in it.
        self._this: tuple[Array, Array] = np.eye(3), np.zeros((3, 4))
        self._last = self._this

    def local(self, matrix: Array) -> Array:
        """Return a (4, 4) displacement of the world as one of the simulation's coordinates."""
        return np.asarray(np.linalg.solve(self._to_metres, matrix @ self._to_metres))

    def placement(self, time: float) -> Array:
        """Return the (4, 4) matrix from the tank's frame to the world's."""
        return self.local(tank_displacement(self._tank, time))

    def begin(self, time: float, dt: float) -> None:
        """Start the next step."""
        step = inverse_pose(self.placement(time + dt)) @ self.placement(time)
        self._last, self._this = self._this, (step[:3, :3], (step - np.eye(4))[:3] / dt)

    def gravity(self, world: Array, time: float) -> Array:
        return np.asarray(world @ self.placement(time)[:3, :3])

    def kicked(self, x: Tensor, v: Tensor) -> Tensor:
        """Return the last step's velocities as they would be in this one, with no force at work."""
        (turned, drifted), (turn, drift) = self._last, self._this
        return affine(turn @ turned, v) + affine(drift - turn @ drifted, x)

    def absolute(self, x: Tensor, v: Tensor) -> Tensor:
        """Return the velocities after this step against the world, in the tank's axes."""
        turn, drift = self._this
        return affine(turn, v) - affine(drift, x)

    def kicked_twists(self, centres: Array, twists: Array) -> Array:
        """As `kicked`, for solids' (S, 6) velocities and spins."""
        linear = self.kicked(torch.from_numpy(centres), torch.from_numpy(twists[:, :3])).numpy()
        spin = (twists[:, 3:] - _spin(self._last[1])) @ self._this[0].T + _spin(self._this[1])
        return np.hstack([linear, spin])

    def absolute_twists(self, centres: Array, twists: Array) -> Array:
        """As `absolute`, for solids' (S, 6) velocities and spins."""
        linear = self.absolute(torch.from_numpy(centres), torch.from_numpy(twists[:, :3])).numpy()
        return np.hstack([linear, twists[:, 3:] - _spin(self._this[1])])

    @property
    def memory(self) -> Array:
        """All that the next step needs of this one."""
        return np.hstack(self._this)

    @memory.setter
    def memory(self, rows: Array) -> None:
        self._this = rows[:, :3], rows[:, 3:]


def _spin(field: Array) -> Array:
    """Return the angular velocity of a (3, 4) velocity field."""
    skew = (field[:, :3] - field[:, :3].T) / 2
    return np.array([skew[2, 1], skew[0, 2], skew[1, 0]])
