"""Texel layout of the irradiance maps, and each light's orthographic camera.

All are fixed to the world, so their pattern changes only as the liquid does and nothing flickers.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import smoothstep
from volfluid.core.pytorch.transfer import to_device
from volfluid.core.statistics.bounds import corners, enclosing
from volfluid.renderers.cameras.view import View, make_view
from volfluid.renderers.irradiance.density_estimation import COARSEST
from volfluid.renderers.irradiance.foam import no_foam
from volfluid.renderers.irradiance.frame_lights import lights_of
from volfluid.renderers.irradiance.maps import FloorMap, Lighting, blank_map
from volfluid.renderers.lights.directional import DirectionalLight, light_table
from volfluid.renderers.lights.key_and_fill import FEW_LAMPS, KeyAndFill
from volfluid.renderers.media.dense_grid import no_grid
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.subsurface.glow import deep_subsurface_light
from volfluid.renderers.textures.images import least_nearby, soften
from volfluid.solids.transforms import Array, view_basis

_FINEST_PITCH = 0.2  # spacings; the surface has no detail that finer photons would show
_PIXELS_PER_PHOTON = 1.7
_MOST_PHOTONS = 400_000
_MOST_SOLID_TEXELS = 400_000


def photon_pitch(prepared: PreparedFrame) -> float:
    """Return the usual distance between photons."""
    return max(_FINEST_PITCH, _PIXELS_PER_PHOTON * prepared.pixel)


def light_view(
    prepared: PreparedFrame,
    light: DirectionalLight,
    coarseness: float = 1.0,
    shift: tuple[float, float] = (0, 0),
) -> View | None:
    """Return the parallel view from a light that holds all that bends it, if anything shows it."""
    bounds = prepared.specular_bounds
    receivers = prepared.has_floor or prepared.solids or prepared.material.scatters
    if bounds is None or not any(light.irradiance) or not receivers:
        return None
    axes = view_basis(-np.array(light.direction))
    seen = corners(bounds) @ axes.T
    pitch = coarseness * photon_pitch(prepared)
    while (
        np.prod(np.ptp(seen[:, :2], axis=0) / pitch + 8)
        > _MOST_PHOTONS / max(coarseness / 1.5, 1) ** 2
    ):
        pitch *= math.sqrt(2)
    first, last = np.floor(seen[:, :2].min(0) / pitch) - 4, np.ceil(seen[:, :2].max(0) / pitch) + 4
    nearest = (corners(enclosing([bounds, *prepared.solid_bounds])) @ axes[2]).min()
    position = np.array([*((first + last) / 2 + shift) * pitch, math.floor(nearest) - 1]) @ axes
    width, height = (int(count) for count in last - first)
    return make_view(position, axes, 1 / pitch, (width, height), True)


def floor_area(
    prepared: PreparedFrame, bounds: Array, texel: float, most: int, multiple: int
) -> FloorMap:
    """Return a map over `bounds` that is fixed to the world, with no more than `most` texels."""
    while np.prod((bounds[1] - bounds[0])[::2] / texel) > most:
        texel *= math.sqrt(2)
    first, last = np.floor(bounds[0] / texel / multiple), np.ceil(bounds[1] / texel / multiple)
    width, _, height = (int(count) * multiple for count in last - first)
    unfilled = blank_map(prepared.device).texels
    return FloorMap(unfilled, tuple(first * multiple * texel), texel, width, height)


def fading(area: FloorMap, border: float, device: torch.device) -> Tensor:
    """Return (height, width, 1) weights that fall to 0 over a `border` of texels."""
    indices = map(torch.arange, (area.height, area.width))
    down, across = (smoothstep(index.minimum(index.flip(0)), 0, border) for index in indices)
    return (to_device(down[:, None], device) * to_device(across, device))[..., None]


def map_size(prepared: PreparedFrame, texel: float) -> int:
    """Return the side of the solids' maps, for texels of about this size."""
    maps = prepared.geometry.solids.map_count
    wanted = max((2 * solid.half.max() / texel for solid in prepared.opaque_solids), default=0)
    allowed = math.sqrt(_MOST_SOLID_TEXELS / max(maps, 1))
    return max(1, round(min(wanted, allowed) / COARSEST)) * COARSEST


def unshadowed(prepared: PreparedFrame, lights: KeyAndFill | None = None) -> Lighting:
    """Return lighting with no ambient light, and no shadows but the key light's of the solids."""
    key, fill, _ = lights or lights_of(prepared, FEW_LAMPS)
    on_floor = (np.multiply(one.irradiance, max(one.direction[1], 0)) for one in fill)
    size, blank = map_size(prepared, 1.0), blank_map(prepared.device)
    maps = blank.texels.new_zeros(prepared.geometry.solids.map_count * size * size * 3 + 3)
    nowhere = make_view(np.zeros(3), np.eye(3), 1.0, (2, 2), True)
    return Lighting(
        key,
        light_table(fill, prepared.device),
        tuple(sum(on_floor, np.zeros(3)).tolist()),
        (0.0, 0.0, 0.0),
        blank,
        blank,
        maps,
        size,
        0,
        nowhere,
        blank.texels,
        no_grid(prepared.device),
        deep_subsurface_light(prepared.turbidity, prepared.device),
        no_foam(prepared.device),
    )


def with_shadow(light: Lighting, view: View, coverage: Tensor, depth: Tensor) -> Lighting:
    """Add the liquid's soft shadow, from its coverage and its depth at each pixel of `view`."""
    shape = view.height, view.width
    soft = soften(coverage.view(*shape, 1), 2).view(shape)
    nearest = least_nearby(torch.where(coverage > 0, depth, FAR).view(shape), 3)
    return replace(light, sun_view=view, shadow=torch.stack([soft, nearest, soft], 2).view(-1))
