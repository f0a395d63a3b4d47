"""How the camera moves while its shutter is open."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from volfluid.core.pytorch.transfer import upload_like
from volfluid.renderers.cameras.view import View
from volfluid.solids.transforms import Array


def _projection(view: View) -> Array:
    """Return the (3, 3) matrix from a camera's offset to (x z, y z, z), with x and y in pixels."""
    right = np.multiply(view.right, view.focal)
    up = np.multiply(view.up, view.focal)
    return np.array([right, up, view.forward])


class ShutterInterval(NamedTuple):
    """The time for which the shutter is open, and the view at its start, its middle and its end."""

    seconds: float
    opening: View
    middle: View
    closing: View

    def apparent_motions(self, points: Tensor, motions: Tensor) -> Tensor:
        """Return the (N, 3) motions that a camera at rest would see as the moving one sees these.

        The `points` are where they are in the middle of the interval, and each makes its motion
        from the start to the end.
        """
        start = self._seen_from_middle(self.opening, points - 0.5 * motions)
        end = self._seen_from_middle(self.closing, points + 0.5 * motions)
        return end - start

    def _seen_from_middle(self, view: View, points: Tensor) -> Tensor:
        """Return the offsets from the middle view that look as `points` do from `view`."""
        change = np.linalg.inv(_projection(self.middle)) @ _projection(view)
        offsets = points - upload_like(view.position, points)
        return offsets @ upload_like(change.T, points)
