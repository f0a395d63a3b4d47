"""Bring the particles of a resting pool to rest. Lengths are in particle spacings.

Under pressure, particles keep slipping into a slightly denser packing, for thousands of steps. The
energy that this frees would stir a pool at over 1 % of √(gH), whatever the step or the tolerance.
That jostling differs from a wave in its wavenumber k: neighbours move against each other. So while
it makes up most of the liquid's motion, a strong viscosity acts. A wave can lose energy to that
only while it has hardly more than the jostling itself. It does not act while a nozzle or a solid
drives a flow.
"""

import numpy as np
from torch import Tensor

from volfluid.core.maths.tensors import fixed_sum, length, smoothstep
from volfluid.core.neighbours.smoothing import Smoothing
from volfluid.core.pytorch.autograd import value_of
from volfluid.core.pytorch.transfer import upload_like
from volfluid.solvers.sph.viscosity import EXPLICIT_LIMIT
from volfluid.solvers.sph.workspace import SphContext

# The mean k² of the motion, over which the viscosity sets in. Jostling has 3.6, and 2 to 3 once it
# is damped. A wave 12 spacings long has 0.27.
_SQUARED_WAVENUMBERS = 0.5, 1.5
# A share of the reference speed that no particle reaches while an incompressible pool jostles.
_JOSTLING_SPEED = 0.1
# A solid's speed over the particles' RMS speed, over which the viscosity ends. One that is merely
# jostled is slower than they are. A faster one drives a flow, which may have as high a k.
_DRIVING_SPEEDS = 0.5, 1.0


def has_calmed(sph: SphContext, share: float) -> bool:
    """Tell whether all particles have slowed to a `share` of the reference speed.

    Liquid that merely starts from rest does not count. It must have begun as pools, or have had
    the time in which free fall would pass the reference speed. Without gravity it has neither.
    """
    speeds = sph.state.speeds
    has_had_time = sph.model.g * sph.state.time > speeds.reference
    is_slow = speeds.fastest < share * speeds.reference
    return is_slow and (sph.state.started_calm or has_had_time)


def _wetted_solids_speed(sph: SphContext) -> Tensor:
    """Return a bound on the speed, against the container, of the solids that particles touch."""
    bodies = sph.state.bodies
    solid = sph.contact.moving_solid.long()
    linear, angular = np.hsplit(bodies.twists, 2)
    reaches = np.array([one.reach for one in bodies.obstacles.solids])
    # Only a script can keep a solid spinning. A free one is rocked by the jostling itself.
    by_spin = np.where(sph.model.bodies.is_free, 0.0, np.linalg.norm(angular, axis=1) * reaches)

    table = upload_like(np.column_stack([linear, by_spin]), sph.contact.density)[solid]
    velocities = table[:, :3]
    if sph.control.rest_velocities is not None:
        velocities = velocities - sph.control.rest_velocities
    speeds = length(velocities) + table[:, 3]
    return speeds.where(solid >= 0, 0.0).amax()


def damp_jostling(
    sph: SphContext, kernel: Smoothing, velocities: Tensor, jostling_speed: float = _JOSTLING_SPEED
) -> Tensor:
    """Return the (N, 3) `velocities`, smoothed if the liquid only jostles.

    No particle may then exceed the `jostling_speed`, which is a share of the reference speed.
    """
    # While pools settle, their packing must go on as fast as it can.
    may_rest = sph.state.is_settled and has_calmed(sph, jostling_speed)
    if not may_rest or sph.control.driven or len(velocities) == 0:
        return velocities
    # Where tension outweighs gravity, its own damping acts. This would stall the flow in a gap.
    if value_of(sph.model.surface_tension) > sph.model.g:
        return velocities
    # With the liquid's own viscosity, it may be as strong as an explicit step allows.
    diffusion = sph.control.pace * EXPLICIT_LIMIT - sph.viscosity * sph.dt
    if value_of(diffusion) <= 0:
        return velocities

    at_rest = sph.control.rest_velocities
    motion = velocities if at_rest is None else velocities - at_rest
    laplacian = sph.operators.laplacian(kernel, velocities)
    sum_of_squares = fixed_sum(motion * motion) + 1e-12
    squared_wavenumber = -fixed_sum(motion * laplacian) / sum_of_squares

    share = smoothstep(squared_wavenumber, *_SQUARED_WAVENUMBERS)
    if sph.model.bodies.any_moves:
        rms_speed = (sum_of_squares / len(motion)).sqrt()
        share = share * (1 - smoothstep(_wetted_solids_speed(sph) / rms_speed, *_DRIVING_SPEEDS))
    return velocities + share * diffusion * laplacian
