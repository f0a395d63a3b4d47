"""A simulation's probes, and the liquid's load on its named solids, in each step."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import symmetric_times
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.transfer import to_host, upload
from volfluid.scene.schema import probe_columns
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.transforms import Array
from volfluid.solvers.probes import WIDENING, height_of, mean_at, nearby, surface_height
from volfluid.solvers.sph.moments import Moment
from volfluid.solvers.sph.solver import Solver, SolveStats
from volfluid.solvers.sph.state import State
from volfluid.solvers.walls.backends import make_walls
from volfluid.solvers.walls.reference import WallContact, wall_profile

# Spacings that the scene's top speed covers in the time over which loads are smoothed. The solver
# stops each particle at a wall within one step, so anything shorter would only resolve those blows.
_SMOOTHING = 2.0
# A particle that is wedged in a corner has more pressure than the liquid around it. So its weight
# falls by a factor of e with each such share of its kernel that walls fill, beyond one flat wall's.
_TRUSTED, _ONE_WALL = 0.05, 0.15


def _singled_out(obstacles: Obstacles, index: int) -> Obstacles:
    """Return obstacles whose `Contact` has only one solid's drag, and that solid as its mover."""
    solids = (
        replace(one, moves=True)
        if at == index
        else replace(one, moves=False, solid=one.solid.model_copy(update={"slip": True}))
        for at, one in enumerate(obstacles.solids)
    )
    return replace(obstacles, tank_slips=True, solids=tuple(solids))


class Gauges:
    """Gives a row of `probes.csv` for each step, in SI units and the world's axes."""

    def __init__(self, solver: Solver) -> None:
        self._solver, scene, obstacles = solver, solver.scene, solver.bodies.obstacles
        groups = probe_columns(scene)
        self.columns = ["time", *(name for group in groups.values() for name in group)]
        exact = {one.name for one in scene.probe if one.kind != "pressure"}
        self._is_load = np.array([name not in exact for name, g in groups.items() for _ in g])
        self.memory = np.zeros((2, len(self._is_load)))  # of the two stages that smooth the loads
        given = np.array([one.position for one in scene.probe]).reshape(-1, 3)
        self._points = (given - obstacles.origin) / obstacles.spacing
        beyond = np.abs(self._points - self._points.clip(*obstacles.tank))
        for probe, gap in zip(scene.probe, beyond, strict=True):
            if max(gap[:: 2 if probe.kind == "height" else 1]) > 0.5:
                raise InputError(f"probe '{probe.name}' lies outside the tank; move its position")
        device = solver.constants.gravity.device
        self._walls = {
            index: make_walls(solver.backend, _singled_out(obstacles, index), device)
            for index, solid in enumerate(scene.solid)
            if solid.name
        }

    def _probes(self, now: Moment, pressure: Tensor, share: Tensor, axes: Array) -> list[float]:
        solver, state, row = self._solver, now.state, []
        scene, obstacles = solver.scene, solver.bodies.obstacles
        spacing, floor = obstacles.spacing, obstacles.origin[1]
        x, v, p, hidden = nearby(state.x, self._points, scene.probe, state.v, pressure, share)
        points = upload(self._points, state.x.device, state.x.dtype)
        walls = solver.walls.contact(obstacles, points, wall_profile(Smoothing.CUBIC, WIDENING))
        for probe, point, room in zip(
            scene.probe, self._points, 1 - to_host(walls.share)[0], strict=True
        ):
            if probe.kind == "height":
                row.append(height_of(scene, probe, surface_height(x, point), spacing, floor))
            elif probe.kind == "velocity":
                row += (axes @ mean_at(x, point, v, room) * spacing).tolist()
            else:
                # Each particle's pressure is carried to the probe as in liquid at rest (Adami and
                # others, 2012), since at a wall they all lie on one side of it.
                carried = p + (point - x) @ solver.gravity * (p > 0)
                trust = np.exp((_ONE_WALL - hidden).clip(max=0) / _TRUSTED)
                mean = mean_at(x, point, carried[:, None], room, trust)[0]
                row.append(max(mean, 0.0) * scene.fluid.density * spacing**2)
        return row

    def _load(self, index: int, x: Tensor, v: Tensor, k: Tensor, stress: Tensor) -> Array:
        """Return the force and the torque on a solid, in the simulation's units."""
        solver, bodies = self._solver, self._solver.bodies
        alone, profile = _singled_out(bodies.obstacles, index), wall_profile(solver.pressure_kernel)
        contact = self._walls[index].contact(alone, x, profile)
        rows = (contact.mover >= 0).nonzero()[:, 0]
        gradient = contact.mover_gradient[rows]
        push = k[rows, None] * gradient + symmetric_times(stress[rows], gradient)
        at, speed, pushed, drag = to_host(x[rows], v[rows], push, contact.drag[rows])
        arm, (linear, spin) = at - bodies.centres[index], bodies.velocity[index].reshape(2, 3)
        slip = speed - linear - np.cross(spin, arm)
        force = pushed + solver.constants.viscosity * drag[:, None] * slip
        to_anchor = alone.solids[index].rotation @ bodies.anchors[index] / alone.spacing
        return np.stack([force.sum(0), np.cross(to_anchor + arm, force).sum(0)])

    @torch.no_grad()
    def read(
        self, now: Moment, after: State, contact: WallContact, stats: SolveStats, dt: float
    ) -> Array:
        """Take the moment at which a step began, and the pressures and velocities `after` it."""
        solver, x = self._solver, now.state.x
        spacing, axes = solver.bodies.obstacles.spacing, solver.carrier.placement(now.time)[:3, :3]
        pressure = after.pressure + stats.jolt / dt
        row = self._probes(now, pressure, contact.share, axes) if len(self._points) else []
        stress = x.new_zeros((1, 6)).expand(len(x), 6) if stats.shear is None else stats.shear / dt
        units = solver.scene.fluid.density * spacing ** np.array([[4], [5]])
        for index in self._walls:
            row += (
                (self._load(index, x, after.v, pressure, stress) @ axes.T * units).ravel().tolist()
            )
        # Two first-order lags. Like any linear filter, they keep each impulse.
        share = -np.expm1(-2 * dt * solver.constants.top_speed / _SMOOTHING) if now.time else 1.0
        first = self.memory[0] + share * (row - self.memory[0])
        self.memory = np.stack([first, self.memory[1] + share * (first - self.memory[1])])
        return np.array([now.time, *np.where(self._is_load, self.memory[1], row)])
