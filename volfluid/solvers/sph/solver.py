"""What the SPH solvers share. Lengths are in particle spacings."""

import abc
from dataclasses import replace
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.transfer import ReadBackBatch
from volfluid.solvers.control import Control
from volfluid.solvers.liquid.forces import accelerate_particles
from volfluid.solvers.liquid.mixing import diffuse_shares
from volfluid.solvers.liquid.solver import PackingSolver
from volfluid.solvers.model import Model
from volfluid.solvers.sph.capillary.forces import apply_capillarity, line_wall_velocity
from volfluid.solvers.sph.capillary.tension import SurfaceTension
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.operators.reference import PairViscosity
from volfluid.solvers.sph.probes import SphProbes
from volfluid.solvers.sph.viscosity import EXPLICIT_LIMIT
from volfluid.solvers.sph.workspace import SphContext, SphWorkspace
from volfluid.solvers.state import ParticleState, State
from volfluid.solvers.walls.reference import wall_profile

# The relaxation of a crowded start: Jacobi iterations on the positions.
_CROWDED = 0.01  # it goes on while any particle is this far above the rest density
_MAX_RELAXATIONS = 100
_RELAXATION_GAIN = 0.5  # the damping of each iteration
_RELAXATION_LEAST_DIAGONAL = 0.1  # bounds the shift of a particle with few neighbours
_RELAXATION_MAX_SHIFT = 0.2  # along each axis, in one iteration
_RELAXATION_JITTER = 0.01  # parts particles that share a position, which pressure cannot


class SphSolver(PackingSolver):
    """The neighbour search, and the stages before and after a subclass's pressure."""

    pressure_kernel: ClassVar[Smoothing]
    viscous_kernel: ClassVar[Smoothing]

    def __init__(self, model: Model, *, differentiable: bool = False) -> None:
        super().__init__(model, differentiable=differentiable)
        self._workspace = SphWorkspace(model, self.walls, differentiable=differentiable)
        self._tension = None
        # A tension of 0 may still want its gradient.
        if isinstance(model.surface_tension, Tensor) or model.surface_tension:
            self._tension = SurfaceTension(model, differentiable=differentiable)

    @abc.abstractmethod
    def least_viscosity(self, model: Model, state: State) -> float:
        """Return the viscosity that damps the particles' own jostling and little else."""

    def make_probes(self, model: Model) -> SphProbes:
        return SphProbes(model, self.pressure_kernel)

    def prepare(self, model: Model, state: State, batch: ReadBackBatch) -> State:
        return self._workspace.find_neighbours(model, state, self.pressure_kernel, batch)

    def begin_step(
        self, model: Model, state: State, control: Control
    ) -> tuple[SphContext, SolidCoupling | None]:
        """Return what a step from a prepared `state` reads, and the solids if any of them moves.

        From here until `end_step`, the particles' pressure includes that of their cohesion.
        """
        least_viscosity = self.least_viscosity(model, state)
        sph, solids = self._workspace.begin_step(model, state, control, least_viscosity)
        if self._tension is None:
            return sph, solids

        particles = sph.state.particles
        slip = particles.velocities - line_wall_velocity(sph, solids)
        capillarity = self._tension.capillarity(model, sph.state, sph.contact, slip)
        state = sph.state.with_particles(pressure=particles.pressure + capillarity.pressure)
        return replace(sph, state=state, capillarity=capillarity), solids

    def end_step(self, sph: SphContext, solids: SolidCoupling | None, **columns: Tensor) -> State:
        """Return the state with the particles' new `columns` and the `solids`' new twists.

        The `columns` are fields of `ParticleState`. The materials' shares diffuse here too.
        """
        state = sph.state.with_particles(**columns)
        if sph.capillarity:
            pressure = state.particles.pressure - sph.capillarity.pressure
            state = state.with_particles(pressure=pressure)
        laplacian = partial(sph.operators.laplacian, self.viscous_kernel)
        particles = diffuse_shares(sph.model, state.particles, laplacian, EXPLICIT_LIMIT, sph.dt)
        bodies = solids.bodies if solids else state.bodies
        return replace(state, particles=particles, bodies=bodies)

    def outward_gradient(self, model: Model, state: State) -> Tensor:
        """Return -∇ρ under the cubic spline."""
        operators = self._workspace.operators
        positions = state.particles.positions
        profile = wall_profile(Smoothing.CUBIC)
        contact = self.walls.contact(state.bodies.obstacles, positions, profile)

        operators.prepare_slopes(Smoothing.CUBIC)
        from_walls = contact.gradient / 2  # without the half that the mirror image's motion adds
        return -operators.density_gradient(Smoothing.CUBIC, from_walls)

    def relax(self, model: Model, state: State) -> State:
        """Shift particles down their excess density, until none is crowded."""
        if len(state.particles) == 0:
            return state
        operators = self._workspace.operators
        obstacles = state.bodies.obstacles
        profile = wall_profile(Smoothing.CUBIC)

        for iteration in range(_MAX_RELAXATIONS):
            state = self.prepare(model, state, ReadBackBatch())
            particles = state.particles
            contact = self.walls.contact(obstacles, particles.positions, profile)
            at_rest = torch.zeros_like(particles.positions)
            terms = operators.dfsph_terms(
                at_rest, contact.gradient, contact.virial, PairViscosity()
            )
            excess = (terms.density + contact.density - 1).clamp_min(0)
            if float(excess.detach().max()) < _CROWDED:
                break

            diagonal = terms.diagonal.clamp_min(_RELAXATION_LEAST_DIAGONAL)
            pressure = _RELAXATION_GAIN * excess / diagonal
            shift = operators.apply_pressure(Smoothing.CUBIC, at_rest, pressure, contact.gradient)
            if iteration == 0:
                jitter = _RELAXATION_JITTER * excess.clamp_max(1)
                shift = shift + jitter[:, None] * _directions(particles)
            shift = shift.clamp(-_RELAXATION_MAX_SHIFT, _RELAXATION_MAX_SHIFT)
            state = state.with_particles(positions=self.displace(obstacles, particles, shift))
        return state


def _directions(particles: ParticleState) -> Tensor:
    """Return (N, 3) values from -1 to 1 that differ from each id to the next."""
    frequencies = particles.positions.new_tensor([2.4, 5.1, 3.7]).double()
    return (particles.ids[:, None] * frequencies).sin().to(particles.positions)


def apply_external_forces(
    sph: SphContext, velocities: Tensor, solids: SolidCoupling | None
) -> Tensor:
    """Return the (N, 3) `velocities` after gravity, inertial forces, pushes and surface tension.

    The `solids` get the reaction to the last of those.
    """
    state = sph.state.with_particles(velocities=velocities)
    velocities = accelerate_particles(sph.model, state, sph.control)
    if sph.capillarity:
        velocities = apply_capillarity(sph, sph.capillarity, solids, velocities)
    return velocities
