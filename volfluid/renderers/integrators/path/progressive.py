"""Sample a picture in passes until its noise is low enough, and estimate that noise.

The picture is the mean of two independent halves. Their difference tells how noisy each pixel is.
"""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.core.color.flip_error import flip_map
from volfluid.core.color.tone_mapping import tone_map
from volfluid.core.maths.tensors import fixed_mean, fixed_sum
from volfluid.renderers.image import Image
from volfluid.renderers.integrators.path.passes import MOST_PER_PASS, PassRunner
from volfluid.renderers.integrators.path.state import SamplePass
from volfluid.renderers.textures.images import soften
from volfluid.scene.settings import RenderSettings

_FIRST_PASS = 8  # samples per pixel and half
_LEAST_PHOTON_SAMPLES = 32  # fewer photons would blur both halves alike, at the edge of a shadow
# The FLIP error grows as an error to the power of 0.7, so it falls as the samples to the power of
# 0.35 at best. Fireflies make it slower. This only plans the next pass.
_NOISE_EXPONENT = 0.25
# Each seed has this many pass numbers of its own, and a longer render goes on into the next seed's.
# With `render.seed` up to 10,000, and MOST_PER_PASS parts to a pass, the parts' numbers stay below
# 2³⁰, where they wrap around.
_PASSES_PER_SEED = 1600
_FLIP_RADIUS = 10  # pixels that the FLIP error of one pixel depends on
_LEAST_SHARE = 1 / 8  # of a pass's samples, for a pixel that shows no noise


class ConvergedPicture(NamedTuple):
    """The result of all passes."""

    color: Tensor  # (H, W, 3)
    noise: float  # the FLIP error that noise alone gives it, over the liquid
    mask: Tensor  # (H, W) the share of the samples on the liquid
    foreground_share: Tensor  # (H, W) and on the liquid or a solid


def _padded_span(is_scored: Tensor) -> slice:
    """Return the rows or the columns that the FLIP error of those that are scored depends on."""
    scored = is_scored.cpu().nonzero()
    return slice(max(int(scored[0]) - _FLIP_RADIUS, 0), int(scored[-1]) + _FLIP_RADIUS + 1)


def _noise_floor(first: Tensor, second: Tensor, is_liquid: Tensor, exposure: float) -> float:
    """Return the FLIP error that a perfect picture would have against the mean of two halves.

    That mean errs by as much as half their difference. The error is laid over the darker half,
    since the tone map would hide a firefly that both pictures had.
    """
    box = _padded_span(is_liquid.any(1)), _padded_span(is_liquid.any(0))
    darker = torch.minimum(first[box], second[box])

    def shown(half: Tensor) -> Tensor:
        return tone_map((darker + half[box]) / 2, exposure).mul_(255).round_() / 255

    errors = flip_map(shown(first), shown(second))
    return fixed_mean(errors[is_liquid[box].cpu()])


def _sample_shares(
    first: Tensor, second: Tensor, done: Tensor, is_liquid: Tensor, exposure: float
) -> Tensor:
    """Return each pixel's share of a pass: 1 on the liquid, and less where there is less noise.

    The shares are powers of two, which keeps a pixel's samples stratified.
    """
    difference = tone_map(first, exposure) - tone_map(second, exposure)
    variance = difference.square_().sum(2) * done
    deviation = soften(variance[..., None], 3)[..., 0].sqrt_()
    on_liquid = fixed_sum(deviation * is_liquid) / is_liquid.sum()
    shares = (deviation / on_liquid.clamp_min(1e-9)).clamp_(_LEAST_SHARE, 1)
    return torch.where(is_liquid, 1.0, shares.log2_().round_().exp2_())


def _samples_still_needed(taken: int, noise: float, target: float) -> int:
    """Estimate how many more samples bring the `noise` down to its `target`, or else halve it."""
    growth: float = min(noise / target, 2) ** (1 / _NOISE_EXPONENT) - 1
    return _FIRST_PASS * math.ceil(taken * growth / _FIRST_PASS)


def sample_until_converged(
    run_pass: PassRunner, geometry: Image, settings: RenderSettings, *, is_cut_out: bool
) -> ConvergedPicture:
    """Run passes until the noise over the liquid in `geometry` is low, or the samples run out."""
    is_liquid = geometry.mask > 0.5
    is_liquid |= ~is_liquid.any()  # with no liquid, the whole picture counts
    sums = geometry.color.new_zeros((2, *geometry.color.shape))
    coverage_sums = torch.zeros_like(geometry.color)
    done = torch.zeros_like(is_liquid, dtype=torch.int32)
    shares = torch.ones_like(geometry.mask)
    pass_numbers = itertools.count(1 + settings.seed * _PASSES_PER_SEED)

    # These count the samples of one half of a pixel on the liquid.
    limit = settings.samples // 2
    taken = 0
    wanted = _FIRST_PASS
    while True:
        # A pass doubles the samples, unless fewer are wanted or left. Its photons grow with it.
        photon_samples = min(max(taken, _LEAST_PHOTON_SAMPLES), MOST_PER_PASS, limit)
        doubling = max(taken, _FIRST_PASS)
        samples = min(doubling, photon_samples, wanted, limit - taken)
        counts = (samples * shares).ceil_().int()
        for half, radiance in enumerate(sums):
            work = SamplePass(
                seed=2 * settings.seed + half,
                number=next(pass_numbers),
                samples_per_pixel=samples,
                photon_samples=photon_samples,
                done=done.view(-1),
                counts=counts.view(-1),
                radiance=radiance.view(-1, 3),
                coverage=coverage_sums.view(-1, 3),
                is_cut_out=int(is_cut_out),
            )
            run_pass(work)
        done = done + counts
        taken += samples

        first, second = sums / done[..., None]
        wanted = MOST_PER_PASS
        if taken == limit or settings.noise:
            noise = _noise_floor(first, second, is_liquid, geometry.exposure)
            if taken == limit or noise <= settings.noise:
                break
            wanted = _samples_still_needed(taken, noise, settings.noise)
        shares = _sample_shares(first, second, done, is_liquid, geometry.exposure)

    on_liquid, on_foreground, decided = coverage_sums.unbind(2)
    mask = on_liquid / decided.clamp_min(1)
    foreground_share = on_foreground / (2 * done)
    return ConvergedPicture((first + second) / 2, noise, mask, foreground_share)
