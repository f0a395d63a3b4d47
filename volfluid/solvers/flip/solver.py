"""One step of the FLIP solver (Zhu and Bridson, 2005). Lengths are in particle spacings."""

import math
from dataclasses import replace

import numpy as np
import torch

from volfluid.core.errors import InputError
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.transfer import ReadBackBatch, to_host, upload
from volfluid.scene.settings import SimulationSettings
from volfluid.solids.distance_kernels import boundaries_of, growth_of
from volfluid.solvers.control import Control
from volfluid.solvers.flip import projection
from volfluid.solvers.flip.batches import BATCH, columns_of
from volfluid.solvers.flip.bins import CELL_WIDTH
from volfluid.solvers.flip.coupling import CouplingBuffers, GridCoupling, without_liquid
from volfluid.solvers.flip.frozen import cover_frozen_faces
from volfluid.solvers.flip.inlets import inlet_sources
from volfluid.solvers.flip.mixing import mix, mixing_time_step
from volfluid.solvers.flip.placement import place_grid
from volfluid.solvers.flip.separation import MEETS_AIR, release
from volfluid.solvers.flip.spreading import TURNS, Spreading, spread
from volfluid.solvers.flip.stencils import find_stencils
from volfluid.solvers.flip.surface import find_liquid
from volfluid.solvers.flip.thin_solids import hide_corners
from volfluid.solvers.flip.transfer import BinnedParticles, particles_to_grid
from volfluid.solvers.flip.updates import grid_to_particles
from volfluid.solvers.flip.viscous.regimes import clinging_impulse, is_inviscid, thick_time_step
from volfluid.solvers.flip.viscous.step import InviscidStep, Viscosity
from volfluid.solvers.flip.workspace import Workspace
from volfluid.solvers.grid.blocks import LANES
from volfluid.solvers.grid.cut_cells import Placement, cut_cells
from volfluid.solvers.grid.poisson import Accuracy
from volfluid.solvers.liquid.forces import accelerate_particles, gravity_in_tank
from volfluid.solvers.liquid.solver import LiquidSolver, SolveStats, StepResult
from volfluid.solvers.model import Model
from volfluid.solvers.rigid.bodies import top_deformation_speed
from volfluid.solvers.state import State
from volfluid.solvers.walls.reference import CLEARANCE

_CFL = 4.0  # cells that the fastest particle moves in a step
_SOLID_CFL = 1.0  # and any solid, which would otherwise plunge into liquid before any pressure acts
# Spacings that a surface moves by deforming. Particles see its shape at the step's start, and keep
# this clear of it.
_DEFORMATION_CFL = CLEARANCE
# A step is at most this times √(w / g), for a cell's width w. At about 1 the shortest waves grow.
_WAVE_CFL = 0.35
# Positions run half a step ahead of the velocities, which shows after a sudden start. So a step is
# also at most this share of the time so far, or the second share of what it would be otherwise.
_SHARE_OF_PAST = 1 / 16
_FIRST_SHARE = 1 / 4
# The least rate at which particles lose their motion within a cell, in units of √(g / w).
_LEAST_DAMPING = 0.1
# The rate at which particles settle into the surface, likewise. It takes the slopes of a pool that
# starts in disorder from 1.1° to 0.4°, and three times as much does no more.
_SETTLING = 0.5

_OF_SHIFT = Accuracy(tolerance=0.1, max_iterations=3)  # the next step shifts what this one leaves
_OF_TRIAL = Accuracy(tolerance=2e-2)  # enough to tell where the liquid pulls on a wall
_OF_PRESSURE = Accuracy(tolerance=2e-3)


class Flip(LiquidSolver):
    """Particles that carry the liquid, and a sparse staggered grid that keeps it incompressible."""

    most_particles = 100_000_000
    prepares_idempotently = True
    has_mean_pressure = True
    meets_tank_jumps = True
    solid_speed_weight = _CFL / _SOLID_CFL

    def __init__(self, model: Model, *, differentiable: bool = False) -> None:
        if differentiable:
            raise InputError('gradients: "flip" has none; set fluid.solver = "dfsph"')
        if model.backend != "compiled":
            raise InputError('"flip" runs only as kernels; use the backend "compiled", or "dfsph"')
        super().__init__(model)
        self._has_meshes = any(solid.grid is not None for solid in model.obstacles.solids)
        self._work = Workspace(0, 0, model.device)
        self._cell_count = 0
        self._viscosity = None if is_inviscid(model) else Viscosity(model)
        self._needs_stencils = bool(self._viscosity or model.diffusivity or model.settings.dissolve)
        self._coupling_buffers = CouplingBuffers.if_needed(model, self._work)

    @classmethod
    def bytes_per_particle(cls, settings: SimulationSettings) -> int:
        return 250

    def cfl_time_step(
        self, model: Model, state: State, top_speed: float, mean_pressure: float
    ) -> float:
        """Return the step that the fastest particle and the shortest waves allow."""
        by_speed = _CFL * CELL_WIDTH / max(top_speed, 1e-9)
        by_waves = _WAVE_CFL * math.sqrt(CELL_WIDTH / max(model.g, 1e-18))
        deformation = top_deformation_speed(state.bodies.obstacles)
        dt = min(by_speed, by_waves, _DEFORMATION_CFL / max(deformation, 1e-9))
        by_start = max(_SHARE_OF_PAST * state.time, _FIRST_SHARE * dt)
        by_diffusion = min(thick_time_step(model, top_speed), mixing_time_step(model, state.time))
        return min(dt, by_start, by_diffusion)

    def prepare(self, model: Model, state: State, batch: ReadBackBatch) -> State:
        """Make the grid around the particles, and sort them into its bins."""
        particles = state.particles
        if len(particles) == 0:
            return state
        placement = place_grid(model, state)

        need = Workspace.likely_need(len(particles))
        while True:
            if not self._work.holds(*need):
                size = self._work.size_for(*need)
                del self._work  # before its successor takes more memory
                self._work = Workspace(*size, model.device)
                self._coupling_buffers = CouplingBuffers.if_needed(model, self._work)
            counted, needed = self._work.bins.count(placement, particles.positions)
            read_need = batch.add(needed)
            read_levels = batch.add(self._work.grid.first_blocks)
            need = tuple(read_need().tolist())
            if self._work.holds(*need):
                break

        first_blocks = read_levels().tolist()
        self._work.poisson.expect(first_blocks)
        self._cell_count = LANES * first_blocks[1]
        order = self._work.bins.order(counted)
        del counted  # whose memory then takes the sorted ids
        return replace(state, particles=particles.take(order))

    def step(self, model: Model, state: State, control: Control) -> StepResult:
        """Find the particles' velocities after one step, and how they travel during it."""
        if len(state.particles) == 0:
            return StepResult(replace(state, bodies=without_liquid(model, state, control)))
        work = self._work
        dt = control.dt
        placement = place_grid(model, state)
        solids = None
        if self._coupling_buffers:
            solids = GridCoupling(model, state, control, work, self._coupling_buffers)

        particles = BinnedParticles(
            starts=work.bins.starts,
            positions=state.particles.positions,
            velocities=accelerate_particles(model, state, control),
            pressure=state.particles.pressure,
            hidden_corners=state.particles.ids.new_zeros(
                len(state.particles) + BATCH, dtype=torch.uint8
            ),
        )
        self._find_walls(model, state, placement, particles, solids)
        stencils = None
        if self._needs_stencils:
            stencils = find_stencils(work.grid, placement, particles, self._cell_count)
        if stencils and model.settings.dissolve and control.driven:
            particles.velocities = control.driven.imposed_on(particles.velocities)
            cover_frozen_faces(work.grid, stencils, control.driven, work.cuts)
        particles_to_grid(work.grid, placement, particles, work.moments)
        gravity = gravity_in_tank(model, control)
        up = (-gravity / max(model.g, 1e-18)).tolist()
        find_liquid(work.grid, work.cuts, work.moments, up, work.liquid)

        sources = None
        if control.inlets:
            sources = inlet_sources(work, placement, particles.positions, control.inlets)
        fall = (dt * gravity).tolist()
        iterations = self._project(dt, fall, sources, solids, -clinging_impulse(model, dt))
        wave_rate = math.sqrt(model.g / CELL_WIDTH)
        least_damping = _LEAST_DAMPING * wave_rate
        cells = work.grid, work.cuts, work.moments, work.liquid
        projection.write_updates(*cells, work.equations, dt, least_damping, work.updates)

        columns = columns_of(placement, particles.positions)
        pressure, drift = grid_to_particles(work.grid, particles, columns, work.updates, dt)
        spreading = Spreading(
            control.pace / dt, _SETTLING * wave_rate, round(state.time / dt) % TURNS
        )
        runs = work.updates.values.view(torch.int32)
        spread(
            work.grid, particles.starts, columns, work.moments, work.liquid, spreading, runs, drift
        )
        del columns
        pressed = state.with_particles(velocities=particles.velocities, pressure=pressure)
        if stencils and model.diffusivity:
            pressed = mix(model, pressed, stencils, particles.hidden_corners, dt)
        result = StepResult(pressed, self._stats(iterations, pressed), drift=drift)
        if solids:
            pressed = replace(pressed, bodies=solids.finish())
            result = replace(result, state=pressed, body_response=solids.response)
        if stencils and self._viscosity:
            result = self._viscosity.apply(
                InviscidStep(state, control, result, stencils, work.cuts)
            )
        return result

    def _stats(self, iterations: int, state: State) -> SolveStats:
        """Tell how crowded the step has found the particles. The next ones undo that, given air."""
        work = self._work
        crowding = work.equations.excess[: self._cell_count].clamp_min(0)
        total, meets_air = to_host(fixed_sum(crowding), work.survey[MEETS_AIR])
        error = float(total) * CELL_WIDTH**2 / len(state.particles)
        return SolveStats(iterations, error, can_recover=bool(meets_air))

    def _find_walls(
        self,
        model: Model,
        state: State,
        placement: Placement,
        particles: BinnedParticles,
        solids: GridCoupling | None,
    ) -> None:
        """Cut the cells by the tank and the solids, and hide from particles what lies beyond."""
        work = self._work
        obstacles = state.bodies.obstacles
        walls = boundaries_of(obstacles, model.device)
        bodies = solids.bodies if solids else state.bodies
        twists = upload(np.vstack([bodies.twists, np.zeros(6)]), model.device)  # never empty
        growth = growth_of(obstacles, model.device)
        patches = solids.patches if solids else None
        cut_cells(work.grid, placement, walls, self._has_meshes, twists, work.cuts, growth, patches)
        if solids:
            solids.meet(placement, walls, particles.velocities)
        if obstacles.solids:
            hide_corners(
                work.grid,
                placement,
                walls,
                self._has_meshes,
                work.cuts,
                particles.starts,
                particles.positions,
                particles.hidden_corners,
            )

    def _project(
        self,
        dt: float,
        fall: list[float],
        sources: torch.Tensor | None,
        solids: GridCoupling | None,
        least_impulse: float,
    ) -> int:
        """Solve for the shift and the impulse. Return the iterations that the impulse took.

        The `fall` is the velocity that gravity gives in this step.
        """
        work = self._work
        equations = work.equations
        poisson = work.poisson

        def assemble() -> None:
            cells = work.grid, work.cuts, work.moments, work.liquid
            projection.assemble(*cells, poisson.coefficients, equations)
            poisson.prepare()

        def solve(accuracy: Accuracy) -> int:
            inflow = equations.inflow
            if sources is not None:
                inflow = inflow.addcmul(sources, work.liquid.is_liquid)
            if solids:
                return solids.solve(inflow, accuracy, is_first=accuracy is _OF_TRIAL)
            return poisson.solve(inflow, equations.impulse, accuracy)

        projection.guess(work.grid, work.moments, work.liquid, dt, equations)
        assemble()
        poisson.solve(equations.excess, equations.shift, _OF_SHIFT)
        iterations = solve(_OF_TRIAL)

        cells = work.grid, work.cuts, work.liquid
        release(*cells, poisson.coefficients, equations, least_impulse, fall, work.survey)
        assemble()
        iterations += solve(_OF_PRESSURE)
        if solids:
            solids.apply_pressure()
        return iterations
