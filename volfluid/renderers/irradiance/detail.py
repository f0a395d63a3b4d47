"""How densely each solid is sampled, so that lighting many solids costs about as much as 100."""

import numpy as np
from numpy.typing import NDArray

from volfluid.solids.transforms import Array

# A solid's detail is proportional to the number of samples across it, so its cost is the square.
FULL_DETAIL = 8
_LEAST_DETAIL = 2  # which leaves 25 gather points on a sphere, and 4 x 4 shadow photons
FULL_DETAIL_SOLIDS = 100


def detail_levels(radii: Array) -> NDArray[np.int64]:
    """Return the detail of each solid, from their (S,) radii.

    Up to `FULL_DETAIL_SOLIDS` all have the full detail. More of them share the samples of that many
    by their size, so a table keeps its detail under a thousand crumbs. The result depends on no
    pose and no view, and so does not flicker.
    """
    if len(radii) <= FULL_DETAIL_SOLIDS:
        return np.full(len(radii), FULL_DETAIL)
    shares = FULL_DETAIL_SOLIDS * radii / radii.sum()
    levels = (FULL_DETAIL * np.sqrt(shares)).astype(np.int64)
    return np.asarray(levels.clip(_LEAST_DETAIL, FULL_DETAIL))
