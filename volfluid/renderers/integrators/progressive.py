"""Sample a picture in passes until its noise is low enough, and estimate that noise.

The picture is the mean of two independent halves. Their difference tells how noisy each pixel is.
"""

import itertools
import math

import torch
from torch import Tensor

from volfluid.core.display import flip_map, tone_map
from volfluid.core.maths.tensors import fixed_mean, fixed_sum
from volfluid.renderers.image import Image
from volfluid.renderers.integrators.passes import MOST_PER_PASS, Sampler
from volfluid.renderers.integrators.path import Pass
from volfluid.renderers.textures.images import soften
from volfluid.scene.look import Render

_FIRST_PASS = 8  # samples per pixel and half
_LEAST_DENSITY = 32  # of photons. Fewer would blur both halves alike, at the edge of a shadow
# FLIP grows as an error to the power of 0.7, so it falls as the samples to the power of 0.35 at
# best. Fireflies make it slower. This only plans the next pass.
_DECAY = 0.25
_FLIP_REACH = 10  # pixels
_LEAST_SHARE = 1 / 8  # of a pass's samples, for a pixel that shows no noise


def _span(is_taken: Tensor) -> slice:
    """Return the rows or the columns that FLIP needs in order to score those that are taken."""
    taken = is_taken.cpu().nonzero()
    return slice(max(int(taken[0]) - _FLIP_REACH, 0), int(taken[-1]) + _FLIP_REACH + 1)


def _noise(a: Tensor, b: Tensor, liquid: Tensor, exposure: float) -> float:
    """Return the FLIP that a perfect picture would score against the mean of halves `a` and `b`.

    That mean errs by as much as (a - b) / 2. The error is laid over the darker half, since the
    tone map would hide a firefly that both pictures had.
    """
    box = tuple(map(_span, (liquid.any(1), liquid.any(0))))
    a, b, liquid = a[box], b[box], liquid[box]
    darker = torch.minimum(a, b)
    shown = (tone_map((darker + half) / 2, exposure).mul_(255).round_() / 255 for half in (a, b))
    return fixed_mean(flip_map(*shown)[liquid.cpu()])


def _shares(a: Tensor, b: Tensor, done: Tensor, liquid: Tensor, exposure: float) -> Tensor:
    """Return each pixel's share of a pass: 1 on the liquid, and less where there is less noise."""
    variance = (tone_map(a, exposure) - tone_map(b, exposure)).square_().sum(2) * done
    spread = soften(variance[..., None], 3)[..., 0].sqrt_()
    usual = fixed_sum(spread * liquid) / liquid.sum()
    shares = (spread / usual.clamp_min(1e-9)).clamp_(_LEAST_SHARE, 1).log2_().round_().exp2_()
    return torch.where(liquid, 1.0, shares)


def converged(
    sample: Sampler, geometry: Image, settings: Render, *, is_cut_out: bool
) -> tuple[Tensor, float, Tensor]:
    """Return the colours, their noise floor over the liquid that `geometry` shows, and coverage.

    That is (2, H, W): the share of each pixel's samples on the liquid, and on it or a solid.
    """
    covered = torch.zeros_like(geometry.color)
    halves, exposure = geometry.color.new_zeros((2, *geometry.color.shape)), geometry.exposure
    liquid = geometry.mask > 0.5
    liquid |= ~liquid.any()
    done, shares = (
        torch.zeros_like(liquid, dtype=torch.int32),
        torch.ones_like(geometry.mask),
    )
    numbers, taken, limit = itertools.count(1 + (settings.seed << 16)), 0, settings.samples // 2
    wanted = _FIRST_PASS
    while True:
        density = min(max(taken, _LEAST_DENSITY), MOST_PER_PASS, limit)
        most = min(max(taken, _FIRST_PASS), density, wanted, limit - taken)
        counts = (most * shares).ceil_().int()
        for half, total in enumerate(halves):
            place = (
                done.view(-1),
                counts.view(-1),
                total.view(-1, 3),
                covered.view(-1, 3),
                int(is_cut_out),
            )
            sample(Pass(2 * settings.seed + half, next(numbers), most, density, *place))
        done, taken = done + counts, taken + most
        a, b = halves / done[..., None]
        wanted = MOST_PER_PASS
        if taken == limit or settings.noise:
            noise = _noise(a, b, liquid, exposure)
            if taken == limit or noise <= settings.noise:
                liquids, solids, decided = covered.unbind(2)
                return (
                    (a + b) / 2,
                    noise,
                    torch.stack([liquids / decided.clamp_min(1), solids / (2 * done)]),
                )
            more = min(noise / settings.noise, 2) ** (1 / _DECAY) - 1
            wanted = _FIRST_PASS * math.ceil(taken * more / _FIRST_PASS)
        shares = _shares(a, b, done, liquid, exposure)
