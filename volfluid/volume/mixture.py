"""The optics of liquids that mix. Absorption and scattering add up by each one's share."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.pytorch.transfer import upload
from volfluid.scene.settings import MixtureSettings
from volfluid.solids.transforms import Array
from volfluid.volume.channels import Channels

# A clear liquid has no colour but for a depth. It is given that of this many spacings, by choice.
_COLOR_DEPTH = 10.0
# The share of the diffuse light within water that its surface sends back (Saunderson, 1942).
_INTERNAL_REFLECTANCE = 0.47
_ArrayT = TypeVar("_ArrayT", Tensor, Array)


def shares_of(particles: Particles | None, mixture: MixtureSettings) -> Tensor | None:
    """Return the particles' (N, K) shares of the mixture's materials after the first.

    Return None if nothing mixes, or if the particles do not carry all the shares.
    """
    names = mixture.share_names
    if not (particles and names and particles.attributes.keys() >= set(names)):
        return None
    for name in names:
        if particles.attributes[name].ndim != 1:
            raise InputError(f"the attribute {name} must be one number for each particle")
    return torch.stack([particles.attributes[name].detach().float() for name in names], 1)


def mixed_coefficients(
    shares: Tensor, mixture: MixtureSettings, spacing: float
) -> tuple[Tensor, Tensor]:
    """Return the (N, 3) absorption and scattering for (N, K) `shares`, per `spacing` metres."""
    per_metre = np.array([[*one.absorption, *one.scattering] for one in mixture.materials])
    first, *others = upload(per_metre * spacing, shares.device)
    first_share = (1 - shares.sum(1, keepdim=True)).clamp_min(0)
    mixed = first_share * first
    for share, coefficients in zip(shares.clamp_min(0).unbind(1), others, strict=True):
        mixed = mixed.addcmul(share[:, None], coefficients)
    return mixed[:, :3], mixed[:, 3:]


def deep_reflectance(s: _ArrayT) -> _ArrayT:
    """Return the albedo of a half space that scatters, by van de Hulst's (1974) fit.

    `s` is his similarity parameter: the square root of absorption over transport extinction.
    """
    return (1 - s) * (1 - 0.139 * s) / (1 + 1.17 * s)


def mixed_colors(shares: Tensor, mixture: MixtureSettings, spacing: float) -> Tensor:
    """Return (N, 3) linear RGB: what a deep body sends back, or a clear one lets through."""
    absorption, scattering = mixed_coefficients(shares, mixture, spacing)
    transport = absorption + scattering * (1 - mixture.materials[0].anisotropy)
    albedo = deep_reflectance(((absorption + 1e-9) / (transport + 1e-9)).sqrt())
    transmitted = (-_COLOR_DEPTH * transport).exp()
    # What the surface sends back in gets further chances to come out.
    escaping = (1 - transmitted) * albedo * (1 - _INTERNAL_REFLECTANCE)
    return transmitted + escaping / (1 - _INTERNAL_REFLECTANCE * albedo)


def colors_at(
    points: Tensor,
    particles: Particles | None,
    channels: Channels | None,
    mixture: MixtureSettings,
    spacing: float,
) -> Tensor | None:
    """Return `mixed_colors` at (N, 3) points in the world, or None where nothing mixes."""
    if channels is None or shares_of(particles, mixture) is None:
        return None
    named = channels.at(points, mixture.share_names, "material").named
    return mixed_colors(torch.stack(list(named.values()), 1).float(), mixture, spacing)
