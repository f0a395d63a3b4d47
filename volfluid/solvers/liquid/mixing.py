"""Diffusion of the particles' shares of each material. Lengths are in particle spacings."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.solvers.model import Model
from volfluid.solvers.state import ParticleState

_MAX_SUBSTEPS = 300  # in one step
_SAFETY = 1.5  # times the substeps that stability needs, which keeps the shares from 0 to 1


def diffuse_shares(
    model: Model,
    particles: ParticleState,
    laplacian: Callable[[Tensor], Tensor],
    stability_limit: float,
    dt: float,
) -> ParticleState:
    """Let the shares of the materials diffuse by Fick's law, in explicit substeps.

    Args:
        model: which has the diffusivity, and the names of the shares.
        particles: whose attributes hold the shares.
        laplacian: the solver's, from (N, 3) values to (N, 3). If what one particle gives is what
            its neighbour gets, each share's sum stays as it is.
        stability_limit: the greatest diffusivity x time for which one substep is stable.
        dt: the length of the step.
    """
    if not model.diffusivity:
        return particles
    diffusion = model.diffusivity * dt
    substeps = math.ceil(_SAFETY * diffusion / stability_limit)
    if substeps > _MAX_SUBSTEPS:
        raise InputError(
            f"fluid.diffusivity is over {substeps // _MAX_SUBSTEPS} times the limit at this "
            "spacing; lower it, or check that it is in m²/s"
        )
    if len(particles) == 0:
        return particles

    all_names = model.settings.share_names
    attributes = dict(particles.attributes)
    for first in range(0, len(all_names), 3):
        names = all_names[first : first + 3]
        padded = (names * 3)[:3]  # the Laplacian takes exactly three columns
        shares = torch.stack([attributes[name] for name in padded], 1).to(particles.positions)
        for _ in range(substeps):
            shares = shares.add(laplacian(shares), alpha=diffusion / substeps)
        for name, column in zip(names, shares.unbind(1), strict=False):
            attributes[name] = column.to(attributes[name])
    return replace(particles, attributes=attributes)
