"""A filtered checker pattern: 1 on dark tiles and -1 on light ones. Lengths are in tiles."""

from volfluid.core.maths.inline import greater
from volfluid.core.runtime import Vec2, func, qd

_BOXES_PER_SIDE = 2  # that stand for a pixel's parallelogram


@func
def _square_wave_integral(x: float, width: float) -> float:
    """Integrate a wave that is 1 from 0 to 1 and -1 from 1 to 2, over `width` around `x`."""
    start = 0.5 * x - 0.25 * width  # in periods
    end = 0.5 * x + 0.25 * width
    return float(2.0 * (qd.abs(start - qd.floor(start) - 0.5) - qd.abs(end - qd.floor(end) - 0.5)))


@func
def _box_integral(centre: Vec2, width: Vec2) -> float:
    return _square_wave_integral(centre.x, width.x) * _square_wave_integral(centre.y, width.y)


@func
def _box_normalisation(width: Vec2) -> float:
    """Return 1 / area, fading to 0 for a box of two tiles, since a wider box filter rings."""
    fading = qd.math.clamp(2.0 - greater(width.x, width.y), 0.0, 1.0)
    return float(fading / (width.x * width.y))


@func
def box_pattern(centre: Vec2, width: Vec2) -> float:
    """Average the pattern over a box that is aligned with the tiles."""
    return _box_integral(centre, width) * _box_normalisation(width)


@func
def pixel_pattern(centre: Vec2, across: Vec2, down: Vec2) -> float:
    """Average the pattern over the parallelogram that has the sides `across` and `down`."""
    half_extent = 0.5 * (qd.abs(across) + qd.abs(down))
    tile = qd.floor(centre - half_extent)
    parity = (int(tile.x) + int(tile.y)) & 1
    mean = float(1 - 2 * parity)

    spans_tiles = (centre + half_extent - tile > 1.0).any()
    if spans_tiles:
        width = qd.max(qd.sqrt(across * across + down * down) / _BOXES_PER_SIDE, 1e-3)
        total = 0.0
        for i, j in qd.static(qd.ndrange(_BOXES_PER_SIDE, _BOXES_PER_SIDE)):
            column = (i + 0.5) / _BOXES_PER_SIDE - 0.5
            row = (j + 0.5) / _BOXES_PER_SIDE - 0.5
            total += _box_integral(centre + column * across + row * down, width)
        mean = total * (_box_normalisation(width) / _BOXES_PER_SIDE**2)
    return mean
