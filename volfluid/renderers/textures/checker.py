"""The floor's pattern, which is 1 on dark tiles and -1 on light ones. Lengths are in tiles."""

from typing import Any

from volfluid.core.maths.inline import greater
from volfluid.core.runtime import func, qd

_PARTS = 2  # along each side of a pixel


@func
def _wave(x: float, width: float) -> float:
    """Integrate a wave that is 1 from 0 to 1 and -1 from 1 to 2, over `width` around `x`."""
    a, b = 0.5 * x - 0.25 * width, 0.5 * x + 0.25 * width
    return float(2.0 * (qd.abs(a - qd.floor(a) - 0.5) - qd.abs(b - qd.floor(b) - 0.5)))


@func
def _per_area(width: Any) -> float:
    """A box filter rings where it spans several tiles, so there the pattern fades out."""
    return float(qd.math.clamp(2.0 - greater(width.x, width.y), 0.0, 1.0) / (width.x * width.y))


@func
def box_pattern(at: Any, width: Any) -> float:
    """Average the pattern over an upright box. Each argument has an x and a z."""
    return _wave(at.x, width.x) * _wave(at.y, width.y) * _per_area(width)


@func
def pixel_pattern(at: Any, across: Any, down: Any) -> float:
    """Average the pattern over the parallelogram around `at` that has these two sides."""
    reach = 0.5 * (qd.abs(across) + qd.abs(down))
    tile = qd.floor(at - reach)
    mean = float(1 - 2 * ((int(tile.x) + int(tile.y)) & 1))
    if (at + reach - tile > 1.0).any():
        width, mean = qd.max(qd.sqrt(across * across + down * down) / _PARTS, 1e-3), 0.0
        for i, j in qd.static(qd.ndrange(_PARTS, _PARTS)):
            part = at + ((i + 0.5) / _PARTS - 0.5) * across + ((j + 0.5) / _PARTS - 0.5) * down
            mean += _wave(part.x, width.x) * _wave(part.y, width.y)
        mean *= _per_area(width) / _PARTS**2
    return mean
