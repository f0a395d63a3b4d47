"""Work out a frame's liquid optics, and choose the features that its kernels are compiled for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.pytorch.transfer import to_host, upload
from volfluid.renderers.bsdfs.dispatch import KINDS, feature_of
from volfluid.renderers.features import Features
from volfluid.renderers.media.dense_grid import grid_over
from volfluid.renderers.media.kubelka_munk import albedo_table, grey_stand_in
from volfluid.renderers.media.mixture import (
    Mixture,
    no_mixture,
    shares_at_nodes,
    with_coefficients,
)
from volfluid.renderers.media.turbidity import Turbidity, turbidity_of
from volfluid.renderers.world.materials import is_rough
from volfluid.scene.settings import MaterialSettings, MixtureSettings, SolidSettings
from volfluid.solids.transforms import Array
from volfluid.volume.mixture import mixed_coefficients

# A mixture's cell is this many spacings, unless a pixel is wider or the grid would be too large.
_MIXTURE_CELL = 0.75
_MOST_MIXTURE_NODES = 4_000_000  # at 24 bytes each


@dataclass(frozen=True, eq=False)
class LiquidOptics:
    """What the inside of a frame's liquid, or its smoke, does to light."""

    material: MaterialSettings  # for a mixture, the mean over its particles
    mixture: Mixture
    turbidity: Turbidity | None  # None if the liquid does not scatter, and for smoke

    @property
    def features(self) -> Features:
        features = Features.NONE
        if self.turbidity:
            features |= Features.SCATTERING
        if self.mixture.varies:
            features |= Features.MIXTURE
        return features


def uniform_optics(
    material: MaterialSettings, spacing: float, device: torch.device
) -> LiquidOptics:
    """Return the optics of a liquid of one material, or of smoke."""
    is_turbid = material.scatters and material.has_surface
    turbidity = turbidity_of(material, spacing) if is_turbid else None
    return LiquidOptics(material, no_mixture(device), turbidity)


def _mean_material(settings: MixtureSettings, shares: Tensor, spacing: float) -> MaterialSettings:
    mean_shares = shares.mean(0, keepdim=True)
    absorption, scattering = to_host(*mixed_coefficients(mean_shares, settings, spacing))
    return replace(
        settings.materials[0],
        absorption=tuple((absorption[0] / spacing).tolist()),
        scattering=tuple((scattering[0] / spacing).tolist()),
    )


def mixed_optics(
    settings: MixtureSettings,
    shares: Tensor,
    positions: Tensor,
    bounds: Array,
    pixel: float,
    spacing: float,
) -> LiquidOptics:
    """Return the optics of a liquid whose particles have (N, K) `shares` of several materials.

    The (N, 3) `positions`, the liquid's (2, 3) `bounds` and a `pixel`'s width are in spacings.
    """
    device = positions.device
    material = _mean_material(settings, shares, spacing)
    stand_in = grey_stand_in(settings, spacing)
    turbidity = turbidity_of(stand_in, spacing) if stand_in else None

    grid = grid_over(bounds, max(_MIXTURE_CELL, pixel), _MOST_MIXTURE_NODES, device)
    node_shares = shares_at_nodes(grid, positions, shares)
    absorption, scattering = mixed_coefficients(node_shares, settings, spacing)
    grid = with_coefficients(grid, absorption, scattering, material.anisotropy)

    albedos = albedo_table(material.anisotropy, material.ior)
    if turbidity:
        albedos = albedos / turbidity.albedo[0]
    return LiquidOptics(material, Mixture(grid, upload(albedos, device)), turbidity)


def specular_features(solids: Sequence[SolidSettings]) -> Features:
    """Return the flags that draw these `solids` with their true materials."""
    features = Features.NONE
    for solid in solids:
        features |= feature_of(KINDS[solid.material])
        if is_rough(solid):
            features |= Features.ROUGHNESS
    return features


def traced_features(
    solids: Sequence[SolidSettings], optics: LiquidOptics, *, has_whitewater: bool
) -> Features:
    """Return the flags of all materials and media, for a world that has the liquid in it."""
    features = specular_features(solids) | optics.features
    if has_whitewater:
        features |= Features.WHITEWATER
    return features
