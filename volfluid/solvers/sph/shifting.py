"""Keep the particles of a thick liquid evenly spread. Lengths are in particle spacings.

Viscosity makes particles follow the flow so closely that a stretched thread's rows never trade
places. They crowd into discs with gaps between them. So each particle is shifted, by as much as the
liquid around it is strained, away from close neighbours and toward far ones. A sharp kernel pushes
and a broad one pulls. Both have the same integral, so the liquid does not swell at its surface.
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import dot
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.solvers.sph.operators.reference import SphOperators

_PER_STRAIN = 40.0  # so that particles have found new places long before a gap can open
_MOST_GAIN = 1.0  # of one step, so that it does not overshoot
_MOST_SHIFT = 0.2
_SHEAR = 3.0  # simple shear has a strain² of twice its spin²; the rest allows for their errors


def even_shift(neighbours: SphOperators, v: Tensor, is_inside: Tensor, dt: float) -> Tensor:
    """Return each particle's shift for a step. The cubic spline's slopes must be known.

    Inside the liquid, simple shear does not count: rows slide past each other, and no gap opens.
    """
    rate, strain = neighbours.spin(Smoothing.CUBIC, v)
    strain = dt * (strain**2 - _SHEAR * dot(rate, rate) * is_inside).clamp_min(1e-20).sqrt()
    none, half = torch.zeros_like(v), torch.full_like(strain, 0.5)
    neighbours.density(Smoothing.NEAR)
    pushed = neighbours.apply_pressure(Smoothing.NEAR, none, half, none)
    shift = neighbours.apply_pressure(Smoothing.CUBIC, pushed, -half, none)
    gain = (_PER_STRAIN * strain).clamp_max(_MOST_GAIN)
    return (gain[:, None] * shift).clamp(-_MOST_SHIFT, _MOST_SHIFT)
