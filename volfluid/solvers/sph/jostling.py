"""Bring the particles of a resting pool to rest. Lengths are in particle spacings.

Under pressure, particles keep slipping into a slightly denser packing, for thousands of steps. The
energy that this frees would stir a pool at over 1 % of √(gH), whatever the step or the tolerance.
That jostling differs from a wave in its wavenumber k: neighbours move against each other. So while
it makes up most of the liquid's motion, a strong viscosity acts. A wave can lose energy to that
only while it has hardly more than the jostling itself.
"""

from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum, smoothstep
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.solvers.sph.viscosity import EXPLICIT_LIMIT
from volfluid.solvers.sph.workspace import SphContext

# The mean k² of the motion, over which the viscosity sets in. Jostling has 3.6, and 2 to 3 once it
# is damped. A wave 12 spacings long has 0.27.
_SQUARED_WAVENUMBERS = 0.5, 1.5
# A share of the reference speed that no jostling particle reaches. Faster liquid is not examined.
_JOSTLING_SPEED = 0.1


def has_calmed(sph: SphContext, share: float) -> bool:
    """Tell whether all particles have slowed to a `share` of the reference speed.

    Liquid that merely starts from rest does not count. It must have begun as pools, or have had
    the time in which free fall would pass the reference speed. Without gravity it has neither.
    """
    speeds = sph.state.speeds
    has_had_time = sph.model.g * sph.state.time > speeds.reference
    is_slow = speeds.fastest < share * speeds.reference
    return is_slow and (sph.state.started_calm or has_had_time)


def damp_jostling(sph: SphContext, kernel: Smoothing, velocities: Tensor) -> Tensor:
    """Return the (N, 3) `velocities`, smoothed if the liquid only jostles."""
    # While pools settle, their packing must go on as fast as it can.
    if not (sph.state.is_settled and has_calmed(sph, _JOSTLING_SPEED)):
        return velocities

    at_rest = sph.control.rest_velocities
    motion = velocities if at_rest is None else velocities - at_rest
    laplacian = sph.operators.laplacian(kernel, velocities)
    squared_wavenumber = -fixed_sum(motion * laplacian) / (fixed_sum(motion * motion) + 1e-12)

    share = smoothstep(squared_wavenumber, *_SQUARED_WAVENUMBERS)
    return velocities + share * (sph.control.pace * EXPLICIT_LIMIT) * laplacian
