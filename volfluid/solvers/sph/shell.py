"""Let liquid flow around a free solid. Lengths are in particle spacings.

Pressure packs the particles on a wall into a sheet. On a flat wall that sheet can slide. Around a
body it is a closed shell, which particles must enter at the front and leave at the back, and the
ambient pressure resists that as it holds grains of sand together. A solid that is driven by much
less than that pressure would drag its shell along, as if it were larger by a spacing all round.

The resistance is the force that a *uniform* pressure k exerts among unevenly placed particles. With
Z for that force at k = 1 and B for the virial of the neighbours alone, pressure gives a particle

    k Z - B ∇k,

where it should give -∇k. In the shell, most of the difference is taken away, and handed to the
solid. So momentum is conserved, and the solid gets what the shell leaves of the force on them both.
"""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from volfluid.core.maths.tensors import (
    SYMMETRIC_IDENTITY,
    VOIGT_INDEX,
    add_rows,
    smoothstep,
    symmetric_times,
)
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.transfer import constant, upload_like
from volfluid.solvers.sph.coupling import SolidCoupling
from volfluid.solvers.sph.workspace import SphContext
from volfluid.solvers.walls.reference import SHELL_REACH

# The share of the difference that is taken away. The rest keeps the particles evenly placed. With
# more, the shell loosens and buoys the solid up; with 0.75, a ball goes a fifth less far.
_RELIEF = 0.9
_FIRST_LAYER = 0.6  # the distance from which the relief fades out
# The lengths of Z over which it fades out too. Z is about 0.2 in a shell that flows, and far longer
# at a free surface or beside a hollow, where its force is a real one.
_HOLLOW = 0.2, 0.45
# The relief keeps a shell stirred, so a solid at rest in the liquid gets none. It sets in over
# these speeds of the liquid past the solid, as shares of √(p / ρ).
_PASSING_SPEEDS = 0.005, 0.015
_REGULARISER = 0.1  # of the fit of ∇k, in particles; a film shows no gradient across itself


def _fit_gradients(solids: SolidCoupling, weight: Tensor, deficit: Tensor, sums: Tensor) -> Tensor:
    """Return each solid's (S, 3) mean ∇k, from the pairs' (P, 6) I - B and (P, 3) `sums` B ∇k."""
    identity = constant(SYMMETRIC_IDENTITY, deficit.device, deficit.dtype)
    total_virial = solids.sum_per_solid(weight * (identity - deficit)) + _REGULARISER * identity
    entries = constant(VOIGT_INDEX, deficit.device, torch.int64)
    matrices = total_virial[:, entries]
    gradients: Tensor = torch.linalg.solve_ex(matrices, solids.sum_per_solid(weight * sums)).result
    return gradients


def _passing_share(sph: SphContext, solids: SolidCoupling) -> Tensor:
    """Return an (S,) share from 0 for a solid at rest in the liquid, to 1 where that flows past."""
    particles = sph.state.particles
    twists = upload_like(sph.state.bodies.twists, particles.velocities)  # also at the step's start
    relative = particles.velocities[solids.rows] - solids.pair_velocity(twists)
    pressure = particles.pressure[solids.rows, None]
    totals = solids.sum_per_solid(torch.cat([relative, pressure, torch.ones_like(pressure)], 1))
    total_flow, total_pressure, count = totals.detach().split([3, 1, 1], 1)
    total_scale = (total_pressure * count).flatten().clamp_min(1e-12).sqrt()
    return smoothstep(total_flow.norm(dim=1) / total_scale, *_PASSING_SPEEDS)


def _relief(
    sph: SphContext, solids: SolidCoupling, by_unit_pressure: Tensor, solid_shares: ArrayLike
) -> Tensor:
    """Return the (P, 1) share of its false force that each pair's solid takes off its particle."""
    of_solids = upload_like(solid_shares, by_unit_pressure) * _passing_share(sph, solids)
    share = of_solids[solids.solid]
    share = share * (1 - smoothstep(solids.distance, _FIRST_LAYER, SHELL_REACH))
    share = share * (1 - smoothstep(by_unit_pressure.detach().norm(dim=1), *_HOLLOW))
    # Two solids divide the particles between them.
    of_all_solids = solids.sum_per_particle(share)[solids.rows]
    return (_RELIEF * share / of_all_solids.clamp_min(1))[:, None]


def relieve_shells(
    sph: SphContext,
    solids: SolidCoupling | None,
    velocities: Tensor,
    virial_deficit: Tensor,
    stress_impulse: Tensor,
    solid_shares: ArrayLike = 1.0,
) -> Tensor:
    """Return the (N, 3) `velocities`, less the false force of the last step's pressure in shells.

    Args:
        sph: a step whose pressure acts by the cubic spline.
        solids: which get the reaction.
        velocities: before or after the pressure has acted.
        virial_deficit: (N, 6) as `DfsphTerms` has it.
        stress_impulse: (N, 6) that cancels the same error in the bulk. The relief takes its place.
        solid_shares: (S,) of the whole relief that each free solid can bear.
    """
    solid_shares = np.multiply(solid_shares, sph.model.bodies.is_free)
    if solids is None or not solid_shares.any():
        return velocities
    rows = solids.rows
    operators = sph.operators
    wall_gradient = sph.contact.gradient
    impulse = sph.last_impulse
    at_rest = torch.zeros_like(velocities)

    def force_of(pressure: Tensor) -> Tensor:
        return operators.apply_pressure(Smoothing.CUBIC, at_rest, pressure, wall_gradient)[rows]

    by_unit_pressure = force_of(torch.ones_like(impulse))
    by_uniform_pressure = impulse[rows, None] * by_unit_pressure
    by_stress = operators.apply_stress(at_rest, stress_impulse, wall_gradient)[rows]
    relief = _relief(sph, solids, by_unit_pressure, solid_shares)

    # One gradient serves a whole shell. Each particle's own would feed the pressure's noise back.
    deficit = virial_deficit[rows] + sph.contact.virial[rows]  # I - B, without the walls' part of B
    gradients = _fit_gradients(solids, relief, deficit, by_uniform_pressure - force_of(impulse))
    by_gradient = symmetric_times(deficit, gradients[solids.solid])

    taken = relief * (by_uniform_pressure + by_gradient + by_stress)
    solids.apply_pair_impulses(taken)
    return add_rows(velocities, rows, -taken)
