"""Choose the size of each picture for one browser: coarse while it changes, then finer."""

import math
from dataclasses import dataclass

from volfluid.renderers.cameras.view import Size
from volfluid.viewer.painter import scaled

_REST = 0.25  # seconds without a change, after which the picture is refined
_QUICK = 0.08  # seconds that a coarse picture may take
# Pixels along the longer side.
_COARSEST = 128
_FINEST_COARSE = 640
_FIRST = 256  # the most for a new frame or look, whose lighting takes time too
_FIRST_REFINEMENT = 640


@dataclass
class Refinement:
    """What one browser last asked for, and how far its picture has been refined."""

    asked: object = None
    steps_done: int = 0
    coarse_side: float = _FIRST  # adapts to the speed of the machine
    changed_at: float = 0.0  # when the last coarse picture was finished
    reported_at: float = 0.0  # when the status was last written

    def coarse_size(self, full: Size, *, is_warm: bool) -> Size:
        """Return the size of a quick answer. It `is_warm` if only the camera has changed."""
        longest = min(self.coarse_side, max(full), math.inf if is_warm else _FIRST)
        return scaled(full, longest)

    def finer_size(self, full: Size, method: str, now: float) -> Size | None:
        """Return the size of the next refinement, or None if none is due."""
        sides = sorted({min(_FIRST_REFINEMENT, max(full)), max(full)})
        if method == "pathtrace":  # which would take minutes at the full size
            sides = sides[:1]
        if now < self.changed_at + _REST or self.steps_done >= len(sides):
            return None
        return scaled(full, sides[self.steps_done])

    def adapt(self, seconds: float) -> None:
        """Move the coarse size toward one that is drawn quickly, given the last one's time."""
        # The time goes with the square of the side. An exponent under 0.5 keeps it from swinging.
        factor = max(_QUICK / seconds, 0.5) ** 0.4
        self.coarse_side = min(max(self.coarse_side * factor, _COARSEST), _FINEST_COARSE)

    def has_just_reported(self, now: float) -> bool:
        return now < self.reported_at + _REST
