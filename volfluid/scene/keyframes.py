"""Interpolation between keyframes, for solids and the camera alike."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Track:
    """A smooth curve through keyframes that never overshoots them, and holds still outside them.

    It is the monotone cubic of Fritsch and Butland, which through two keyframes is a line.
    """

    def __init__(self, times: Sequence[float], values: ArrayLike) -> None:
        from scipy.interpolate import PchipInterpolator

        rows = np.asarray(values, dtype=np.float64)
        if len(times) == 1:
            times, rows = [times[0], times[0] + 1], np.repeat(rows, 2, axis=0)
        self._span = times[0], times[-1]
        self._curve = PchipInterpolator(times, rows)

    def __call__(self, time: float) -> NDArray[np.float64]:
        return np.asarray(self._curve(min(max(time, self._span[0]), self._span[1])))
