"""The optics of liquids that mix. Absorption and scattering add up by each one's share."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.particles import Particles
from volfluid.core.transfer import upload
from volfluid.scene.defaults import mixed_materials
from volfluid.scene.mixing import share_names
from volfluid.scene.schema import Scene
from volfluid.solids.shapes import Array
from volfluid.volume.channels import Channels

_SEEN_THROUGH = 10.0  # spacings of a clear liquid, whose colour stands for it
_TRAPPED = 0.47  # of the diffuse light within water, by its surface (Saunderson, 1942)
Values = TypeVar("Values", Tensor, Array)


def shares_of(particles: Particles | None, scene: Scene) -> Tensor | None:
    """Return the particles' (N, K) shares of the scene's own materials, if they have any."""
    names = share_names(scene)
    if not (particles and names and particles.attributes.keys() >= set(names)):
        return None
    if wide := [name for name in names if particles.attributes[name].ndim != 1]:
        raise InputError(f"the attribute {wide[0]} must be one number for each particle")
    return torch.stack([particles.attributes[name].detach().float() for name in names], 1)


def mixed_coefficients(shares: Tensor, scene: Scene) -> tuple[Tensor, Tensor]:
    """Return the (N, 3) absorption and scattering per spacing, in a resolved world `scene`."""
    table = np.array([[one.absorption, one.scattering] for one in mixed_materials(scene)])
    rows = upload(table.reshape(-1, 6) * scene.fluid.spacing, shares.device)
    mixed = (1 - shares.sum(1, keepdim=True)).clamp_min(0) * rows[0]
    for share, row in zip(shares.clamp_min(0).unbind(1), rows[1:], strict=True):
        mixed = mixed.addcmul(share[:, None], row)
    return mixed[:, :3], mixed[:, 3:]


def deep_reflectance(s: Values) -> Values:
    """Van de Hulst's (1974) fit for a half space, where s² is absorption over transport."""
    return (1 - s) * (1 - 0.139 * s) / (1 + 1.17 * s)


def mixed_colors(shares: Tensor, scene: Scene) -> Tensor:
    """Return (N, 3) linear RGB: what a deep body sends back, or a clear one lets through."""
    absorption, scattering = mixed_coefficients(shares, scene)
    transport = absorption + scattering * (1 - scene.material.anisotropy)
    deep = deep_reflectance(((absorption + 1e-9) / (transport + 1e-9)).sqrt())
    clear = (-_SEEN_THROUGH * transport).exp()
    return clear + (1 - clear) * deep * (1 - _TRAPPED) / (1 - _TRAPPED * deep)


def colors_at(
    points: Tensor, particles: Particles | None, channels: Channels | None, scene: Scene
) -> Tensor | None:
    """Return `mixed_colors` at (N, 3) points in the world, or None where nothing mixes."""
    if channels is None or shares_of(particles, scene) is None:
        return None
    named = channels.at(points, share_names(scene), "material").named
    return mixed_colors(torch.stack(list(named.values()), 1).float(), scene)


# FORWARDS: names that have moved, until their last caller has.
MYPY = False
if MYPY:
    import volfluid.volume.mixture

    coefficients = volfluid.volume.mixture.mixed_coefficients
else:

    def __getattr__(name):
        import importlib

        moved = {"coefficients": ("volfluid.volume.mixture", "mixed_coefficients")}
        if name not in moved:
            raise AttributeError(name)
        return getattr(importlib.import_module(moved[name][0]), moved[name][1])
