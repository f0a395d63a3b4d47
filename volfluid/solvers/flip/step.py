"""One step of the FLIP solver (Zhu and Bridson, 2005). Lengths are in particle spacings."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.transfer import to_host, upload
from volfluid.solids.distance_kernels import boundaries_of, growth_of
from volfluid.solvers.control import Control
from volfluid.solvers.flip import projection
from volfluid.solvers.flip.batches import BATCH, columns_of
from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.flip.capillary.scales import capillary_rate, meniscus_impulse, shimmer_damping
from volfluid.solvers.flip.capillary.tension import SurfaceTension
from volfluid.solvers.flip.frozen import cover_frozen_faces
from volfluid.solvers.flip.inlets import inlet_sources
from volfluid.solvers.flip.mixing import mix
from volfluid.solvers.flip.separation import MEETS_AIR, release
from volfluid.solvers.flip.solids.coupling import CouplingBuffers, GridCoupling
from volfluid.solvers.flip.solids.placement import place_grid
from volfluid.solvers.flip.solids.thin_solids import hide_corners
from volfluid.solvers.flip.spreading import TURNS, Spreading, spread
from volfluid.solvers.flip.stencils import Stencils, find_stencils
from volfluid.solvers.flip.surface import find_liquid
from volfluid.solvers.flip.transfer import BinnedParticles, particles_to_grid
from volfluid.solvers.flip.updates import grid_to_particles
from volfluid.solvers.flip.viscous.inviscid import InviscidStep
from volfluid.solvers.flip.viscous.regimes import clinging_impulse, is_inviscid
from volfluid.solvers.flip.viscous.step import Viscosity
from volfluid.solvers.flip.workspace import GridSize, Workspace
from volfluid.solvers.grid.cut_cells import cut_cells
from volfluid.solvers.grid.poisson import Accuracy
from volfluid.solvers.liquid.forces import accelerate_particles, gravity_in_tank
from volfluid.solvers.liquid.solver import SolveStats, StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.state import State

# The least rate at which particles lose their motion within a cell, as a share of the shortest
# waves' rate. That is √(g / w) for a cell's width w, with no surface tension.
_LEAST_DAMPING = 0.1
# The rate at which particles settle into the surface, likewise. It takes the slopes of a pool that
# starts in disorder from 1.1° to 0.4°, and three times as much does no more.
_SETTLING = 0.5

_OF_SHIFT = Accuracy(tolerance=0.1, max_iterations=3)  # the next step shifts what this one leaves
_OF_TRIAL = Accuracy(tolerance=2e-2)  # enough to tell where the liquid pulls on a wall
_OF_PRESSURE = Accuracy(tolerance=2e-3)


@dataclass(frozen=True, eq=False)
class Buffers:
    """A workspace, and the buffers of those features that a model has."""

    work: Workspace
    coupling: CouplingBuffers | None
    tension: SurfaceTension | None
    viscosity: Viscosity | None

    @classmethod
    def of(cls, model: Model, size: GridSize) -> "Buffers":
        work = Workspace(size, model.device)
        coupling = CouplingBuffers.if_needed(model, work)
        tension = SurfaceTension.if_needed(model, work)
        return cls(work, coupling, tension, None if is_inviscid(model) else Viscosity(model))


class FlipStep:
    """A step from a state whose particles the `buffers`' grid has been made for."""

    def __init__(self, model: Model, state: State, control: Control, buffers: Buffers) -> None:
        self._model = model
        self._state = state
        self._control = control
        self._work = buffers.work
        self._tension = buffers.tension
        self._viscosity = buffers.viscosity
        self._solids = None
        if buffers.coupling:
            self._solids = GridCoupling(model, state, control, buffers.work, buffers.coupling)

        self._placement = place_grid(model, state)
        self._walls = boundaries_of(state.bodies.obstacles, model.device)
        self._gravity = gravity_in_tank(model, control)
        self._wave_rate = math.sqrt(model.g / CELL_WIDTH + capillary_rate(model) ** 2)

    def take(self) -> StepResult:
        """Let all forces act on the particles and on the free solids."""
        particles = self._accelerated_particles()
        self._find_walls(particles)
        stencils = self._find_stencils(particles)
        if stencils and self._model.settings.dissolve:
            self._hold_frozen(particles, stencils)

        self._to_grid(particles)
        iterations = self._project(particles)
        pressure, drift = self._to_particles(particles)

        state = self._state.with_particles(velocities=particles.velocities, pressure=pressure)
        result = StepResult(state, self._stats(iterations), drift=drift)
        if self._solids:
            state = replace(state, bodies=self._solids.finish())
            result = replace(result, state=state, body_response=self._solids.response)
        return self._diffused(result, particles, stencils) if stencils else result

    # The particles and the walls

    def _accelerated_particles(self) -> BinnedParticles:
        """Return the particles after gravity, pushes and inertial forces."""
        particles = self._state.particles
        return BinnedParticles(
            starts=self._work.bins.starts,
            positions=particles.positions,
            velocities=accelerate_particles(self._model, self._state, self._control),
            pressure=particles.pressure,
            hidden_corners=particles.ids.new_zeros(len(particles) + BATCH, dtype=torch.uint8),
        )

    def _find_walls(self, particles: BinnedParticles) -> None:
        """Cut the cells by the tank and the solids, and hide from particles what lies beyond."""
        work = self._work
        solids = self._solids
        obstacles = self._state.bodies.obstacles
        among_walls = work.grid, self._placement, self._walls, obstacles.has_meshes

        bodies = solids.bodies if solids else self._state.bodies
        twists = upload(np.vstack([bodies.twists, np.zeros(6)]), work.device)  # never empty
        growth = growth_of(obstacles, work.device)
        cut_cells(*among_walls, twists, work.cuts, growth, solids.patches if solids else None)
        if solids:
            solids.meet(self._placement, self._walls, particles.velocities)
        if obstacles.solids:
            binned = particles.starts, particles.positions
            hide_corners(*among_walls, work.cuts, *binned, particles.hidden_corners)

    def _find_stencils(self, particles: BinnedParticles) -> Stencils | None:
        """Return the particles' weights, if viscosity, mixing or melting needs them."""
        model = self._model
        if not (self._viscosity or model.diffusivity or model.settings.dissolve):
            return None
        return find_stencils(self._work.grid, self._placement, particles, self._work.cell_count)

    def _hold_frozen(self, particles: BinnedParticles, stencils: Stencils) -> None:
        """Make a wall of what is yet to melt."""
        if driven := self._control.driven:
            particles.velocities = driven.imposed_on(particles.velocities)
            cover_frozen_faces(self._work.grid, stencils, driven, self._work.cuts)

    # The grid

    def _to_grid(self, particles: BinnedParticles) -> None:
        """Find the cells' masses and momenta, the surface, and the pressure on it."""
        work = self._work
        particles_to_grid(work.grid, self._placement, particles, work.moments)
        up = -self._gravity / max(self._model.g, 1e-18)
        find_liquid(work.grid, work.cuts, work.moments, up.tolist(), work.liquid)
        if self._tension:
            self._tension.begin(
                self._placement, self._walls, particles, self._control, self._solids
            )

    def _project(self, particles: BinnedParticles) -> int:
        """Solve for the shift and the impulse. Return the iterations that the impulse took."""
        work = self._work
        inlets = self._control.inlets
        sources = None
        if inlets:
            sources = inlet_sources(work, self._placement, particles.positions, inlets)

        projection.guess(work.grid, work.moments, work.liquid, self._control.dt, work.equations)
        self._assemble()
        work.poisson.solve(work.equations.excess, work.equations.shift, _OF_SHIFT)
        iterations = self._solve(sources, _OF_TRIAL)

        self._release()
        self._assemble()
        iterations += self._solve(sources, _OF_PRESSURE)
        if self._solids:
            self._solids.apply_pressure()
        return iterations

    def _assemble(self) -> None:
        work = self._work
        cells = work.grid, work.cuts, work.moments, work.liquid
        projection.assemble(*cells, work.poisson.coefficients, work.equations)
        work.poisson.prepare()

    def _solve(self, sources: Tensor | None, accuracy: Accuracy) -> int:
        """Improve the impulse, with any (C,) `sources` of nozzles. Return the iterations."""
        work = self._work
        inflow = work.equations.inflow
        if sources is not None:
            inflow = inflow.addcmul(sources, work.liquid.is_liquid)
        pinning = None
        if self._tension:
            inflow, pinning = self._tension.with_surface(inflow)
        if self._solids:
            return self._solids.solve(inflow, pinning, accuracy, is_first=accuracy is _OF_TRIAL)
        return work.poisson.solve(inflow, work.equations.impulse, accuracy, added_source=pinning)

    def _release(self) -> None:
        """Let air in where the liquid pulls on a wall by more than it can cling."""
        work = self._work
        dt = self._control.dt
        suction = clinging_impulse(self._model, dt) + meniscus_impulse(self._model, dt)
        fall = (dt * self._gravity).tolist()
        system = work.poisson.coefficients, work.equations
        release(work.grid, work.cuts, work.liquid, *system, -suction, fall, work.survey)

    # Back to the particles

    def _to_particles(self, particles: BinnedParticles) -> tuple[Tensor, Tensor]:
        """Change the particles' velocities. Return their (N,) pressure and their (N, 3) drift."""
        work = self._work
        dt = self._control.dt
        duration = self._control.duration
        least_damping = _LEAST_DAMPING * self._wave_rate + shimmer_damping(self._model)
        cells = work.grid, work.cuts, work.moments, work.liquid
        projection.write_updates(*cells, work.equations, dt, duration, least_damping, work.updates)
        columns = columns_of(self._placement, particles.positions)
        pressure, drift = grid_to_particles(work.grid, particles, columns, work.updates, dt)

        spreading = Spreading(
            pushing_rate=self._control.pace / duration,
            settling_rate=_SETTLING * self._wave_rate,
            turn=round(self._state.time / duration) % TURNS,
        )
        scratch = work.updates.values.view(torch.int32)
        surface = work.cuts, work.moments, work.liquid
        spread(work.grid, particles.starts, columns, *surface, spreading, scratch, drift)
        if self._tension:
            self._tension.finish(particles, drift, dt)
        return pressure, drift

    def _diffused(
        self, result: StepResult, particles: BinnedParticles, stencils: Stencils
    ) -> StepResult:
        """Return a result after the materials' shares have mixed, and viscosity has acted."""
        control = self._control
        if self._model.diffusivity:
            hidden_corners = particles.hidden_corners
            mixed = mix(self._model, result.state, stencils, hidden_corners, control.duration)
            result = replace(result, state=mixed)
        if self._viscosity:
            inviscid = InviscidStep(
                self._state, control, result, stencils, self._work, self._solids
            )
            result = self._viscosity.apply(inviscid)
        return result

    def _stats(self, iterations: int) -> SolveStats:
        """Tell how crowded the step has found the particles. The next ones undo that, given air."""
        work = self._work
        crowding = work.equations.excess[: work.cell_count].clamp_min(0)
        total, meets_air = to_host(fixed_sum(crowding), work.survey[MEETS_AIR])
        error = float(total) * CELL_WIDTH**2 / len(self._state.particles)
        return SolveStats(iterations, error, can_recover=bool(meets_air))
