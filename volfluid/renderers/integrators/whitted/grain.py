"""Take the grain out of the pixels on rough surfaces.

Each of their rays samples one facet. Few of those find a bright thing that is small, such as the
sun in a drop beside the surface, so the pixels' means scatter. Neighbours therefore exchange light
as far as their difference is noise, which the spread of their own rays tells. An edge or a
highlight is many times that, and stays. What one pixel gives the other gets, so no light is lost.

It is an à-trous filter, whose taps lie farther apart in each pass.
"""

from torch import Tensor

from volfluid.core.runtime import Cost, Floats, Longs, Vectors, func, kernel, qd, schedule, vec

_STRIDES = 1, 2  # pixels between a pass's taps. Together they make a tent that is 7 wide
# Two pixels that differ by this many standard errors exchange 1 / e of the full share. Pixels that
# only noise sets apart differ by about one. With 32 rays, one that is half covered differs from
# either side by over five.
_TOLERATED_ERRORS = 2.0


@kernel
def _measure_variance(pixels: Longs, rays: Vectors, color: Vectors, variance: Floats) -> None:
    """Find the variance of some pixels' `color`, summed over the channels.

    Each is the mean of its equal share of the `rays` and of one more, through its centre.
    """
    schedule(Cost.LIGHT)
    for i in range(pixels.shape[0]):
        count = rays.shape[0] // pixels.shape[0]
        pixel = int(pixels[i])
        squares = 0.0
        centre_deviation = vec(0.0)  # all deviations from a mean add up to zero
        for ray in range(i * count, (i + 1) * count):
            deviation = rays[ray] - color[pixel]
            squares += deviation.norm_sqr()
            centre_deviation -= deviation
        variance[pixel] = (squares + centre_deviation.norm_sqr()) / (count * (count + 1))


@func
def _exchanged_share(color: Vectors, variance: Floats, pixel: int, other: int) -> float:
    """Return how alike two pixels are, from 0 to 1. It is 0 if the `other` has no grain."""
    share = 0.0
    if variance[other] > 0.0:
        tolerated = _TOLERATED_ERRORS**2 * (variance[pixel] + variance[other])
        share = qd.exp(-(color[other] - color[pixel]).norm_sqr() / tolerated)
    return share


@kernel
def _exchange(
    width: int,
    stride: int,
    pixels: Longs,
    color: Vectors,
    variance: Floats,
    new_color: Vectors,
    new_variance: Floats,
) -> None:
    """Blend each of N `pixels` with the eight that lie a `stride` away, into N new values."""
    schedule(Cost.LIGHT)
    for i in range(pixels.shape[0]):
        height = color.shape[0] // width
        pixel = int(pixels[i])
        blended = vec(0.0)
        blended_variance = 0.0
        kept = 1.0
        for tap in range(9):
            across = tap % 3 - 1
            down = tap // 3 - 1
            x = pixel % width + stride * across
            y = pixel // width + stride * down
            other = y * width + x
            is_inside = 0 <= x < width and 0 <= y < height
            if is_inside and other != pixel and variance[pixel] > 0.0:
                binomial = (2 - qd.abs(across)) * (2 - qd.abs(down)) / 16
                weight = binomial * _exchanged_share(color, variance, pixel, other)
                blended += weight * color[other]
                blended_variance += weight**2 * variance[other]
                kept -= weight
        new_color[i] = blended + kept * color[pixel]
        new_variance[i] = blended_variance + kept**2 * variance[pixel]


class Grain:
    """The noise of a picture's flat (H x W, 3) `color`, which is `width` pixels wide."""

    def __init__(self, color: Tensor, width: int) -> None:
        self._color = color
        self._width = width
        self._variance = color.new_zeros(len(color))  # 0 where a pixel is to stay as it is

    def measure(self, pixels: Tensor, rays: Tensor) -> None:
        """Note the noise of N `pixels`, whose further `rays` (N x count, 3) are blended in."""
        _measure_variance(pixels, rays, self._color, self._variance)

    def remove(self, pixels: Tensor) -> None:
        """Smooth all `pixels` that have been measured, in place."""
        new_color = self._color.new_empty((len(pixels), 3))
        new_variance = self._color.new_empty(len(pixels))
        for stride in _STRIDES:
            _exchange(
                self._width, stride, pixels, self._color, self._variance, new_color, new_variance
            )
            self._color[pixels] = new_color
            self._variance[pixels] = new_variance
