"""Particle shifting, which keeps a thick liquid evenly spread. Lengths are in particle spacings.

Viscosity makes particles follow the flow so closely that a stretched thread's rows never trade
places. They crowd into discs with gaps between them. So each particle is shifted, by as much as the
liquid around it is strained, away from close neighbours and toward far ones. A sharp kernel pushes
and a broad one pulls. Both have the same integral, so the liquid does not swell at its surface.

Under pressure, particles find an even packing by themselves, and not quite the shift's. Each would
undo the other's work, and the strain of that would call for more shifting, without end. So the
shift fades where the pressure is greater than the viscous stress.
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import Scalar
from volfluid.solvers.sph.workspace import SphContext

_GAIN_PER_STRAIN = 40.0  # so that particles have found new places long before a gap can open
_MAX_GAIN = 1.0  # of one step, so that it does not overshoot
_MAX_SHIFT = 0.2  # along each axis
_SHEAR_FACTOR = 3.0  # simple shear has a strain² of twice its spin²; the rest allows for errors


def particle_shift(
    sph: SphContext, velocities: Tensor, is_submerged: Tensor, diffusion: Scalar
) -> Tensor:
    """Return each particle's (N, 3) shift for a step. The cubic spline's slopes must be known.

    The `diffusion` is the viscosity times the step's length.

    Inside the liquid, simple shear does not count: rows slide past each other, and no gap opens.
    """
    operators = sph.operators
    angular_velocity, strain_rate = operators.spin(Smoothing.CUBIC, velocities)
    by_shear = _SHEAR_FACTOR * dot(angular_velocity, angular_velocity) * is_submerged
    stretching = (strain_rate**2 - by_shear).clamp_min(1e-20).sqrt()

    # A particle at the surface has no pressure, but its own weight packs it.
    packing_pressure = sph.state.particles.pressure.clamp_min(0) + sph.model.g
    viscous_stress = diffusion / sph.dt * stretching
    viscous_share = viscous_stress / (viscous_stress + packing_pressure)
    gain = (_GAIN_PER_STRAIN * sph.dt * stretching * viscous_share).clamp_max(_MAX_GAIN)

    no_walls = torch.zeros_like(velocities)
    operators.prepare_slopes(Smoothing.NEAR)
    push = -operators.density_gradient(Smoothing.NEAR, no_walls)
    pull = operators.density_gradient(Smoothing.CUBIC, no_walls)
    return (gain[:, None] * (push + pull)).clamp(-_MAX_SHIFT, _MAX_SHIFT)
