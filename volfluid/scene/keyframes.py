"""Interpolation between keyframes, for solids and the camera alike."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

Argument = TypeVar("Argument")
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Identity:
    """A cache key for an object's identity. Holding the object keeps its address from reuse."""

    address: int
    value: Any = field(compare=False)


# TEMPORARY
def cached_by_identity(function: Callable[[Argument], Result]) -> Callable[[Argument], Result]:
    """Keep a function's results for the very objects that it was last called with.

    It is for what holds keyframes. Hashing or comparing those would visit each one on every call.
    """
    cached = functools.lru_cache(maxsize=256)(lambda key: function(key.value))

    @functools.wraps(function)
    def call(argument: Argument) -> Result:
        result: Result = cached(_Identity(id(argument), argument))
        return result

    return call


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
