"""The sky: an environment light, with its radiance by direction and its lamps.

Its lamps are what its map has above a ceiling of brightness, such as a window or a soft box. They
are infinitely far away, and are sampled as lights. The rest is the ambient sky.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.pytorch.transfer import to_device
from volfluid.core.runtime import Floats, Vec, func, qd
from volfluid.formats.files import file_identity
from volfluid.formats.images import read_linear
from volfluid.renderers.lights.computed_skies import (
    Daylight,
    Studio,
    daylight_texels,
    gradient_radiance,
    studio_texels,
)
from volfluid.renderers.lights.sky_maps import (
    LampPoints,
    Texels,
    ceiling_of,
    excess_over,
    lamp_points,
    widening,
)
from volfluid.renderers.lights.sun import sun_direction
from volfluid.renderers.plates.projection import Plate, no_plate
from volfluid.renderers.shapes.sphere import equirectangular
from volfluid.renderers.textures.images import bilinear
from volfluid.scene.defaults.environment import PRESETS
from volfluid.scene.settings import EnvironmentSettings

# The `part` of the sky that a ray sees.
DIRECT = 0  # all of it, as it is
# After a reflection or a refraction: all of it, with its smallest lamps widened against sparkles.
MIRRORED = 1
AMBIENT = 2  # without the lamps, whose light has been counted otherwise
WITH_BLURRED_LAMPS = 3  # without the lamps, which the caller adds by `blurred_lights`

_COARSE_MAP = 16, 32  # rows and columns
_GRADIENT_MAP = 128, 256  # for exporting it
_GRADIENT_ROWS = 257  # for drawing it


@dataclass
class Sky:
    """An equirectangular map, as kernels read it. A single column is indexed by height alone."""

    texels: Floats  # (1 or 2, height, width + 1, 3): the last column repeats the first
    width: int
    height: int
    turn: float  # about the vertical, in whole turns
    plate: Plate  # in front of it, for the rays of one view
    mirrored: int = 0  # the texel at which the MIRRORED map starts
    ceiling: float = FAR  # of the ambient light's brightness


class SkyLight(NamedTuple):
    """The sky in the forms that renderers need."""

    sharp: Sky  # at its full resolution, with its lamps
    coarse_ambient: Sky  # its ambient part, for diffuse light from few rays
    irradiance: Vec  # of its ambient part, on an open floor
    mean: float  # its ambient part's brightness, over all directions
    lamps: LampPoints


def _upload(maps: list[Tensor], turn: float, device: torch.device, ceiling: float = FAR) -> Sky:
    """Return the sky of one (H, W, 3) map, or of that and its MIRRORED version."""
    height, width = maps[0].shape[:2]
    texels = torch.stack(maps).float()
    wrapped = to_device(torch.cat([texels, texels[:, :, :1]], 2).view(-1), device)
    mirrored = (len(maps) - 1) * height * (width + 1)
    return Sky(wrapped, width, height, turn, no_plate(device), mirrored, ceiling)


def _from_column(texels: Tensor, turn: float, device: torch.device) -> SkyLight:
    """Make a sky of (H, 1, 3) texels, which are equally spaced in height and so in solid angle."""
    cosines = torch.linspace(1, -1, len(texels)).clamp_min(0)
    weighted = texels[:, 0].double() * cosines[:, None] / fixed_sum(cosines)
    irradiance = tuple((math.pi * weighted.sum(0)).tolist())

    sky = _upload([texels], turn, device)
    return SkyLight(sky, sky, irradiance, float(texels.numpy().mean()), LampPoints.none())


def _coarsened(texels: Texels) -> Tensor:
    """Return a map pooled to a few texels, and softened along its rows."""
    planes = torch.from_numpy(texels).permute(2, 0, 1)
    pooled = torch.nn.functional.adaptive_avg_pool2d(planes, _COARSE_MAP)
    softened = pooled / 2 + (pooled.roll(1, 2) + pooled.roll(-1, 2)) / 4
    return softened.permute(1, 2, 0)


def _from_map(
    texels: Texels, turn: float, device: torch.device, *, may_have_lamps: bool = True
) -> SkyLight:
    """Make a sky of an equirectangular map."""
    maps = [torch.from_numpy(texels)]
    ambient = texels
    lamps = LampPoints.none()
    ceiling = min(ceiling_of(texels), FAR) if may_have_lamps else FAR
    if ceiling < FAR:
        excess = excess_over(texels, ceiling)
        ambient = texels - excess
        lamps = lamp_points(excess, turn)
        change = widening(excess)
        if change.any():
            maps.append(torch.from_numpy(texels + change))

    polar = np.linspace(0, math.pi, len(texels))
    row_means = ambient.mean(1, np.float64)
    from_above = np.average(row_means, 0, np.sin(polar) * np.cos(polar).clip(0) + 1e-9)
    all_around = np.average(row_means.mean(1), 0, np.sin(polar) + 1e-9)
    return SkyLight(
        sharp=_upload(maps, turn, device, ceiling),
        coarse_ambient=_upload([_coarsened(ambient)], turn, device),
        irradiance=tuple((math.pi * from_above).tolist()),
        mean=float(all_around),
        lamps=lamps,
    )


def _read_map(path: Path) -> Texels:
    """Read a sky's file, as a map of two rows and two columns at least."""
    texels = read_linear(path).clip(0)
    shape = max(len(texels), 2), max(texels.shape[1], 2), 3
    return np.array(np.broadcast_to(texels, shape), np.float32)


def _sky_model(environment: EnvironmentSettings) -> Studio | Daylight | None:
    """Return all that the studio or the daylight sky is computed from, or None for another sky."""
    if environment.sky not in ("studio", "daylight"):
        return None

    is_studio = environment.sky == "studio"
    if environment.floor is None:
        floor = tuple(PRESETS["studio" if is_studio else "outdoor"].floor_reflectance)
    else:
        floor = tuple(environment.floor.mean_reflectance)
    return Studio(floor) if is_studio else Daylight(sun_direction(environment), floor)


def _computed_map(model: Studio | Daylight) -> Texels:
    texels = studio_texels(model) if isinstance(model, Studio) else daylight_texels(model)
    return texels.astype(np.float32)


def sky_map(environment: EnvironmentSettings) -> Texels | None:
    """Return a named sky as an equirectangular map, or None for a file or a single colour."""

    model = _sky_model(environment)
    if model is not None:
        return _computed_map(model)
    if environment.sky != "gradient":
        return None

    rows, columns = _GRADIENT_MAP
    column = gradient_radiance(np.cos(np.linspace(0, math.pi, rows)))
    return np.repeat(column[:, None], columns, 1).astype(np.float32)


def sky_turn(environment: EnvironmentSettings) -> float:
    """Return how far the sky's map is turned, in whole turns. Daylight follows the sun instead."""
    return 0.0 if environment.sky == "daylight" else environment.sky_rotation / 360


def sky_key(environment: EnvironmentSettings) -> Hashable:
    """Return all that `make_sky` depends on. It changes when the sky's file does."""
    file = environment.sky_file
    source = environment.picture or _sky_model(environment) or file or environment.sky
    return source, sky_turn(environment), file_identity(file) if file else None


def make_sky(environment: EnvironmentSettings, device: torch.device) -> SkyLight:
    """Read or compute the sky. That is slow, so a caller keeps the result by its `sky_key`."""
    turn = sky_turn(environment)
    model = _sky_model(environment)
    if environment.picture is not None:
        return _from_map(environment.picture.texels, turn, device)
    if model is not None:
        has_soft_boxes = isinstance(model, Studio)
        return _from_map(_computed_map(model), turn, device, may_have_lamps=has_soft_boxes)
    if environment.sky_file is not None:
        return _from_map(_read_map(environment.sky_file), turn, device)

    if environment.sky == "gradient":
        radiance = gradient_radiance(np.linspace(1, -1, _GRADIENT_ROWS))
        return _from_column(torch.from_numpy(radiance)[:, None], turn, device)
    return _from_column(torch.tensor(environment.sky).expand(2, 1, 3), turn, device)


@func
def sees_sharp_lights(part: int) -> int:
    """Tell whether a `part` of the sky has the lamps in it, and goes with the sun's image."""
    return int(part == DIRECT or part == MIRRORED)  # noqa: SIM109 - a kernel has no `in`


@func
def sky_radiance(sky: Sky, direction: Vec, part: int) -> Vec:
    """Return the radiance of a `part` of the sky from a direction, mapped as Mitsuba's envmap."""
    column = 0.0
    downward = 0.5 - 0.5 * direction.y
    if sky.width > 1:
        place = equirectangular(direction)
        turns = place.x + sky.turn - 0.5 / sky.width
        column = (turns - qd.floor(turns)) * sky.width
        downward = place.y

    first = qd.select(part == MIRRORED, sky.mirrored, 0)
    row = downward * (sky.height - 1)
    radiance = bilinear(sky.texels, first, sky.width + 1, sky.height, column, row)
    if not sees_sharp_lights(part) and radiance.sum() > 3.0 * sky.ceiling:
        radiance *= 3.0 * sky.ceiling / radiance.sum()
    return radiance
