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
    PROBE_WIDENING,
    gather_near_probes,
    kernel_mean,
    read_height,
)
from volfluid.solvers.liquid.solver import StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.state import State
from volfluid.solvers.walls.backends import make_walls
from volfluid.solvers.walls.reference import wall_profile

# Pressures and loads are smoothed over the time in which the reference speed covers this many
# spacings. A solver stops each particle at a wall within one step, so anything shorter would only
# resolve those blows.
_SMOOTHING_LENGTH = 2.0
# A particle that is wedged in a corner has more pressure than the liquid around it. So its weight
# falls by a factor of e with each `_TRUST_DECAY` of its kernel that walls fill, beyond one wall's.
_TRUST_DECAY = 0.05
_ONE_WALL_DENSITY = 0.15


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

        all_positions = start.particles.positions
        all_velocities = start.particles.velocities
        if model.tank_frame.moves:
            all_velocities = start.tank_motion.absolute_velocities(all_positions, all_velocities)
        all_wall_densities = result.wall_density
        if all_wall_densities is None:
            contact = self._walls.contact(obstacles, all_positions, self._pressure_profile)
            all_wall_densities = contact.density
        positions, velocities, pressures, wall_densities = gather_near_probes(
            settings.probes,
            points,
            all_positions,
            all_velocities,
            pressure,
            all_wall_densities,
        )

        on_device = upload_like(points, all_positions)
        profile = wall_profile(Smoothing.CUBIC, PROBE_WIDENING)
        (hidden_fractions,) = to_host(self._walls.contact(obstacles, on_device, profile).density)
        rooms = 1 - hidden_fractions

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
                carried = pressures + np.where(pressures > 0, hydrostatic, 0.0)
                trust = np.exp((_ONE_WALL_DENSITY - wall_densities).clip(max=0) / _TRUST_DECAY)
                (mean,) = kernel_mean(positions, point, carried[:, None], room, trust)
                values.append(max(mean, 0.0) * settings.fluid.density * model.spacing**2)
        return values

    def _load(
        self, index: int, start: State, control: Control, result: StepResult, pressure: Tensor
    ) -> Array:
        """Return the (2, 3) force and torque on a solid, in the simulation's units and axes."""
        obstacles = _only_solid(start.bodies.obstacles, index)
        solid = obstacles.solids[index]
        walls = self._walls_of_named_solids[index]
        contact = walls.contact(obstacles, start.particles.positions, self._pressure_profile)
        touching = (contact.moving_solid >= 0).nonzero()[:, 0]

        gradient = contact.moving_gradient[touching]
        pushes = pressure[touching, None] * gradient
        if result.stress_impulse is not None:
            pushes = pushes + symmetric_times(
                result.stress_impulse[touching] / control.dt, gradient
            )
        positions, velocities, pressure_forces, drag = to_host(
            start.particles.positions[touching],
            result.state.particles.velocities[touching],
            pushes,
            contact.drag[touching],
        )

        arms = positions - solid.position
        linear, angular = result.state.bodies.twists[index].reshape(2, 3)
        slip = velocities - linear - np.cross(angular, arms)
        forces = pressure_forces + value_of(self._model.viscosity) * drag[:, None] * slip

        # The torque is taken about the origin of the solid's own frame, and not about its anchor.
        to_anchor = solid.rotation @ solid.geometry.anchor / obstacles.spacing
        torques = np.cross(to_anchor + arms, forces)
        return np.stack([forces.sum(0), torques.sum(0)])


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
