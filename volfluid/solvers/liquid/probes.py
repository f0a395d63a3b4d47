"""A simulation's probes, and the liquid's load on its named solids, in each step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import symmetric_times
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import value_of
from volfluid.core.pytorch.transfer import to_host, upload_like
from volfluid.solids.obstacles import Obstacles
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
from volfluid.solvers.liquid.solver import StepResult, WallFriction
from volfluid.solvers.model import Model
from volfluid.solvers.state import State
from volfluid.solvers.walls.backends import make_walls
from volfluid.solvers.walls.reference import wall_profile

# Pressures and loads are smoothed over the time in which the reference speed covers this many
# spacings. A solver stops each particle at a wall within one step, so anything shorter would only
# resolve those blows.
_SMOOTHING_LENGTH = 2.0
# A particle that is wedged between walls has more pressure than the liquid around it: a tenth more
# in an edge, and up to 60 % in a corner. Its weight is a Gaussian of its `_wedging`, of this width.
# The least weight serves where no other particle is near.
_TRUST_WIDTH = 0.25
_LEAST_TRUST = 1e-3
# Walls are looked for at these offsets from a particle, since a mesh shows only its nearest face.
_FEELERS = 0.25 * np.vstack([np.eye(3), -np.eye(3)])
# A mesh counts as one flat wall. A corner of it leaves only this share of the room that one does.
_ROOM_IN_CORNER = 0.25


class Reading(NamedTuple):
    """What the probes have read in one step."""

    row: Array  # of `probes.csv`: the time at which the step began, and then each column
    smoothed_readings: Array  # the next `State.smoothed_readings`


def _only_solid(obstacles: Obstacles, index: int) -> Obstacles:
    """Return obstacles whose wall contact singles out one solid: its gradient, and its drag."""
    solids = [
        replace(other, moves=False, solid=replace(other.solid, slip=True))
        for other in obstacles.solids
    ]
    solids[index] = replace(obstacles.solids[index], moves=True)
    return replace(obstacles, tank_slips=True, solids=tuple(solids))


def _wedging(virial: Array) -> Array:
    """Return how far walls press on particles from several directions, by their (N, 6) `virial`.

    It is 0 at one wall or none, up to 1/2 at two that meet squarely, and up to 2/3 at three.
    """
    squared_trace = virial[:, :3].sum(1) ** 2
    squared_norm = (virial**2) @ [1, 1, 1, 2, 2, 2]
    return np.asarray((squared_trace - squared_norm) / (squared_trace + 1e-6))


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

    Attributes:
        columns: the names of a row's values, from "time" on.
    """

    def __init__(self, model: Model, pressure_kernel: Smoothing) -> None:
        settings = model.settings
        self._model = model
        self._pressure_profile = wall_profile(pressure_kernel)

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

        self._walls = make_walls(model.backend, model.obstacles, model.device)
        self._walls_of_named_solids = {
            index: make_walls(model.backend, _only_solid(model.obstacles, index), model.device)
            for index, solid in enumerate(settings.boundaries.solids)
            if solid.name
        }

    @torch.no_grad()
    def read(self, start: State, control: Control, result: StepResult) -> Reading:
        """Read the probes, from the state at the `start` of a step and the solver's `result`."""
        model = self._model
        to_world = model.tank_frame.axes(start.time)
        pressure = result.state.particles.pressure
        if result.extra_impulse is not None:
            pressure = pressure + result.extra_impulse / control.dt

        values = []
        if model.settings.probes:
            values += self._read_points(start, control, result, pressure, to_world)

        force_and_torque_units = model.settings.fluid.density * model.spacing ** np.array(
            [[4], [5]]
        )
        for index in self._walls_of_named_solids:
            load = self._load(index, start, control, result, pressure)
            values += (load @ to_world.T * force_and_torque_units).ravel().tolist()

        smoothed = _low_pass(start, np.array(values), control.dt)
        reported = np.where(self._is_smoothed, smoothed[1], values)
        return Reading(np.array([start.time, *reported]), smoothed)

    def _read_points(
        self, start: State, control: Control, result: StepResult, pressure: Tensor, to_world: Array
    ) -> list[float]:
        """Return the values of all point probes, column by column."""
        model = self._model
        settings = model.settings
        obstacles = start.bodies.obstacles
        points = self._points - start.offset

        rows = rows_near_probes(settings.probes, points, start.particles.positions)
        near = start.particles.positions[rows]
        near_velocities = start.particles.velocities[rows]
        if model.tank_frame.moves:
            near_velocities = start.tank_motion.absolute_velocities(near, near_velocities)
        feelers = (near[:, None] + upload_like(_FEELERS, near)).view(-1, 3)
        contact = self._walls.contact(obstacles, feelers, self._pressure_profile)
        profile = wall_profile(Smoothing.CUBIC, PROBE_WIDENING)
        at_probes = self._walls.contact(obstacles, upload_like(points, near), profile)
        positions, velocities, pressures, wall_virials, hidden_fractions = float_arrays(
            near, near_velocities, pressure[rows], contact.virial, at_probes.density
        )

        rooms = 1 - hidden_fractions
        rooms = np.where(_is_near_mesh(obstacles, points), _ROOM_IN_CORNER * rooms, rooms)
        wedging = _wedging(wall_virials.reshape(-1, len(_FEELERS), 6).sum(1))
        trust = np.exp(-((wedging / _TRUST_WIDTH) ** 2)) + _LEAST_TRUST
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
                values.append(max(mean, least_pressure) * settings.fluid.density * model.spacing**2)
        return values

    def _load(
        self, index: int, start: State, control: Control, result: StepResult, pressure: Tensor
    ) -> Array:
        """Return the (2, 3) force and torque on a solid, in the simulation's units and axes."""
        loads = result.state.bodies.loads
        if self._model.bodies.is_free[index] and loads is not None:  # the solver has summed it
            return np.asarray(loads[index].reshape(2, 3))

        obstacles = _only_solid(start.bodies.obstacles, index)
        solid = obstacles.solids[index]
        walls = self._walls_of_named_solids[index]
        contact = walls.contact(obstacles, start.particles.positions, self._pressure_profile)
        touching = (contact.moving_solid >= 0).nonzero()[:, 0]

        friction = result.friction or WallFriction(
            value_of(self._model.viscosity), result.state.particles.velocities
        )
        drag = friction.viscosity * contact.drag[touching]
        dragged = friction.velocities
        if friction.curving is not None:
            dragged = dragged - friction.curving
        attraction = pressure.new_zeros(6)
        if capillarity := result.capillarity:
            pressure = pressure + capillarity.pressure
            drag = drag + capillarity.line_drag[touching]
            if capillarity.wrenches is not None:
                attraction = capillarity.wrenches[index]

        gradient = contact.moving_gradient[touching]
        pushes = pressure[touching, None] * gradient
        if result.stress_impulse is not None:
            pushes = pushes + symmetric_times(
                result.stress_impulse[touching] / control.dt, gradient
            )
        positions, velocities, pressure_forces, drag_rates, wrench = to_host(
            start.particles.positions[touching],
            dragged[touching],
            pushes,
            drag,
            attraction,
        )

        arms = positions - solid.position
        linear, angular = result.state.bodies.twists[index].reshape(2, 3)
        slip = velocities - linear - np.cross(angular, arms)
        forces = pressure_forces + drag_rates[:, None] * slip
        force = forces.sum(0) + wrench[:3]
        torque = np.cross(arms, forces).sum(0) + wrench[3:]

        # The torque is taken about the origin of the solid's own frame, and not about its anchor.
        to_anchor = solid.rotation @ solid.geometry.anchor / obstacles.spacing
        return np.stack([force, torque + np.cross(to_anchor, force)])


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
