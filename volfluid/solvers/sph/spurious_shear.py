"""Cancel the false stress among unevenly placed particles. Lengths are in particle spacings.

There a pressure p acts as the stress p B, for a particle's virial B, where it should be p I. The
liquid then behaves like sand with a friction of 0.2 %, which is enough to stop a wave in five
periods. The cure is to add p (I - B), with the last step's pressure for p.

The cohesion pressure of a liquid with surface tension is many times what moves that liquid. Its
false stress would make the layers at the surface and along a wall elastic skins, and hold a drop
20° short of its contact angle. So all of that shear is cancelled, up to the surface itself.
"""

import torch
from torch import Tensor

from volfluid.core.maths.tensors import SYMMETRIC_IDENTITY, dot, smoothstep, symmetric_times
from volfluid.core.pytorch.transfer import constant
from volfluid.solvers.sph.operators.reference import DfsphTerms, PairViscosity, virial_deficit
from volfluid.solvers.sph.workspace import SphContext

# The share of the false stress that is cancelled. The rest lets particles come to rest.
_CANCELLED_STRESS = 0.97
# The same for the cohesion pressure. With 1.15 a swinging drop never slows down.
_CANCELLED_COHESION = 1.0
# This much more is cancelled in the two layers along a wall, whose attraction adds an elasticity of
# its own. Without it, liquid stops at 0.7 of its height in a narrow gap.
_CANCELLED_AT_WALLS = 0.22
_SECOND_LAYER = 0.07  # its `Capillarity.wall_fill`
# The mean of the virial's diagonal is about 0.7 at a surface. Between these two values a particle
# goes from having too few neighbours for a stress to counting fully.
_SPARSE_RANGE = 0.2, 0.4
_FAINT_WALL = 0.01  # a wall's gradient, below which it fades out. It is 1.2 in the first layer.


def terms_and_stress(sph: SphContext, viscosity: PairViscosity) -> tuple[DfsphTerms, Tensor]:
    """Sum over the neighbours. Return that, and the (N, 6) impulse against the false stress.

    That is the stress of the last step's pressure, and of the cohesion pressure.
    """
    particles = sph.state.particles
    contact = sph.contact
    last_impulse = sph.last_impulse
    terms = sph.operators.dfsph_terms(
        particles.velocities,
        contact.gradient,
        contact.virial,
        viscosity,
        fades=sph.capillarity is None,
    )
    if sph.capillarity is None:
        return terms, terms.virial_deficit * (_CANCELLED_STRESS * last_impulse)[:, None]

    # The cohesion pressure needs the virial up to the surface. The liquid's own has it faded.
    identity = constant(SYMMETRIC_IDENTITY, last_impulse.device, last_impulse.dtype)
    virial = identity - terms.virial_deficit
    terms = terms._replace(virial_deficit=virial_deficit(virial))

    # A stress acts through the virial too, and so is divided by its size.
    size = virial[:, :3].mean(1, keepdim=True)
    shear = identity - virial / size.clamp_min(_SPARSE_RANGE[0])
    cohesion_impulse = sph.dt * sph.capillarity.pressure[:, None]
    at_wall = smoothstep(sph.capillarity.wall_fill, 0.0, _SECOND_LAYER)[:, None]
    cancelled_share = _CANCELLED_COHESION + _CANCELLED_AT_WALLS * at_wall
    cancelled_share = cancelled_share * smoothstep(size, *_SPARSE_RANGE)
    by_cohesion = shear * (cancelled_share * cohesion_impulse)

    own_impulse = last_impulse[:, None] - cohesion_impulse
    stress = by_cohesion + terms.virial_deficit * (_CANCELLED_STRESS * own_impulse)
    return terms, _without_wall_shear(stress, contact.gradient)


def _without_wall_shear(stress: Tensor, wall_gradient: Tensor) -> Tensor:
    """Return (N, 6) stresses that push only squarely on the walls, as their mirror images would.

    At a contact line, the rest would pull the liquid along the wall with up to half its tension.
    """
    nearness = dot(wall_gradient, wall_gradient)[:, None]
    normal = wall_gradient / (nearness + _FAINT_WALL**2).sqrt()
    traction = symmetric_times(stress, normal)
    along_wall = traction - dot(traction, normal)[:, None] * normal

    # Subtract the symmetric tensor along_wall ⊗ normal + normal ⊗ along_wall.
    diagonal = 2 * along_wall * normal
    mixed = along_wall.roll(-1, 1) * normal.roll(-2, 1)
    mixed = mixed + along_wall.roll(-2, 1) * normal.roll(-1, 1)
    return stress - torch.cat([diagonal, mixed], 1)
