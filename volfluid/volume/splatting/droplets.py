"""Give each lone particle a size of its own, so that spray is not a cloud of identical beads."""

from torch import Tensor

from volfluid.core.maths.tensors import GOLDEN_STEP, smoothstep
from volfluid.volume.splatting.anisotropy import LONE_AMPLITUDE
from volfluid.volume.splatting.particle_to_grid import Ellipsoids

# A droplet's volume is _LEAST + 4 (1 - _LEAST) u³ for a uniform u, so the mean is 1 and most are
# small. The least is what the default voxels still draw round.
_LEAST = 0.55
_FIRST = 0.25 ** (1 / 3)  # the u of id 0, which keeps its volume
_JOINED = 0.55  # the share of a lone kernel's height at which it counts as part of something


def varied_droplets(
    kernels: Ellipsoids, share: Tensor, ids: Tensor, variation: float
) -> tuple[Ellipsoids, Tensor]:
    """Resize the lone ones of `kernels`, which hold this `share` of a particle. Return the volumes.

    The size follows from the id, and fades in as a particle leaves its neighbours.
    """
    alone = smoothstep(kernels.amplitude / (LONE_AMPLITUDE * share.clamp_min(1e-6)), _JOINED, 1.0)
    u = ((ids % (1 << 24)).double() * GOLDEN_STEP + _FIRST).frac().to(share.dtype)
    volumes = 1 + variation * alone * share * (1 - _LEAST) * (4 * u**3 - 1)
    size = volumes[:, None] ** (1 / 3)
    forms = kernels.diagonal / size**2, kernels.mixed / size**2
    return Ellipsoids(kernels.centre, kernels.extent * size, *forms, kernels.amplitude), volumes
