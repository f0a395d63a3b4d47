"""Whitewater as streaks of optical depth, rasterised into the camera's view or the sun's.

Each particle is a soft, faint streak. One alone barely shows, and many make an opaque patch.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from volfluid.core.runtime import Cost, Floats, Ints, Vectors, floats, kernel, qd, schedule
from volfluid.core.transfer import constant
from volfluid.renderers.camera import View, blur_radius, project
from volfluid.renderers.prepared import PreparedFrame
from volfluid.renderers.textures.images import soften
from volfluid.scene.physics import gravity_scale
from volfluid.scene.schema import shutter_time

_ONE = 4096.0
_OPACITY = (0.9, 0.5, 0.6)  # of a particle of spray, foam and bubble
_SHUTTER = 0.25  # of √(spacing / g), for a camera that has none
_LONGEST_STREAK = 0.25  # of the picture's height
BUBBLE = 2  # its "kind"
BLOB_REACH = 1.8  # radii
FOAM_SHADE = (
    0.6  # foam of optical depth τ passes 1 / (1 + that τ), since it scatters mostly forward
)


@dataclass
class Streaks:
    """N whitewater particles, each drawn as a capsule."""

    points: Vectors
    motions: Vectors  # from one end to the other
    radii: Floats
    opacities: Floats


@kernel
def _rasterise(view: View, streaks: Streaks, colors: Vectors, out: Ints) -> None:
    """Add each streak to `out`: (H, W, 4) fixed-point sums of colour x opacity, and of opacity."""
    schedule(Cost.MEDIUM, loops_atomics=True)
    for i in range(colors.shape[0]):
        at, opacity = project(view, streaks.points[i]), streaks.opacities[i]
        if opacity > 0.0 and at.z > 1.0:
            radius = streaks.radii[i] * qd.select(view.parallel, view.focal, view.focal / at.z)
            half = project(view, streaks.points[i] + 0.5 * streaks.motions[i]).xy - at.xy
            half *= qd.min(1.0, 0.5 * _LONGEST_STREAK * view.height / half.norm(1e-6))
            reach = qd.Vector([BLOB_REACH * radius, 1.4 * blur_radius(view, at.z)]).norm()
            reach = qd.math.clamp(reach, 1.2, 0.5 * _LONGEST_STREAK * view.height + 1.2)
            area = math.pi * reach**2 / 3.0 + 32 / 15 * reach * half.norm()
            peak = _ONE * qd.min(opacity * math.pi * radius**2 / area, 1.0)
            low = qd.max(qd.ceil(at.xy - qd.abs(half) - reach - 0.5), 0.0)
            high = qd.min(
                qd.floor(at.xy + qd.abs(half) + reach - 0.5),
                qd.Vector([view.width, view.height]) - 1.0,
            )
            if (low <= high).all():
                for y in range(int(low.y), int(high.y) + 1):
                    for x in range(int(low.x), int(high.x) + 1):
                        offset = qd.Vector([x + 0.5, y + 0.5]) - at.xy
                        offset -= half * qd.math.clamp(
                            offset.dot(half) / (half.norm_sqr() + 1e-9), -1.0, 1.0
                        )
                        t = 1.0 - offset.norm_sqr() / reach**2
                        if t > 0.0:
                            first = 4 * (y * view.width + x)
                            out[first + 3] += int(peak * t * t + 0.5)
                            for k in qd.static(range(3)):
                                if colors[i][k] > 0.0:
                                    out[first + k] += int(peak * t * t * colors[i][k] + 0.5)


def rasterise(view: View, streaks: Streaks, colors: Tensor) -> tuple[Tensor, Tensor]:
    """Return each pixel's mean of `colors`, which are from 0 to 1, and its optical depth."""
    out = colors.new_zeros((view.height, view.width, 4), dtype=torch.int32)
    if len(colors):
        _rasterise(view, streaks, colors, out.view(-1))
    return out[..., :3] / out[..., 3:].clamp_min(1), out[..., 3:] / _ONE


def streaks_of(prepared: PreparedFrame) -> Streaks:
    white = prepared.frame.whitewater
    assert white is not None
    assert white.velocities is not None
    usual = _SHUTTER * math.sqrt(prepared.spacing / gravity_scale(prepared.scene.fluid))
    shutter = shutter_time(prepared.scene) or usual
    return Streaks(
        prepared.local_points(white.positions),
        floats(white.velocities * (shutter / prepared.spacing)),
        floats(white.attributes["radius"] / prepared.spacing),
        constant(_OPACITY, prepared.device)[white.attributes["kind"].long()],
    )


def deep_shadow(prepared: PreparedFrame, view: View, streaks: Streaks) -> Tensor:
    """Return the optical depth in the sun's view, and its mean distance, as (H, W, 3)."""
    along = (
        (streaks.points - prepared.tensor(view.position)) @ prepared.tensor(view.forward)
    ).clamp_min(0)
    farthest = along.max() + 1e-6 if len(along) else 1.0
    colors = torch.nn.functional.pad(along[:, None] / farthest, (0, 2))
    mean, depth = rasterise(view, replace(streaks, motions=torch.zeros_like(colors)), colors)
    sums = soften(torch.cat([depth, mean[..., :1] * farthest * depth, depth], 2))
    return torch.stack([sums[..., 0], sums[..., 1] / sums[..., 0].clamp_min(1e-6), sums[..., 2]], 2)


def foam_shadow(prepared: PreparedFrame, view: View) -> tuple[Tensor, Tensor]:
    """Return the share of a light that passes at each pixel of its view, and the foam's depth."""
    depth, distance, _ = deep_shadow(prepared, view, streaks_of(prepared)).view(-1, 3).unbind(1)
    return 1 / (1 + FOAM_SHADE * depth), distance
