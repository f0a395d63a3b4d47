"""One time step of smoke: Stam's stable fluids (1999), on a staggered grid."""

import math

from torch import Tensor

from volfluid.core.runtime import Backend
from volfluid.solvers.grid.advection import CENTRES, advect, advect_velocity
from volfluid.solvers.grid.diffusion import diffuse_concentration, diffuse_velocity
from volfluid.solvers.grid.pressure import PressureSolver
from volfluid.solvers.grid.solid_cells import SolidCells
from volfluid.solvers.grid.staggered import FaceVelocity, StaggeredGrid
from volfluid.solvers.smoke.forces import add_buoyancy, add_confinement, add_turbulence
from volfluid.solvers.smoke.model import SmokeModel, SmokeState


def step(model: SmokeModel, state: SmokeState, air: "AirSolver", time: float, dt: float) -> int:
    """Advance the `state` in place from `time` by `dt`. Return the pressure solves' iterations."""
    settings = model.settings
    if model.solids_move:
        state.solids = model.solids_at(time, dt)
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
        air.transport(state.velocity, field, dt, diffusivity, state.solids).mul_(remaining)
        for field in state.scalars
    ]
    return iterations


class AirSolver:
    """Solves the incompressible Navier-Stokes equations on one grid, whose cells are its unit."""

    def __init__(
        self, grid: StaggeredGrid, *, maccormack: bool = False, backend: Backend = "compiled"
    ) -> None:
        self._grid = grid
        self._maccormack = maccormack
        self._backend = backend
        # Each of a step's two projections has a solver, which learns its usual iterations.
        self._before_advection = PressureSolver(grid, backend)
        self._after_advection = PressureSolver(grid, backend)

    def step(
        self, velocity: FaceVelocity, dt: float, viscosity: float, solids: SolidCells | None = None
    ) -> tuple[FaceVelocity, int]:
        """Return the velocity after `dt`, and the pressure's iterations. `velocity` is used up."""
        if viscosity:
            diffuse_velocity(self._grid, velocity, viscosity * dt)
        # Advection needs a velocity that is free of divergence, and does not leave one.
        iterations = self._before_advection.project(velocity, solids)
        velocity = advect_velocity(velocity, dt, self._maccormack, self._backend)
        iterations += self._after_advection.project(velocity, solids)
        return velocity, iterations

    def transport(
        self,
        velocity: FaceVelocity,
        field: Tensor,
        dt: float,
        diffusivity: float,
        solids: SolidCells | None = None,
    ) -> Tensor:
        """Return a concentration after `dt` of advection and diffusion. None stays in a solid."""
        field = advect(velocity, field, CENTRES, dt, self._maccormack, self._backend)
        if diffusivity:
            field = diffuse_concentration(self._grid, field, diffusivity * dt)
        return field if solids is None else field.mul_(solids.fluid_cells)
