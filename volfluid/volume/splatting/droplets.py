"""Give each lone particle a size of its own, so that spray is not a cloud of identical beads."""

from torch import Tensor

from volfluid.core.maths.tensors import GOLDEN_STEP, smoothstep
from volfluid.volume.splatting.anisotropy import LONE_AMPLITUDE
from volfluid.volume.splatting.ellipsoids import Ellipsoids

# In particles, a droplet's volume is _MIN_VOLUME + 4 (1 - _MIN_VOLUME) u³ for a uniform u. So the
# mean is 1 and most are small. The smallest is what the default voxels still draw round.
_MIN_VOLUME = 0.55
_FIRST_SAMPLE = 0.25 ** (1 / 3)  # the u of id 0, which keeps its volume
# A kernel gets lower as its particle gains neighbours. At this share of a lone one's amplitude, it
# counts as part of a larger body and keeps its size.
_JOINED_AMPLITUDE = 0.55


def droplet_volumes(
    ellipsoids: Ellipsoids, stamped_volumes: Tensor, ids: Tensor, variation: float
) -> Tensor:
    """Return the (N,) volumes, in particles, for `ellipsoids` that hold `stamped_volumes`.

    A volume follows from the particle's id, so a droplet keeps it as it flies. It fades to 1 as the
    particle nears others, and as `variation` goes from 1 to 0.
    """
    relative_amplitude = ellipsoids.amplitude / (LONE_AMPLITUDE * stamped_volumes.clamp_min(1e-6))
    isolation = smoothstep(relative_amplitude, _JOINED_AMPLITUDE, 1.0)
    u = ((ids % (1 << 24)).double() * GOLDEN_STEP + _FIRST_SAMPLE).frac().to(stamped_volumes.dtype)
    return 1 + variation * isolation * stamped_volumes * (1 - _MIN_VOLUME) * (4 * u**3 - 1)
