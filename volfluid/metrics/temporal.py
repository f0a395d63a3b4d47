"""How steady a sequence of pictures is."""

from collections import deque
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_LUMA = np.array([0.2126, 0.7152, 0.0722], np.float32) / 255


def flicker(pictures: Iterable[NDArray[np.uint8]]) -> float | None:
    """Return how far a pixel's luma lies from the mean of the frames before and after it.

    It is 0 for a still or a steadily changing picture. Fast motion raises it too, so compare it
    between methods on one run. With fewer than three pictures it is None.
    """
    last: deque[NDArray[np.float32]] = deque(maxlen=3)
    errors = []
    for picture in pictures:
        last.append(sum(picture[..., k] * _LUMA[k] for k in (1, 2)) + picture[..., 0] * _LUMA[0])
        if len(last) == 3:
            errors.append(np.abs(last[1] - (last[0] + last[2]) / 2).mean())
    return float(np.mean(errors)) if errors else None
