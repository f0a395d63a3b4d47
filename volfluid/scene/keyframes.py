"""Interpolation between keyframes, for solids and the camera alike."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Track:
    """A smooth curve through keyframes that never overshoots them, and holds still outside them.

    It is the monotone cubic of Fritsch and Butland, which through two keyframes is a line.
    """

    def __init__(self, times: ArrayLike, values: ArrayLike) -> None:
        from scipy.interpolate import PchipInterpolator

        knots = np.asarray(times, dtype=np.float64)
        rows = np.asarray(values, dtype=np.float64)
        if len(knots) == 1:  # SciPy needs two
            knots = np.append(knots, knots[0] + 1)
            rows = np.repeat(rows, 2, axis=0)
        self._start = float(knots[0])
        self._end = float(knots[-1])
        self._curve = PchipInterpolator(knots, rows)

    def __call__(self, time: float) -> NDArray[np.float64]:
        """Return the row of values at a time."""
        return np.asarray(self._curve(min(max(time, self._start), self._end)))
