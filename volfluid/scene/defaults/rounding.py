"""Round computed defaults, so that a stored scene is easy to read and to edit."""

import math

import numpy as np
from numpy.typing import NDArray

_DECIMALS = 4  # below a size's leading digit


def significant(value: float, digits: int) -> float:
    """Round to a number of significant digits."""
    return float(f"{value:.{digits}g}")


def _decimals(size: float) -> int:
    return _DECIMALS - math.floor(math.log10(size))


def round_coordinate(value: float, size: float) -> float:
    """Round to about a ten-thousandth of `size`."""
    return float(np.round(value, _decimals(size)))


def round_point(point: NDArray[np.float64], size: float) -> tuple[float, ...]:
    """Round each coordinate to about a ten-thousandth of `size`."""
    return tuple(np.round(point, _decimals(size)).tolist())


def round_lengths(length: float) -> list[float]:
    """Return 1, 2, 5 and 10 times the power of ten at or below `length`."""
    power = math.floor(math.log10(length))
    return [float(f"{lead}e{power}") for lead in (1, 2, 5, 10)]


def round_length(length: float) -> float:
    """Return the one of 1, 2 or 5 times a power of ten whose ratio to `length` is nearest to 1."""
    return min(round_lengths(length), key=lambda choice: abs(math.log(choice / length)))
