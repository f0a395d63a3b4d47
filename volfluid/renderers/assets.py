"""What a renderer keeps from frame to frame."""

from dataclasses import dataclass, field

from torch import Tensor

from volfluid.renderers.caches import Memo
from volfluid.renderers.irradiance.ambient import Ambient
from volfluid.renderers.plates.loading import PlateCache


@dataclass(frozen=True, eq=False)
class Assets:
    """The caches that serve a whole run. Each is bounded, and keyed by all that it depends on.

    Attributes:
        plates: the footage behind the liquid.
        dry_ambient: the ambient light with no liquid, which holds while no solid moves.
        centre_rays: the directions through the centres of a view's pixels.
    """

    plates: PlateCache = field(default_factory=PlateCache)
    dry_ambient: Memo[Ambient] = field(default_factory=lambda: Memo(1))
    centre_rays: Memo[Tensor] = field(default_factory=lambda: Memo(2))
