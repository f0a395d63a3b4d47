"""One step of thick liquid, by incremental pressure correction. Lengths are in particle spacings.

Whatever a pressure solve adds after the viscous solve, viscosity never sees. If that were a share
of the whole pressure, the liquid would creep by about g dt² in each step, however thick it is. So
the last step's pressure acts in full *before* viscosity, and only the compression that is then left
is projected away. That is a share of the true flow, and vanishes with it.

The pressure may pull, since a thread that is stretched narrows only under tension.
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import smoothstep
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import Scalar, value_of
from volfluid.solvers.liquid.solver import SolveStats
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.operators.reference import PressureProblem, PressureSolution
from volfluid.solvers.sph.pressure import Lookaheads, PressureSystem
from volfluid.solvers.sph.shifting import particle_shift
from volfluid.solvers.sph.thick.implicit import apply_implicit_viscosity
from volfluid.solvers.sph.workspace import SphContext

# No step has a greater ν dt. Under its own weight, liquid is then strained by about 1e-8 in a step,
# which is less than float32 can add to a position.
_MAX_DIFFUSION = 1e7
# Viscosity hides a lack of pressure from the projection, so the pressure also rises by this times
# ν Dρ/Dt. It is the most that cannot overshoot: a body that is squeezed from all sides by a
# pressure p shrinks at the rate Dρ/Dt = 3 p / (2 ν), and any other way of shrinking is slower.
_VISCOUS_GAIN = 2 / 3
# The pressure keeps this share of each projection. A Jacobi solve that is cut short overshoots on
# some modes, and with all of it those would grow in steps too short for viscosity to damp them.
_CARRIED_SHARE = 0.5
# Between these densities a particle goes from having no pressure to being incompressible. In
# between it yields slowly, so that particles can sink into the surface or rise out of it.
_FILLING_RANGE = 0.6, 1.0


def step_thick_liquid(
    sph: SphContext,
    solids: SolidCoupling | None,
    system: PressureSystem,
    lookaheads: Lookaheads,
    velocities: Tensor,
) -> tuple[dict[str, Tensor], SolveStats]:
    """Apply pressure and viscosity to (N, 3) `velocities` that have had all other forces.

    Return the particles' new columns, as `SphSolver.end_step` takes them.
    """
    particles = sph.state.particles
    diffusion = _diffusion(sph)

    last_impulse = sph.dt * particles.pressure
    predicted = sph.operators.apply_pressure(
        Smoothing.CUBIC, velocities, last_impulse, sph.contact.gradient
    )
    if solids:
        solids.apply_pressure(last_impulse)
    flow = apply_implicit_viscosity(sph, solids, diffusion, predicted)

    fullness = smoothstep(system.density, *_FILLING_RANGE)
    correction = _cancel_density_rate(sph, solids, system, lookaheads, fullness * flow.density_rate)
    viscous_impulse = _VISCOUS_GAIN * diffusion * flow.density_rate
    impulse = last_impulse + _CARRIED_SHARE * correction.impulse + viscous_impulse

    shift = particle_shift(sph, flow.deformation, system.is_submerged, diffusion / sph.dt)
    evened = _without_excess_density(sph, system, lookaheads, shift)
    columns = {
        "positions": particles.positions + evened.v,
        "velocities": flow.velocities + correction.v,
        "pressure": fullness * impulse / sph.dt,
    }
    return columns, SolveStats(correction.iterations, evened.error)


def _diffusion(sph: SphContext) -> Scalar:
    diffusion = sph.viscosity * sph.dt
    return diffusion if value_of(diffusion) < _MAX_DIFFUSION else _MAX_DIFFUSION


def _cancel_density_rate(
    sph: SphContext,
    solids: SolidCoupling | None,
    system: PressureSystem,
    lookaheads: Lookaheads,
    rate: Tensor,
) -> PressureSolution:
    """Find the impulses, and the change of the velocities, that take an (N,) `rate` off Dρ/Dt."""
    # The solve subtracts the solids' present motion from its source, but the `rate` has it already.
    source = rate + solids.density_loss_rate() if solids else rate
    problem = PressureProblem(
        torch.zeros_like(sph.contact.gradient),
        sph.contact.gradient,
        source,
        guess=torch.zeros_like(rate),
        initial_residual=rate,
        solids=solids,
    )
    return system.solve(problem, system.tolerance, lookaheads.divergence, allows_tension=True)


def _without_excess_density(
    sph: SphContext, system: PressureSystem, lookaheads: Lookaheads, shift: Tensor
) -> PressureSolution:
    """Change an (N, 3) `shift` of positions so that it leaves no particle above the rest density.

    Thin liquid undoes an excess by its pressure, which here would have to grow with the viscosity.
    """
    excess = system.density - 1
    problem = PressureProblem(shift, sph.contact.gradient, excess, guess=torch.zeros_like(excess))
    return system.solve(problem, sph.model.settings.fluid.tolerance, lookaheads.shift)
