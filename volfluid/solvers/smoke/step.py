"""One time step of smoke: Stam's stable fluids (1999), on a staggered grid."""

import math

from torch import Tensor

from volfluid.core.runtime import Backend
from volfluid.solvers.smoke.advection import CENTRES, advect, advect_velocity
from volfluid.solvers.smoke.barriers import keep_to_own_side
from volfluid.solvers.smoke.diffusion import DiffusionSolver, diffuse_velocity
from volfluid.solvers.smoke.forces import add_buoyancy, add_confinement, add_turbulence
from volfluid.solvers.smoke.model import SmokeModel, SmokeState
from volfluid.solvers.smoke.pressure import PressureSolver
from volfluid.solvers.smoke.solids import GridSolids
from volfluid.solvers.smoke.staggered import FaceVelocity, StaggeredGrid

# Of the projection before advection. The one after it removes the divergence that this leaves,
# so this takes two or three iterations where that takes four or five.
_ROUGH_TOLERANCE = 1e-2


def step(model: SmokeModel, state: SmokeState, air: "AirSolver", time: float, dt: float) -> int:
    """Advance the `state` in place from `time` by `dt`. Return the pressure solves' iterations."""
    settings = model.settings
    solids_before = state.solids or model.solids_at(time, dt)
    state.solids = model.solids_at(time + dt, dt) if model.solids_move else solids_before
    for source in model.sources:
        if source.start <= time < source.stop:
            source.emit(state.velocity, state.scalars)

    # Body forces.
    if settings.vorticity:
        add_confinement(model, state, dt)
    add_buoyancy(model, state, dt)
    if settings.turbulence:
        add_turbulence(model, state, time, dt)

    # Viscosity, advection and incompressibility.
    viscosity = settings.viscosity / settings.cell**2
    state.velocity, iterations = air.step(state.velocity, dt, viscosity, state.solids)

    # The smoke goes with the air, spreads and fades.
    diffusivity = settings.diffusion / settings.cell**2
    remaining = math.exp(-settings.fade * dt)
    state.scalars = [
        air.transport(state.velocity, field, dt, diffusivity, state.solids, solids_before)
        for field in state.scalars
    ]
    for field in state.scalars:
        field.mul_(remaining)
    return iterations


class AirSolver:
    """Solves the incompressible Navier-Stokes equations on one grid, whose cells are its unit."""

    def __init__(
        self, grid: StaggeredGrid, *, maccormack: bool = False, backend: Backend = "compiled"
    ) -> None:
        self._grid = grid
        self._maccormack = maccormack
        self._backend = backend
        self._pressure = PressureSolver(grid, backend)
        self._diffusion = DiffusionSolver(grid, backend)

    def step(
        self, velocity: FaceVelocity, dt: float, viscosity: float, solids: GridSolids | None = None
    ) -> tuple[FaceVelocity, int]:
        """Return the velocity after `dt`, and the pressure's iterations. `velocity` is used up."""
        if viscosity:
            diffuse_velocity(self._grid, velocity, viscosity * dt)
        # Advection needs a velocity that is free of divergence, and does not leave one.
        iterations = self._pressure.project(velocity, solids, _ROUGH_TOLERANCE)
        velocity = advect_velocity(velocity, dt, self._maccormack, self._backend)
        iterations += self._pressure.project(velocity, solids)
        return velocity, iterations

    def transport(
        self,
        velocity: FaceVelocity,
        field: Tensor,
        dt: float,
        diffusivity: float,
        solids: GridSolids | None = None,
        solids_before: GridSolids | None = None,
    ) -> Tensor:
        """Return a concentration after `dt` of advection and diffusion.

        None stays in the `solids`, or passes them. If they move, give them as they were before.
        """
        advected = advect(velocity, field, CENTRES, dt, self._maccormack, self._backend)
        if solids is not None:
            keep_to_own_side(velocity, solids, (solids_before or solids).air, dt, field, advected)
        if diffusivity:
            return self._diffusion.diffuse(advected, diffusivity * dt, solids)
        return advected
