"""The texels of the irradiance maps, and the parallel view from which a light shoots photons.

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
from volfluid.renderers.irradiance.frame_lights import lights_of
from volfluid.renderers.irradiance.maps import FloorMap, Lighting, blank_map
from volfluid.renderers.irradiance.subsurface_light import deep_subsurface_light
from volfluid.renderers.lights.directional import DirectionalLight, light_table, on_open_floor
from volfluid.renderers.lights.key_and_fill import FEW_LAMPS, KeyAndFill
from volfluid.renderers.media.dense_grid import no_grid
from volfluid.renderers.media.foam import no_foam
from volfluid.renderers.prepared import PreparedFrame, per_frame
from volfluid.renderers.textures.images import least_nearby, soften
from volfluid.solids.transforms import Array, view_basis

_FINEST_PITCH = 0.2  # spacings; the surface has no detail that finer photons would show
_VIEW_MARGIN = 4  # photons on each side of a light's view

# These trade the time against the sharpness of caustics.
_PHOTON_PITCH_IN_PIXELS = 1.7
_MOST_PHOTONS = 400_000  # in one light's view
_FULL_BUDGET_COARSENESS = 1.5  # a coarser view gets fewer than that, by the square
_MOST_SOLID_TEXELS = 400_000

# Of the shadow map, in its texels.
_SHADOW_BLUR = 2
_SHADOW_REACH = 3  # the depth is the least within this, so that it covers the blurred edge


def widened(bounds: Array, margin: float) -> Array:
    """Return (2, 3) `bounds` with a `margin` on every side."""
    return np.stack([bounds[0] - margin, bounds[1] + margin])


@per_frame
def solids_extent(prepared: PreparedFrame) -> Array | None:
    """Return the (2, 3) bounds of all solids and cubes, if there are any."""
    boxes = prepared.solid_bounds
    return enclosing(list(boxes)) if len(boxes) else None


def photon_pitch(prepared: PreparedFrame) -> float:
    """Return the usual distance between a light's photons."""
    return max(_FINEST_PITCH, _PHOTON_PITCH_IN_PIXELS * prepared.pixel_width)


def light_view(
    prepared: PreparedFrame,
    light: DirectionalLight,
    coarseness: float = 1.0,
    shift: tuple[float, float] = (0, 0),
) -> View | None:
    """Return a parallel view from a light that holds all that bends it, with a pixel per photon.

    The photons are `coarseness` times the usual pitch apart, or more if there would be too many.
    `shift` is in photons. There is no view if nothing would bend them, or nothing would show them.
    """
    bounds = prepared.photon_target_bounds
    has_receivers = prepared.has_floor or prepared.solids or prepared.material.scatters
    if bounds is None or not any(light.irradiance) or not has_receivers:
        return None

    axes = view_basis(-np.array(light.direction))
    outline = (corners(bounds) @ axes.T)[:, :2]
    most = _MOST_PHOTONS / max(coarseness / _FULL_BUDGET_COARSENESS, 1) ** 2
    pitch = coarseness * photon_pitch(prepared)
    while np.prod(np.ptp(outline, axis=0) / pitch + 2 * _VIEW_MARGIN) > most:
        pitch *= math.sqrt(2)
    first = np.floor(outline.min(0) / pitch) - _VIEW_MARGIN
    last = np.ceil(outline.max(0) / pitch) + _VIEW_MARGIN
    width, height = (int(count) for count in last - first)

    # The photons start in front of everything that may block them.
    solids = solids_extent(prepared)
    blockers = bounds if solids is None else enclosing([bounds, solids])
    depth = math.floor((corners(blockers) @ axes[2]).min()) - 1
    centre = ((first + last) / 2 + shift) * pitch
    return make_view(np.array([*centre, depth]) @ axes, axes, 1 / pitch, (width, height), True)


def floor_area(
    prepared: PreparedFrame, bounds: Array, texel: float, most: int, multiple: int
) -> FloorMap:
    """Lay out an unfilled map under `bounds`, whose sides are a `multiple` of texels.

    The texels are made larger if there would be more than about `most` of them.
    """
    extent = (bounds[1] - bounds[0])[::2]
    while np.prod(extent / texel) > most:
        texel *= math.sqrt(2)

    first = np.floor(bounds[0] / texel / multiple)
    last = np.ceil(bounds[1] / texel / multiple)
    width, _, height = (int(count) * multiple for count in last - first)
    unfilled = blank_map(prepared.device).texels
    return FloorMap(unfilled, tuple(first * multiple * texel), texel, width, height)


def square_floor_area(prepared: PreparedFrame, bounds: Array, texel: float, side: int) -> FloorMap:
    """Lay out an unfilled map of `side`² texels around `bounds`, with larger texels if need be."""
    extent = (bounds[1] - bounds[0])[::2].max()
    while extent > (side - COARSEST) * texel:  # the rest is for rounding its middle
        texel *= math.sqrt(2)

    middle = np.round(bounds.mean(0) / texel / COARSEST) * COARSEST
    unfilled = blank_map(prepared.device).texels
    return FloorMap(unfilled, tuple((middle - side / 2) * texel), texel, side, side)


def border_fade(area: FloorMap, border: float, device: torch.device) -> Tensor:
    """Return (height, width, 1) weights that fall to 0 over a `border` of texels."""

    def along(count: int) -> Tensor:
        index = torch.arange(count)
        return to_device(smoothstep(index.minimum(index.flip(0)), 0, border), device)

    return (along(area.height)[:, None] * along(area.width))[..., None]


def map_size(prepared: PreparedFrame, texel: float) -> int:
    """Return the side of the solids' maps, for texels of about this size on the largest one."""
    solids = prepared.instances
    wanted = 2 * solids.half[solids.map_slices > 0].max(initial=0) / texel
    allowed = math.sqrt(_MOST_SOLID_TEXELS / max(solids.map_count, 1))
    return max(1, round(min(wanted, allowed) / COARSEST)) * COARSEST


def empty_lighting(prepared: PreparedFrame, lights: KeyAndFill | None = None) -> Lighting:
    """Return lighting with empty maps: no ambient light, and only the shadows of shadow rays."""
    key, fill, _total = lights or lights_of(prepared, FEW_LAMPS)
    device = prepared.device
    blank = blank_map(device)
    size = map_size(prepared, 1.0)
    texels = prepared.instances.map_count * size * size + 1  # a kernel takes no empty tensor
    return Lighting(
        key=key,
        fill=light_table(fill, device),
        open_fill=tuple(sum(map(on_open_floor, fill), np.zeros(3)).tolist()),
        skylight=(0.0, 0.0, 0.0),
        skylight_change=blank,
        caustics=blank,
        far_caustics=blank,
        solid_maps=torch.zeros(3 * texels, dtype=torch.float32, device=device),
        map_size=size,
        wet_offset=0,
        key_view=make_view(np.zeros(3), np.eye(3), 1.0, (2, 2), True),
        shadow=blank.texels,
        beams=no_grid(device),
        subsurface=deep_subsurface_light(prepared.turbidity, device),
        foam=no_foam(device),
    )


def with_shadow_map(light: Lighting, view: View, coverage: Tensor, depth: Tensor) -> Lighting:
    """Add the soft shadow of liquid and glass, from their coverage and depth in `view`."""
    shape = view.height, view.width
    soft = soften(coverage.view(*shape, 1), _SHADOW_BLUR).view(shape)
    nearest = least_nearby(torch.where(coverage > 0, depth, FAR).view(shape), _SHADOW_REACH)
    return replace(light, key_view=view, shadow=torch.stack([soft, nearest, soft], 2).view(-1))
