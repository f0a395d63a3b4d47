"""A simulation's probes, and the liquid's load on its named solids, in each step."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.affine import affine
from volfluid.core.maths.rows import rows_near, rows_within
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.neighbours.smoothing import SUPPORT, Smoothing
from volfluid.core.pytorch.transfer import to_host, upload_like
from volfluid.core.statistics.bounds import enclosing, grown
from volfluid.solids.obstacles import OPEN, Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.forces import gravity_in_tank
from volfluid.solvers.liquid.sampling import (
    PRESSURE_WIDENING,
    PROBE_WIDENING,
    float_arrays,
    kernel_mean,
    kernel_weights,
    read_height,
    rows_near_probes,
)
from volfluid.solvers.model import Model
from volfluid.solvers.state import State
from volfluid.solvers.walls.backends import make_walls
from volfluid.solvers.walls.reference import Walls, wall_profile

if TYPE_CHECKING:
    from volfluid.solvers.liquid.solver import StepResult

# Pressures and loads are smoothed over the time in which the reference speed covers this many
# spacings. A solver stops each particle at a wall within one step, so anything shorter would only
# resolve those blows.
_SMOOTHING_LENGTH = 2.0
# A mesh counts as one flat wall. A corner of it leaves only this share of the room that one does.
_ROOM_IN_CORNER = 0.25
# The integral of the pressure probes' kernel over a plane through its centre.
_KERNEL_ON_WALL = 1.4 / (SUPPORT * PRESSURE_WIDENING)
_TRAVEL_MARGIN = 2.0  # spacings, for what a step's forces and its drift add to a particle's way
_NO_TANK = np.array([[-OPEN] * 3, [OPEN] * 3])


class Reading(NamedTuple):
    """What the probes have read in one step."""

    row: Array  # of `probes.csv`: the time at which the step began, and then each column
    smoothed_readings: Array  # the next `State.smoothed_readings`


class SolvedStep(NamedTuple):
    """A step in which the solver has acted, and the particles have yet to move."""

    start: State
    control: Control
    result: "StepResult"

    @property
    def pressure(self) -> Tensor:
        """The particles' (N,) mean pressure over the step."""
        pressure = self.result.state.particles.pressure
        if self.result.extra_impulse is None:
            return pressure
        return pressure + self.result.extra_impulse / self.control.dt

    @property
    def longest_way(self) -> float:
        """About the farthest that a particle moves against its container."""
        return self.start.speeds.fastest * self.control.duration + _TRAVEL_MARGIN

    def world_velocities(self, rows: Tensor, tank_moves: bool) -> Tensor:
        """Return some particles' velocities against the world at the start, in the tank's axes."""
        start, control, result = self
        positions = start.particles.positions[rows]
        before = start.particles.velocities[rows]
        if tank_moves:
            before = start.tank_motion.absolute_velocities(positions, before)
        if not control.lag_before:
            return before

        after = result.state.particles.velocities[rows]
        if tank_moves:
            motion = control.tank_motion
            after = affine(motion.rotation.T, motion.absolute_velocities(positions, after))
        return before.lerp(after, control.lag_before / control.dt)

    def later_obstacles(self) -> Obstacles:
        """Return the obstacles with the scripted solids in their poses at the step's end."""
        now = self.start.bodies.obstacles
        solids = list(now.solids)
        for index, pose in self.control.poses.items():
            solids[index] = now.moved(solids[index], pose)
        return replace(now, solids=tuple(solids))


def _alone(obstacles: Obstacles, index: int) -> Obstacles:
    """Return one solid, with no tank."""
    return replace(obstacles, tank=_NO_TANK, solids=(obstacles.solids[index],))


def _strikes(
    walls: Walls, now: Obstacles, later: Obstacles, step: SolvedStep, rows: Tensor | slice
) -> tuple[Tensor, Tensor]:
    """Return where some particles will end the step, and the momentum that they give the walls."""
    particles = step.result.state.particles
    velocities = particles.velocities[rows]
    drift = step.result.drift
    if drift is not None:
        drift = drift[rows].clone()  # since a move with a drift overwrites it, and the velocities
    ends, kept = walls.move(
        now, later, particles.positions[rows], velocities.clone(), step.control.duration, 0.0, drift
    )
    return ends, velocities - kept


def _is_near_mesh(obstacles: Obstacles, points: Array) -> Array:
    """Tell which of the (P, 3) `points` have a mesh within a spacing."""
    is_near = np.zeros(len(points), dtype=bool)
    for solid in obstacles.solids:
        if solid.grid is not None:
            distance, _ = solid.distance(torch.from_numpy(points))
            is_near |= distance.numpy() < 1
    return np.asarray(is_near)


def _check_in_tank(model: Model, points: Array) -> None:
    beyond_walls = np.abs(points - points.clip(*model.obstacles.tank))
    for probe, beyond in zip(model.settings.probes, beyond_walls, strict=True):
        if probe.kind == "height":  # its y has no meaning
            beyond[1] = 0.0
        if beyond.max() > 0.5:
            raise InputError(f"probe '{probe.name}' lies outside the tank; move its position")


class Probes:
    """Gives a row of `probes.csv` for each step, in SI units and the world's axes.

    It takes the particles' pressure and `BodyState.loads` from the solver. To those it adds the
    momentum of the particles that the walls will stop as they move, which in a long step is much of
    an impact. A solver that needs more overrides `trust`, `blows` or `load`.

    Attributes:
        columns: the names of a row's values, from "time" on.
        named_solids: their indices.
    """

    def __init__(self, model: Model) -> None:
        settings = model.settings
        self.model = model

        self.columns = ["time"]
        is_smoothed = []
        unsmoothed = {probe.name for probe in settings.probes if probe.kind != "pressure"}
        for name, columns in settings.probe_columns.items():
            self.columns += columns
            is_smoothed += [name not in unsmoothed] * len(columns)
        self._is_smoothed = np.array(is_smoothed)

        in_metres = np.array([probe.position for probe in settings.probes]).reshape(-1, 3)
        self._points = (in_metres - model.origin) / model.spacing
        _check_in_tank(model, self._points)
        self._is_of_pressure = np.array([probe.kind == "pressure" for probe in settings.probes])

        self.walls = make_walls(model.backend, model.obstacles, model.device)
        solids = settings.boundaries.solids
        self.named_solids = [index for index, solid in enumerate(solids) if solid.name]
        self._lone_walls: dict[int, Walls] = {}

    @torch.no_grad()
    def read(self, start: State, control: Control, result: "StepResult") -> Reading:
        """Read the probes, from the state at the `start` of a step and the solver's `result`."""
        model = self.model
        step = SolvedStep(start, control, result)
        to_world = model.tank_frame.axes(start.time)
        values = self._read_points(step, to_world) if model.settings.probes else []

        powers = np.array([[4], [5]])  # of a length, in a force and in a torque
        units = model.settings.fluid.density * model.spacing**powers
        for index in self.named_solids:
            solid = start.bodies.obstacles.solids[index]
            force, torque = self.load(index, step).reshape(2, 3)
            if not solid.is_free:  # the torque is about the origin of its own frame
                to_anchor = solid.rotation @ solid.geometry.anchor / model.spacing
                torque = torque + np.cross(to_anchor, force)
            values += (np.stack([force, torque]) @ to_world.T * units).ravel().tolist()

        smoothed = _low_pass(start, np.array(values), control.dt)
        reported = np.where(self._is_smoothed, smoothed[1], values)
        return Reading(np.array([start.time, *reported]), smoothed)

    def trust(self, step: SolvedStep, positions: Tensor) -> Tensor:
        """Return the (M,) weights of the pressures of particles at (M, 3) `positions`."""
        return positions.new_ones(len(positions))

    def blows(self, step: SolvedStep, points: Array) -> tuple[Tensor, Tensor]:
        """Return where particles strike walls near (P, 3) `points`, and their (M, 3) impulses."""
        reach = SUPPORT * PRESSURE_WIDENING + step.longest_way
        boxes = np.stack([points - reach, points + reach], 1)
        rows = rows_within(step.start.particles.positions, boxes)
        return _strikes(self.walls, step.start.bodies.obstacles, step.later_obstacles(), step, rows)

    def load(self, index: int, step: SolvedStep) -> Array:
        """Return the (6,) force and torque on a solid, about its position."""
        loads = step.result.state.bodies.loads
        load = np.zeros(6) if loads is None else loads[index]
        if self.model.bodies.is_free[index]:  # no particle loses anything to it as it moves
            return np.asarray(load)

        now = _alone(step.start.bodies.obstacles, index)
        later = _alone(step.later_obstacles(), index)
        if index not in self._lone_walls:
            self._lone_walls[index] = make_walls(self.model.backend, now, self.model.device)
        swept = enclosing([one.solids[0].bounds(one.spacing) for one in (now, later)])
        rows = rows_near(step.start.particles.positions, grown(swept, step.longest_way)[None])
        ends, impulses = _strikes(self._lone_walls[index], now, later, step, rows)

        arms = ends - upload_like(later.solids[0].position, ends)
        columns = [*impulses.unbind(1), *torch.linalg.cross(arms, impulses).unbind(1)]
        (struck,) = to_host(torch.stack([fixed_sum(column.contiguous()) for column in columns]))
        return np.asarray(load + struck / step.control.dt)

    def _read_points(self, step: SolvedStep, to_world: Array) -> list[float]:
        """Return the values of all point probes, column by column."""
        model = self.model
        settings = model.settings
        start, control, result = step
        obstacles = start.bodies.obstacles
        points = self._points - start.offset

        rows = rows_near_probes(settings.probes, points, start.particles.positions)
        near = start.particles.positions[rows]
        near_velocities = step.world_velocities(rows, model.tank_frame.moves)
        profile = wall_profile(Smoothing.CUBIC, PROBE_WIDENING)
        at_probes = self.walls.contact(obstacles, upload_like(points, near), profile)
        blows = near[:0], near[:0]
        if self._is_of_pressure.any():
            blows = self.blows(step, points[self._is_of_pressure])
        of_particles = near, near_velocities, step.pressure[rows], self.trust(step, near)
        positions, velocities, pressures, trust, hidden_fractions, struck_places, impulses = (
            float_arrays(*of_particles, at_probes.density, *blows)
        )

        rooms = 1 - hidden_fractions
        rooms = np.where(_is_near_mesh(obstacles, points), _ROOM_IN_CORNER * rooms, rooms)
        has_struck = impulses.any(1)
        struck_places = struck_places[has_struck]
        forces = np.linalg.norm(impulses[has_struck], axis=1) / control.dt
        # Only surface tension or great viscosity holds a liquid below the air's pressure.
        least_pressure = -np.inf if result.capillarity or result.may_pull else 0.0

        values = []
        for probe, point, room in zip(settings.probes, points, rooms, strict=True):
            if probe.kind == "height":
                values.append(read_height(settings, probe, positions, point, obstacles.origin[1]))
            elif probe.kind == "velocity":
                velocity = kernel_mean(positions, point, velocities, room)
                values += (to_world @ velocity * model.spacing).tolist()
            else:
                # Each particle's pressure is carried to the probe as in liquid at rest (Adami and
                # others, 2012), since at a wall they all lie on one side of it.
                hydrostatic = (point - positions) @ gravity_in_tank(model, control)
                carried = pressures + np.where(pressures > least_pressure, hydrostatic, 0.0)
                weights = trust * kernel_weights(positions, point, PRESSURE_WIDENING)
                (mean,) = kernel_mean(positions, point, carried[:, None], room, weights)
                on_probe = kernel_weights(struck_places, point, PRESSURE_WIDENING) @ forces
                pressure = max(mean, least_pressure) + on_probe / _KERNEL_ON_WALL
                values.append(pressure * settings.fluid.density * model.spacing**2)
        return values


def _low_pass(start: State, values: Array, dt: float) -> Array:
    """Return the (2, C) outputs of two first-order lags in a row, after a step's (C,) `values`.

    Like any linear filter, they keep each impulse.
    """
    blend = 1.0
    if start.time > 0:
        blend = -np.expm1(-2 * dt * start.speeds.reference / _SMOOTHING_LENGTH)
    first, second = start.smoothed_readings
    first = first + blend * (values - first)
    second = second + blend * (first - second)
    return np.stack([first, second])
