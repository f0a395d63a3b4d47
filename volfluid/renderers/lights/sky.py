"""The sky: its radiance by direction, and its division into lamps and ambient light."""

import functools
import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from volfluid.core.maths.inline import FAR
from volfluid.core.maths.tensors import fixed_sum
from volfluid.core.runtime import Floats, Vec, func, qd
from volfluid.formats.files import cached_by_file
from volfluid.formats.images import read_linear
from volfluid.renderers.lights import lamps
from volfluid.renderers.lights.computed_skies import (
    Daylight,
    Studio,
    daylight_texels,
    studio_texels,
)
from volfluid.renderers.plate import Plate, no_plate
from volfluid.renderers.textures.images import bilinear
from volfluid.scene.environments import PRESETS, mean_reflectance
from volfluid.scene.look import Environment, SkyPicture
from volfluid.solids.shapes import Array

# The gradient's radiance against the sine of the elevation.
_GRADIENT = {
    -1.0: (0.3, 0.3, 0.32),
    -0.15: (0.5, 0.52, 0.56),
    0.0: (1.05, 1.08, 1.1),
    0.15: (0.62, 0.76, 0.98),
    0.45: (0.28, 0.42, 0.68),
    1.0: (0.13, 0.23, 0.48),
}
_COARSE = 16, 32
_GRADIENT_MAP = 128, 256
_ARCTANGENT = (
    0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393, -0.1420889944,
    0.1999355085, -0.3333314528, 1.0,
)  # fmt: skip
# What a ray sees: the sky as it is; with its smallest lamps widened; or with no lamps, which are
# either counted otherwise or, behind a rough surface, added as blurred spots.
DIRECT, MIRRORED, AMBIENT, BLURRED = range(4)


@dataclass
class Sky:
    """An equirectangular map. One that is a single column is indexed by height alone."""

    texels: Floats  # (1 or 2, height, width + 1, 3): the last column repeats the first
    width: int
    height: int
    turn: float  # about the vertical, in whole turns
    plate: Plate  # in front of it, for the rays of one view
    mirrored: int = 0  # the texel at which the MIRRORED map starts
    ceiling: float = FAR  # of the ambient light's brightness


class SkyLight(NamedTuple):
    """The sky in the forms that renderers need."""

    sharp: Sky
    blurred: Sky  # its ambient part, for diffuse light from few rays
    irradiance: Vec  # of its ambient part, on an open floor
    mean: float  # its ambient part's brightness, over all directions
    lamps: lamps.Lamps


def _sky(turn: float, device: torch.device, *maps: Tensor, ceiling: float = FAR) -> Sky:
    texels, (height, width) = torch.stack(maps).float(), maps[0].shape[:2]
    wrapped = torch.cat([texels, texels[:, :, :1]], 2).view(-1).to(device)
    mirrored = (len(maps) - 1) * height * (width + 1)
    return Sky(wrapped, width, height, turn, no_plate(device), mirrored, ceiling)


def _by_height(texels: Tensor, turn: float, device: torch.device) -> SkyLight:
    """Take a single column, whose rows are equally spaced in height and so in solid angle."""
    weights = torch.linspace(1, -1, len(texels)).clamp_min(0)
    rows = texels[:, 0].double() * weights[:, None] / fixed_sum(weights)
    sky, from_above = _sky(turn, device, texels), tuple((math.pi * rows.sum(0)).tolist())
    return SkyLight(sky, sky, from_above, float(texels.numpy().mean()), lamps.NO_LAMPS)


def _mapped(
    texels: lamps.Texels, turn: float, device: torch.device, *, has_lamps: bool = True
) -> SkyLight:
    maps, ambient, found = [texels], texels, lamps.NO_LAMPS
    if (ceiling := lamps.ceiling_of(texels) if has_lamps else FAR) < FAR:
        excess = lamps.excess_over(texels, ceiling)
        ambient, found = texels - excess, lamps.lamps_of(excess, turn)
        if (change := lamps.widening(excess)).any():
            maps.append(texels + change)
    sharp = _sky(turn, device, *map(torch.from_numpy, maps), ceiling=min(ceiling, FAR))
    planes = torch.from_numpy(ambient).permute(2, 0, 1)
    pooled = torch.nn.functional.adaptive_avg_pool2d(planes, _COARSE)
    blurred = (pooled / 2 + (pooled.roll(1, 2) + pooled.roll(-1, 2)) / 4).permute(1, 2, 0)
    polar, rows = np.linspace(0, math.pi, len(texels)), ambient.mean(1, np.float64)
    weights = np.sin(polar) * np.cos(polar).clip(0) + 1e-9
    from_above = tuple((math.pi * np.average(rows, 0, weights)).tolist())
    mean = float(np.average(rows.mean(1), 0, np.sin(polar) + 1e-9))
    return SkyLight(sharp, _sky(turn, device, blurred), from_above, mean, found)


def _gradient(heights: Array) -> Array:
    """Interpolate by monotone cubics (Fritsch and Butland, 1984). SciPy's takes 0.6 s to import."""
    x, y = np.array(list(_GRADIENT)), np.array(list(_GRADIENT.values()))
    gaps = np.diff(x)[:, None]
    rise = np.diff(y, axis=0) / gaps
    a, b = gaps[:-1] + 2 * gaps[1:], 2 * gaps[:-1] + gaps[1:]
    inner = (a + b) / (a / rise[:-1] + b / rise[1:]) * (rise[:-1] * rise[1:] > 0)
    end, beside = [0, -1], [1, -2]
    ends = rise[end] + (rise[end] - rise[beside]) * gaps[end] / (gaps[end] + gaps[beside])
    slope = np.insert(ends * (ends * rise[end] > 0), 1, inner, axis=0)
    i = (np.searchsorted(x, heights) - 1).clip(0)
    t = (heights - x[i])[:, None] / gaps[i]
    bend = (1 - t) * (slope[i] - rise[i]) - t * (slope[i + 1] - rise[i])
    return np.asarray(y[i] + gaps[i] * t * (rise[i] + (1 - t) * bend))


@cached_by_file(4)
def _load(source: Path | str | tuple[float, ...], turn: float, device: torch.device) -> SkyLight:
    if isinstance(source, tuple):
        return _by_height(torch.tensor(source).expand(2, 1, 3), turn, device)
    if isinstance(source, str):
        return _by_height(
            torch.from_numpy(_gradient(np.linspace(1, -1, 257)))[:, None], turn, device
        )
    texels = read_linear(source).clip(0)
    shape = max(len(texels), 2), max(texels.shape[1], 2), 3
    return _mapped(np.array(np.broadcast_to(texels, shape), np.float32), turn, device)


@functools.lru_cache(maxsize=1)
def _of_picture(picture: SkyPicture, turn: float, device: torch.device) -> SkyLight:
    return _mapped(picture.texels, turn, device)


def computed_sky(environment: Environment) -> Studio | Daylight | None:
    """Return what the sky of a resolved `environment` is computed from, if it is a map."""
    if environment.sky not in ("studio", "daylight"):
        return None
    usual = PRESETS["studio" if environment.sky == "studio" else "outdoor"].floor
    floor = tuple(mean_reflectance(usual if environment.floor == "none" else environment.floor))
    toward = np.array(environment.sun.direction)
    sun = tuple(toward / np.linalg.norm(toward))
    return Studio(floor) if environment.sky == "studio" else Daylight(sun, floor)


def computed_texels(sky: Studio | Daylight) -> lamps.Texels:
    texels = studio_texels(sky) if isinstance(sky, Studio) else daylight_texels(sky)
    return texels.astype(np.float32)


def sky_map(environment: Environment) -> lamps.Texels | None:
    """Return a named sky as an equirectangular map, or None for a file or a single colour."""
    if sky := computed_sky(environment):
        return computed_texels(sky)
    if environment.sky != "gradient":
        return None
    rows, columns = _GRADIENT_MAP
    heights = np.cos(np.linspace(0, math.pi, rows))
    return np.repeat(_gradient(heights)[:, None], columns, 1).astype(np.float32)


def sky_turn(environment: Environment) -> float:
    """Return how far the sky's map is turned, in whole turns."""
    return 0.0 if environment.sky == "daylight" else environment.sky_rotation / 360


@functools.lru_cache(maxsize=4)
def _computed(sky: Studio | Daylight, turn: float, device: torch.device) -> SkyLight:
    return _mapped(computed_texels(sky), turn, device, has_lamps=isinstance(sky, Studio))


def load_sky(environment: Environment, device: torch.device) -> SkyLight:
    """Return the sky. It is computed once for a run, and again only if its file changes."""
    turn = sky_turn(environment)
    if environment.picture:
        return _of_picture(environment.picture, turn, device)
    if sky := computed_sky(environment):
        return _computed(sky, turn, device)
    return _load(environment.sky_file or environment.sky, turn, device)


@func
def _turns(y: float, x: float) -> float:
    """Return atan2(y, x) / 2π with no branch, to 2e-8 rad (Abramowitz and Stegun, 4.4.49)."""
    across, along = qd.abs(y), qd.abs(x)
    ratio = (across - along) / (across + along + 1e-30)  # the tangent of the angle less 45°
    series = 0.0
    for factor in qd.static(_ARCTANGENT):
        series = series * (ratio * ratio) + factor
    to_upright = 0.125 - ratio * series * (0.5 / math.pi)
    return _signed(0.25 - _signed(to_upright, x), y)


@func
def _signed(value: float, sign: float) -> float:
    bits = qd.bit_cast(value, qd.u32) ^ qd.bit_cast(sign, qd.u32) >> 31 << 31
    return float(qd.bit_cast(bits, qd.f32))


@func
def sky_radiance(sky: Sky, direction: Vec, part: int) -> Vec:
    """Return the radiance from a direction, which is mapped as in Mitsuba's envmap."""
    column, row = 0.0, 0.5 - 0.5 * direction.y
    if sky.width > 1:
        turns = _turns(direction.x, -direction.z) + sky.turn - 0.5 / sky.width
        column = (turns - qd.floor(turns)) * sky.width
        row = 2.0 * _turns(direction.xz.norm(), direction.y)
    first = qd.select(part == MIRRORED, sky.mirrored, 0)
    seen = bilinear(sky.texels, first, sky.width + 1, sky.height, column, row * (sky.height - 1))
    if part >= AMBIENT and seen.sum() > 3.0 * sky.ceiling:
        seen *= 3.0 * sky.ceiling / seen.sum()
    return seen
