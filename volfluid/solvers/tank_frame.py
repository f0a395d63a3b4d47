"""The tank's frame of reference, in which the liquid is simulated. Lengths are in spacings.

The tank's walls stand still in that frame, however it moves. In return, each step changes the
velocities so that a particle which nothing touches flies straight in the world. That one change
covers all inertial forces, the Coriolis and the centrifugal force included.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.affine import affine
from volfluid.scene.settings import TankSettings
from volfluid.solids.motion import INSTANT, tank_displacement
from volfluid.solids.transforms import Array, inverse_pose


@dataclass(frozen=True, eq=False)
class TankMotion:
    """How the tank's frame moves during one step.

    Attributes:
        rotation: (3, 3) from the frame's axes at the start of the step to those at its end.
        drift: (3, 4) from a position in the frame to the velocity that a point which is at rest in
            the world has there.
    """

    rotation: Array
    drift: Array

    @property
    def drift_spin(self) -> Array:
        """The (3,) angular velocity of the `drift`, which is minus the tank's own."""
        linear_part = self.drift[:, :3]
        antisymmetric = (linear_part - linear_part.T) / 2
        return np.array([antisymmetric[2, 1], antisymmetric[0, 2], antisymmetric[1, 0]])

    def absolute_velocities(self, positions: Tensor, velocities: Tensor) -> Tensor:
        """Return the (N, 3) velocities after this step against the world, in the tank's axes."""
        return affine(self.rotation, velocities) - affine(self.drift, positions)

    def relative_velocities(self, positions: Tensor, absolute: Tensor) -> Tensor:
        """Return the (N, 3) velocities of which `absolute_velocities` makes the `absolute` ones."""
        return affine(self.rotation.T, absolute + affine(self.drift, positions))

    def twists_at_rest(self, centres: Array) -> Array:
        """Return the (S, 6) twists of solids at (S, 3) `centres` that rest in the world."""
        linear = (centres @ self.drift[:, :3].T + self.drift[:, 3]) @ self.rotation
        return np.hstack([linear, np.broadcast_to(self.drift_spin, linear.shape)])

    def absolute_twists(self, centres: Array, twists: Array) -> Array:
        """As `absolute_velocities`, for the (S, 6) twists of solids at (S, 3) `centres`."""
        linear = torch.from_numpy(twists[:, :3])
        linear = self.absolute_velocities(torch.from_numpy(centres), linear)
        angular = twists[:, 3:] - self.drift_spin
        return np.hstack([linear.numpy(), angular])

    def coasted_velocities(
        self, previous: "TankMotion", positions: Tensor, velocities: Tensor
    ) -> Tensor:
        """Return what the `previous` step's (N, 3) velocities become in this one, with no force."""
        rotation = self.rotation @ previous.rotation
        drift_change = self.drift - self.rotation @ previous.drift
        return affine(rotation, velocities) + affine(drift_change, positions)

    def coasted_twists(self, previous: "TankMotion", centres: Array, twists: Array) -> Array:
        """As `coasted_velocities`, for the (S, 6) twists of solids at (S, 3) `centres`."""
        linear = torch.from_numpy(twists[:, :3])
        linear = self.coasted_velocities(previous, torch.from_numpy(centres), linear)
        angular = (twists[:, 3:] - previous.drift_spin) @ self.rotation.T + self.drift_spin
        return np.hstack([linear.numpy(), angular])


AT_REST = TankMotion(rotation=np.eye(3), drift=np.zeros((3, 4)))


class TankFrame:
    """Where the tank's frame is at any time. Without a tank, or a script, it is the world's."""

    def __init__(self, tank: TankSettings | None, spacing: float, origin: Array) -> None:
        self.moves = tank is not None and tank.script is not None
        self._tank = tank
        self._to_metres = np.block([[spacing * np.eye(3), origin[:, None]], [np.eye(4)[3:]]])

    def in_spacings(self, displacement: Array) -> Array:
        """Convert a (4, 4) displacement from metres to spacings about the simulation's origin."""
        return np.asarray(np.linalg.solve(self._to_metres, displacement @ self._to_metres))

    def to_world(self, time: float) -> Array:
        """Return the (4, 4) matrix from the tank's frame to the world, both in spacings."""
        return self.in_spacings(tank_displacement(self._tank, time))

    def axes(self, time: float) -> Array:
        """Return the (3, 3) rotation from the tank's axes to the world's."""
        return self.to_world(time)[:3, :3]

    def motion(self, time: float, dt: float) -> TankMotion:
        """Return the frame's motion during the step of length `dt` that starts at `time`."""
        start_to_end = inverse_pose(self.to_world(time + dt)) @ self.to_world(time)
        drift = (start_to_end - np.eye(4))[:3] / dt
        return TankMotion(start_to_end[:3, :3], drift)

    def first_motion(self) -> TankMotion:
        """Return the frame's motion at time 0, as that of a step which takes no time."""
        if not self.moves:
            return AT_REST
        return TankMotion(np.eye(3), self.motion(0.0, INSTANT).drift)
