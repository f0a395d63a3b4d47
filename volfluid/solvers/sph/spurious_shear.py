"""Cancel the false stress among unevenly placed particles. Lengths are in particle spacings.

There a pressure p acts as the stress p B, for a particle's virial B, where it should be p I. The
liquid then behaves like sand with a friction of 0.2 %, which is enough to stop a wave in five
periods. The cure is to add p (I - B), with the last step's pressure for p.

The cohesion pressure of a liquid with surface tension is many times what moves that liquid. Its
false stress would make the layers at the surface and along a wall elastic skins, and hold a drop
20° short of its contact angle. So all of that shear is cancelled, up to the surface itself.
"""

from torch import Tensor

from volfluid.core.maths.tensors import SYMMETRIC_IDENTITY, smoothstep
from volfluid.core.pytorch.transfer import constant
from volfluid.solvers.sph.operators.reference import DfsphTerms, PairViscosity, virial_deficit
from volfluid.solvers.sph.workspace import SphContext

# The share of the false stress that is cancelled. The rest lets particles come to rest.
_CANCELLED_STRESS = 0.97
# The mean of the virial's diagonal is about 0.7 at a surface. Between these two values a particle
# goes from having too few neighbours for a stress to counting fully.
_SPARSE_RANGE = 0.2, 0.4


def terms_and_stress(sph: SphContext, viscosity: PairViscosity) -> tuple[DfsphTerms, Tensor]:
    """Sum over the neighbours. Return that, and the (N, 6) impulse against the false stress.

    That is the stress of the last step's pressure, and of the cohesion pressure.
    """
    particles = sph.state.particles
    contact = sph.contact
    last_impulse = sph.dt * particles.pressure
    if sph.capillarity is None:
        terms = sph.operators.dfsph_terms(
            particles.velocities, contact.gradient, contact.virial, viscosity
        )
        return terms, terms.virial_deficit * (_CANCELLED_STRESS * last_impulse)[:, None]

    # With the identity added to the virial, its deficit is -B, and does not fade at the surface.
    identity = constant(SYMMETRIC_IDENTITY, last_impulse.device, last_impulse.dtype)
    terms = sph.operators.dfsph_terms(
        particles.velocities, contact.gradient, contact.virial + identity, viscosity
    )
    virial = -terms.virial_deficit

    # A stress acts through the virial too, and so is divided by its size.
    size = virial[:, :3].mean(1, keepdim=True)
    shear = identity - virial / size.clamp_min(_SPARSE_RANGE[0])
    cohesion_impulse = sph.dt * sph.capillarity.pressure[:, None]
    by_cohesion = shear * smoothstep(size, *_SPARSE_RANGE) * cohesion_impulse

    own_impulse = last_impulse[:, None] - cohesion_impulse
    return terms, by_cohesion + virial_deficit(virial) * (_CANCELLED_STRESS * own_impulse)
