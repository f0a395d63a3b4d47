"""Whitewater as streaks of optical depth, rasterised into the camera's view or the sun's.

Each particle is a soft, faint streak. One alone barely shows, and many make an opaque patch.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.particles import Particles
from volfluid.core.pytorch.transfer import constant, upload
from volfluid.core.runtime import (
    Cost,
    Floats,
    Ints,
    Vec2,
    Vectors,
    floats,
    func,
    kernel,
    qd,
    schedule,
    vec2,
)
from volfluid.renderers.cameras.view import View, blur_radius, project
from volfluid.renderers.textures.images import soften

BUBBLE = 2  # its "kind", after spray and foam
BLOB_REACH = 1.8  # the radius at which a particle's opacity has fallen to 0, over its own
LEAST_REACH_IN_PIXELS = 1.2  # a smaller blob could fall between the pixels' centres
# Foam of optical depth τ passes 1 / (1 + this x τ), since it scatters mostly forward.
FOAM_DIMMING = 0.6

_OPACITIES = 0.9, 0.5, 0.6  # of a particle of each kind
_FIXED_POINT_ONE = 4096.0  # integer sums do not depend on the order of threads
_DEFAULT_SHUTTER = 0.25  # of √(spacing / g), for a camera that has none
_LONGEST_STREAK = 0.25  # of the picture's height, which bounds one particle's work
_DEFOCUS_REACH = 1.4  # of a blob, over the radius of the lens's circle of confusion


@dataclass
class Streaks:
    """N whitewater particles, each drawn as a capsule."""

    points: Vectors
    motions: Vectors  # from one end to the other
    radii: Floats
    opacities: Floats


def make_streaks(
    whitewater: Particles, points: Tensor, spacing: float, shutter_time: float, gravity: float
) -> Streaks:
    """Return the streaks of `whitewater`, whose positions in spacings are `points`.

    A streak is as long as the particle's way in `shutter_time` seconds. At 0 it has a short length
    that suits the spacing and the `gravity`, in m/s².
    """
    duration = shutter_time or _DEFAULT_SHUTTER * math.sqrt(spacing / gravity)
    motions = torch.zeros_like(points)
    if whitewater.velocities is not None:
        motions = floats(whitewater.velocities * (duration / spacing))
    radii = floats(whitewater.attributes["radius"] / spacing)
    opacities = constant(_OPACITIES, points.device)[whitewater.attributes["kind"].long()]
    return Streaks(points, motions, radii, opacities)


@func
def _profile(offset: Vec2, half_streak: Vec2, reach: float) -> float:
    """Return 1 - (d / reach)², at a distance d from the capsule's axis. It is negative outside."""
    along = offset.dot(half_streak) / (half_streak.norm_sqr() + 1e-9)
    from_axis = offset - half_streak * qd.math.clamp(along, -1.0, 1.0)
    return float(1.0 - from_axis.norm_sqr() / reach**2)


@kernel
def _rasterise(view: View, streaks: Streaks, colors: Vectors, out: Ints) -> None:
    """Add each streak to `out`: (H, W, 4) fixed-point sums of colour x opacity, and of opacity.

    Lengths are in pixels.
    """
    schedule(Cost.MEDIUM, loops_atomics=True)
    for i in range(colors.shape[0]):
        projected = project(view, streaks.points[i])
        centre = projected.xy
        depth = projected.z
        if streaks.opacities[i] > 0.0 and depth > 1.0:
            longest_half = 0.5 * _LONGEST_STREAK * view.height
            half_streak = project(view, streaks.points[i] + 0.5 * streaks.motions[i]).xy - centre
            half_streak *= qd.min(1.0, longest_half / half_streak.norm(1e-6))

            radius = streaks.radii[i] * qd.select(view.parallel, view.focal, view.focal / depth)
            reach = vec2(BLOB_REACH * radius, _DEFOCUS_REACH * blur_radius(view, depth)).norm()
            reach = qd.math.clamp(
                reach, LEAST_REACH_IN_PIXELS, longest_half + LEAST_REACH_IN_PIXELS
            )

            # The particle's own opacity times its area is spread over the profile's integral.
            integral = math.pi * reach**2 / 3.0 + 32 / 15 * reach * half_streak.norm()
            peak = qd.min(streaks.opacities[i] * math.pi * radius**2 / integral, 1.0)
            peak *= _FIXED_POINT_ONE

            last_pixel = vec2(view.width, view.height) - 1.0
            low = qd.max(qd.ceil(centre - qd.abs(half_streak) - reach - 0.5), 0.0)
            high = qd.min(qd.floor(centre + qd.abs(half_streak) + reach - 0.5), last_pixel)
            if (low <= high).all():
                for y in range(int(low.y), int(high.y) + 1):
                    for x in range(int(low.x), int(high.x) + 1):
                        profile = _profile(vec2(x + 0.5, y + 0.5) - centre, half_streak, reach)
                        if profile > 0.0:
                            opacity = peak * profile * profile
                            first = 4 * (y * view.width + x)
                            out[first + 3] += int(opacity + 0.5)
                            for k in qd.static(range(3)):
                                if colors[i][k] > 0.0:  # which saves an atomic
                                    out[first + k] += int(opacity * colors[i][k] + 0.5)


def rasterise(view: View, streaks: Streaks, colors: Tensor) -> tuple[Tensor, Tensor]:
    """Return each pixel's (H, W, 3) mean of `colors`, and its (H, W, 1) optical depth.

    The (N, 3) colours are from 0 to 1.
    """
    sums = colors.new_zeros((view.height, view.width, 4), dtype=torch.int32)
    if len(colors):
        _rasterise(view, streaks, colors, sums.view(-1))
    opacity = sums[..., 3:]
    return sums[..., :3] / opacity.clamp_min(1), opacity / _FIXED_POINT_ONE


def deep_shadow_map(view: View, streaks: Streaks) -> Tensor:
    """Return (H, W, 3) in a light's `view`: the optical depth, its mean distance, and a spare."""
    device = streaks.points.device
    distances = (streaks.points - upload(view.position, device)) @ upload(view.forward, device)
    distances = distances.clamp_min(0)
    farthest = distances.max() + 1e-6 if len(distances) else 1.0

    # The distance is rasterised as the red of a colour.
    colors = torch.nn.functional.pad(distances[:, None] / farthest, (0, 2))
    at_rest = replace(streaks, motions=torch.zeros_like(colors))
    mean_color, depth = rasterise(view, at_rest, colors)

    weighted = torch.cat([depth, mean_color[..., :1] * farthest * depth], 2)
    depth, weighted_distance = soften(weighted).unbind(2)
    return torch.stack([depth, weighted_distance / depth.clamp_min(1e-6), depth], 2)


def streak_shadow(view: View, streaks: Streaks) -> tuple[Tensor, Tensor]:
    """Return the share of a light that passes at each pixel of its view, and the foam's depth."""
    depth, distance, _spare = deep_shadow_map(view, streaks).view(-1, 3).unbind(1)
    return 1 / (1 + FOAM_DIMMING * depth), distance
