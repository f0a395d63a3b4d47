"""Solids that move, by keyframes or freely, and their exchange of momentum with the liquid.

Lengths are in particle spacings, and a particle's mass is 1. A solid's velocity is six numbers:
linear, then angular.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import add_rows, dot, symmetric_times, unit
from volfluid.core.pytorch.transfer import ReadBackBatch, upload
from volfluid.scene.schema import Scene
from volfluid.scene.tables.movement import is_scripted
from volfluid.solids.meshes.morphing import Morph
from volfluid.solids.meshes.sequences import is_sequence
from volfluid.solids.motion import scripted_pose, tank_displacement
from volfluid.solids.obstacles import Obstacle, Obstacles
from volfluid.solids.transforms import Array, inverse_pose, rotation_matrix, spin_between
from volfluid.solvers.rigid.collisions import collide
from volfluid.solvers.walls.reference import WallContact


class Bodies:
    """The solids' poses, and their linear and angular velocities as (S, 6), in the tank's frame."""

    def __init__(self, scene: Scene, obstacles: Obstacles) -> None:
        self._tank, self.obstacles = scene.tank, obstacles
        self.velocity = np.zeros((len(obstacles.solids), 6))
        self.any_move = any(solid.moves for solid in obstacles.solids)
        self.free = np.array([s.solid.density is not None for s in obstacles.solids], dtype=bool)
        self._fluid_density = scene.fluid.density
        moving = [(index, one.solid) for index, one in enumerate(obstacles.solids) if one.moves]
        self._driven = [index for index, solid in moving if solid.density is None]
        self.morphs = {
            index: Morph(solid.mesh, obstacles.spacing, scene.time.fps, solid.container)
            for index, solid in moving
            if solid.mesh and is_sequence(solid)
        }
        self.drive_to(0.0)

    def drive_to(self, time: float) -> None:
        """Give the solids that the scene moves their poses and their shapes at a `time`."""
        solids = list(self.obstacles.solids)
        for index in self._driven:
            solids[index] = solid = self._scripted(index, time)
            if morph := self.morphs.get(index):
                low, high = morph.mesh.bounds
                middle = (low + high) / 2
                shape = replace(solid.geometry, middle=middle, mesh=morph.mesh, anchor=np.zeros(3))
                solids[index] = replace(solid, geometry=shape, grid=morph.grid(time))
        self.obstacles = replace(self.obstacles, solids=tuple(solids))

    def _inertia(self, solid: Obstacle) -> tuple[float, Array]:
        """Return the mass of a free solid, and its (3, 3) moment of inertia in the world."""
        volume = solid.geometry.volume / self.obstacles.spacing**3
        mass = volume * (solid.solid.density or 0.0) / self._fluid_density
        own = mass / self.obstacles.spacing**2 * solid.geometry.gyration
        return mass, solid.rotation @ own @ solid.rotation.T

    def lightest(self) -> float:
        """Return the least mass that a free solid has for a unit of its surface."""
        free = (self.obstacles.solids[index] for index in np.flatnonzero(self.free))
        each = (self._inertia(one)[0] / one.geometry.area for one in free)
        return min(each, default=math.inf) * self.obstacles.spacing**2

    def mobility(self) -> Array:
        """Return each solid's (6, 6) inverse mass; zero unless it is free."""
        mobility = np.zeros((len(self.free), 6, 6))
        for index in np.flatnonzero(self.free):
            mass, moment = self._inertia(self.obstacles.solids[index])
            mobility[index, :3, :3] = np.eye(3) / mass
            mobility[index, 3:, 3:] = np.linalg.inv(moment)
        return mobility

    def energy(self, poses: Array, twists: Array, gravity: Array, datum: Array) -> float:
        """Return the free solids' kinetic energy, plus their potential energy above `datum`."""
        total = 0.0
        for index in np.flatnonzero(self.free):
            solid = self.obstacles.posed(poses).solids[index]
            linear, spin = twists[index].reshape(2, 3)
            mass, moment = self._inertia(solid)
            total += mass * (linear @ linear / 2 - gravity @ (solid.position - datum))
            total += spin @ moment @ spin / 2
        return total

    def top_speed(self) -> float:
        """Return a bound on the speed of any point of any solid."""
        if not self.any_move:
            return 0.0
        spacing = self.obstacles.spacing
        speeds = np.linalg.norm(self.velocity.reshape(-1, 2, 3), axis=2)
        arms = [np.abs(s.geometry.middle) / spacing + s.half for s in self.obstacles.solids]
        growth = [solid.grid.speed if solid.grid else 0.0 for solid in self.obstacles.solids]
        return float((speeds[:, 0] + speeds[:, 1] * np.linalg.norm(arms, axis=1) + growth).max())

    @property
    def anchors(self) -> Array:
        """Each solid's `Geometry.anchor`, as (S, 3) in metres."""
        return np.array([solid.geometry.anchor for solid in self.obstacles.solids]).reshape(-1, 3)

    @property
    def centres(self) -> Array:
        return np.array([solid.position for solid in self.obstacles.solids]).reshape(-1, 3)

    def _scripted(self, index: int, time: float) -> Obstacle:
        solid = self.obstacles.solids[index]
        at = scripted_pose(solid.solid, time)
        if is_scripted(solid.solid):
            at = inverse_pose(tank_displacement(self._tank, time)) @ at
        if morph := self.morphs.get(index):
            return self.obstacles.moved(solid, at @ morph.pose(time))
        return self.obstacles.moved(solid, solid.geometry.anchor_pose(at))

    def restore(self, centres: Array, rotations: Array, velocity: Array) -> None:
        """Go back to what was saved.

        Solids with an anchor are left to `drive_to`. They are never free, and a stored run may
        hold their pivots in place of their anchors.
        """
        solids = list(self.obstacles.solids)
        for index, solid in enumerate(solids):
            if not solid.geometry.anchor.any():
                solids[index] = replace(solid, position=centres[index], rotation=rotations[index])
        self.obstacles = replace(self.obstacles, solids=tuple(solids))
        self.velocity = velocity.copy()

    def follow_keyframes(self, time: float, dt: float) -> None:
        """Give each keyframed solid the velocity that takes it through the next `dt`."""
        for index in self._driven:
            solid, later = self.obstacles.solids[index], self._scripted(index, time + dt)
            spin = spin_between(solid.rotation, later.rotation)
            self.velocity[index] = np.hstack([later.position - solid.position, spin]) / dt

    def fall(self, gravity: Array, dt: float) -> None:
        """Let gravity act on the free solids, as far as what they rest on allows."""
        if self.free.any():
            self.velocity[self.free, :3] += dt * gravity
            self.velocity = collide(self.obstacles, self.mobility(), self.velocity, dt)

    def move(self, time: float, dt: float) -> None:
        """Move all solids on from `time` by `dt`."""
        if not self.any_move:
            return
        if self.free.any():
            self.velocity = collide(self.obstacles, self.mobility(), self.velocity, dt)
        moved = []
        for solid, velocity in zip(self.obstacles.solids, self.velocity, strict=True):
            if solid.solid.density is not None:
                momentum = self._inertia(solid)[1] @ velocity[3:]
                rotation = rotation_matrix(dt * velocity[3:]) @ solid.rotation
                solid = replace(
                    solid, position=solid.position + dt * velocity[:3], rotation=rotation
                )
                velocity[3:] = np.linalg.solve(self._inertia(solid)[1], momentum)
            moved.append(solid)
        self.obstacles = replace(self.obstacles, solids=tuple(moved))
        self.drive_to(time + dt)


class Coupling:
    """The moving solids as the particles that touch them see them, during one step.

    A free solid answers to the pressure inside the solve, not after it, so even a very light one
    is stable. What the solids gain stays on the device until `answer` hands it over, with a
    read-back that the solver makes anyway.
    """

    def __init__(self, bodies: Bodies, contact: WallContact, x: Tensor, touching: int) -> None:
        self._bodies, self._count = bodies, len(x)
        self._rows = (contact.mover >= 0).nonzero_static(size=touching).flatten()
        self._which = contact.mover[self._rows].long()
        self._arm = x[self._rows] - upload(bodies.centres, x.device, x.dtype)[self._which]
        self._gradient = contact.mover_gradient[self._rows]
        self._lever = self._wrench(self._gradient)
        self._mobility = upload(bodies.mobility(), x.device, x.dtype)
        self._gained = x.new_zeros(bodies.velocity.shape)
        self._uploaded = np.zeros_like(bodies.velocity), self._gained
        self._swelling: Tensor | None = None  # the velocity that the solids' change of shape adds
        for index in bodies.morphs:
            if (growth := bodies.obstacles.solids[index].growth(x[self._rows])) is not None:
                own = -unit(self._gradient) * (growth * (self._which == index))[:, None]
                self._swelling = own if self._swelling is None else self._swelling + own

    def _wrench(self, force: Tensor) -> Tensor:
        return torch.cat([force, torch.linalg.cross(self._arm, force)], 1)

    def _per_solid(self, values: Tensor) -> Tensor:
        total = values.new_zeros((len(self._mobility), *values.shape[1:]))
        return add_rows(total, self._which, values)

    def _per_particle(self, values: Tensor) -> Tensor:
        total = values.new_zeros((self._count, *values.shape[1:]))
        return total.index_copy(0, self._rows, values)

    def _response(self, wrench: Tensor) -> Tensor:
        return (self._mobility * self._per_solid(wrench)[:, None]).sum(2)

    def _gain(self, k: Tensor | None) -> Tensor:
        if k is None:
            return self._gained
        return self._gained + self._response(k[self._rows, None] * self._lever)

    def _velocity(self, k: Tensor | None) -> Tensor:
        known = self._bodies.velocity
        if not np.array_equal(known, self._uploaded[0]):
            self._uploaded = known.copy(), upload(known, self._lever.device, self._lever.dtype)
        return self._uploaded[1] + self._gain(k)

    def flux(self, k: Tensor | None = None) -> Tensor:
        """Return the density that the solids take away per second, after the impulses `k`."""
        flux = (self._lever * self._velocity(k)[self._which]).sum(1)
        if self._swelling is not None:
            flux = flux + dot(self._gradient, self._swelling)
        return self._per_particle(flux)

    def stiffness(self) -> Tensor:
        """Return a bound on how much the flux at a particle answers to the impulses."""
        reach = (self._mobility.abs() * self._per_solid(self._lever.abs())[:, None]).sum(2)
        return self._per_particle((self._lever.abs() * reach[self._which]).sum(1))

    def answer(self, k: Tensor | None, trip: ReadBackBatch) -> Callable[[], None]:
        """Return a function that hands the solids what they have gained, and the impulses `k`."""
        change = trip.add(self._gain(k))

        def apply() -> None:
            self._bodies.velocity += change()
            self._gained = torch.zeros_like(self._gained)

        return apply

    def apply(self, k: Tensor) -> None:
        """Let the pressure impulses `k` act on the free solids."""
        self._gained = self._gain(k).detach()

    def apply_skewed(self, k: Tensor) -> None:
        """As `apply`, for impulses that are (N, 6) symmetric tensors."""
        change = self._response(self._wrench(symmetric_times(k[self._rows], self._gradient)))
        self._gained = self._gained + change.detach()

    def wall_velocity(self) -> Tensor:
        """Return the velocity of the solid at each particle that touches one, and else zero."""
        linear, spin = self._velocity(None)[self._which].split(3, 1)
        linear = linear if self._swelling is None else linear + self._swelling
        return self._per_particle(linear + torch.linalg.cross(spin, self._arm))

    def apply_drag(self, grip: Tensor, v: Tensor) -> None:
        """Give free solids the momentum that the particles lost to them: grip x (v - v_wall)."""
        lost = (grip[:, None] * (v - self.wall_velocity()))[self._rows]
        # As in an implicit step, the liquid that sticks to a solid adds to its mass.
        carried = self._per_solid(grip[self._rows]) * self._mobility[:, 0, 0]
        change = self._response(self._wrench(lost)) / (1 + 3 * carried[:, None])
        self._gained = self._gained + change.detach()
