"""A photographed sky's lamps: the light above a ceiling, such as its sun or its soft boxes.

What lies below the ceiling is ambient. The two add up to the sky, texel by texel. A sky is an
(H, W, 3) equirectangular map, whose first and last rows are the poles.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from volfluid.core.maths.tensors import R2_STEPS
from volfluid.renderers.lights.sun import GLINT_WIDTH, DirectionalLight
from volfluid.solids.shapes import Array

Texels = NDArray[np.float32]

_CEILING = 4.0  # times the mean radiance: cosine sampling copes with that much
_LEAST_SHARE = 0.01  # of a sky's light. Lamps with less stay ambient
_POINTS = 4096
_FINEST = 0.004  # a group's share of all light times its radius, below which it is not split
_WIDEST = 1024  # texels, for finding and widening the smallest lamps


@dataclass(frozen=True, eq=False)
class Lamps:
    """The lamps as N directional lights of equal brightness."""

    directions: Array  # (N, 3) unit, toward them
    irradiances: Array  # (N, 3) on a surface that faces each

    @functools.lru_cache(maxsize=16)  # noqa: B019 - a few small tables are kept alive
    def groups(self, most: int, others: float, above_floor: bool) -> list[NDArray[np.int64]]:
        """Divide the points into at most so many compact groups, the brightest first.

        The group that matters most is cut across its longest axis, again and again. It matters by
        its radius, and by its share of all light, of which `others` is not from lamps.
        """
        points = np.flatnonzero((self.directions[:, 1] > 0) | (not above_floor))
        share = self.irradiances.mean(1) / (self.irradiances.mean(1).sum() + others)
        groups = [points] * bool(len(points))
        while 0 < len(groups) < most:
            errors = [share[group].sum() * self.merged(group).radius for group in groups]
            if max(errors) < _FINEST:
                break
            group = groups.pop(int(np.argmax(errors)))
            offsets = self.directions[group] - self.directions[group].mean(0)
            side = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1] > 0
            groups += [group[side], group[~side]]
        return sorted(groups, key=len, reverse=True)

    def merged(self, group: NDArray[np.int64]) -> DirectionalLight:
        """Return the one light that gives any surface which sees the whole `group` as much."""
        mean = self.directions[group].mean(0)
        length = float(np.linalg.norm(mean))
        irradiance = tuple((self.irradiances[group].sum(0) * length).tolist())
        radius = math.sqrt(max(1 - length**2, 0))
        return DirectionalLight(tuple((mean / max(length, 1e-12)).tolist()), irradiance, radius)


NO_LAMPS = Lamps(np.zeros((0, 3)), np.zeros((0, 3)))


def solid_angles(height: int, width: int) -> Array:
    """Return (H, 1), for a texel of each row."""
    edges = np.clip((np.arange(height + 1) - 0.5) * math.pi / (height - 1), 0, math.pi)
    return np.asarray(-np.diff(np.cos(edges))[:, None] * 2 * math.pi / width)


def _mean(values: Texels) -> float:
    return float((values.mean(1, np.float64) * solid_angles(len(values), 1)[:, 0]).sum()) / (
        4 * math.pi
    )


def ceiling_of(texels: Texels) -> float:
    """Return the brightness that parts lamps from the rest. With no lamps it is infinite."""
    brightness = texels.mean(2)
    mean = _mean(brightness)
    ceiling = _CEILING * _mean(np.minimum(brightness, _CEILING * mean))  # lamps raise the mean
    return ceiling if _mean((brightness - ceiling).clip(0)) > _LEAST_SHARE * mean else math.inf


def excess_over(texels: Texels, ceiling: float) -> Texels:
    """Return the lamps' part of each texel. It has the texel's hue."""
    part: Texels = texels * (1 - ceiling / np.maximum(texels.mean(2, keepdims=True), ceiling))
    return part


def lamps_of(excess: Texels, turn: float) -> Lamps:
    """Return evenly spread samples of the lamps' light. The sky is turned by whole `turn`s."""
    height, width = excess.shape[:2]
    row, column = np.nonzero(excess.any(2))
    power = excess[row, column] * solid_angles(height, width)[row]
    running, index = np.cumsum(power.sum(1)), np.arange(_POINTS)
    chosen = np.searchsorted(running, (index + 0.5) / _POINTS * running[-1])
    hues = power[chosen] / power[chosen].sum(1, keepdims=True)
    down, across = (index * step % 1 for step in R2_STEPS)
    top, bottom = (
        np.cos(np.clip((row[chosen] + edge) * math.pi / (height - 1), 0, math.pi))
        for edge in (-0.5, 0.5)
    )
    y, angle = top + down * (bottom - top), 2 * math.pi * ((column[chosen] + across) / width - turn)
    ring = np.sqrt(1 - y * y)
    directions = np.stack([ring * np.sin(angle), y, -ring * np.cos(angle)], 1)
    return Lamps(directions, hues * power.sum(0) / hues.sum(0).clip(1e-30))


def _blurred(texels: Array) -> Array:
    """Blur on the sphere by `GLINT_WIDTH`."""
    from scipy.ndimage import gaussian_filter1d

    height, width = texels.shape[:2]
    areas, sigma = solid_angles(height, width)[..., None], GLINT_WIDTH * (height - 1) / math.pi
    down = gaussian_filter1d(texels * areas, sigma, 0) / gaussian_filter1d(areas, sigma, 0)
    for row in np.flatnonzero(down.any((1, 2))):
        ring = max(math.sin(row * math.pi / (height - 1)), GLINT_WIDTH / 2)
        across = GLINT_WIDTH * width / (2 * math.pi * ring)
        down[row] = gaussian_filter1d(down[row], across, 0, mode="wrap")
    return np.asarray(down)


def widening(excess: Texels) -> Texels:
    """Return what to add to a sky so that no lamp is smaller than the sun's glint. It sums to 0.

    The small ones are what a morphological opening removes, so a large lamp keeps its sharp edge.
    """
    from scipy.ndimage import grey_dilation, grey_opening, zoom

    height, width = excess.shape[:2]
    step = -(-width // _WIDEST)
    rows, columns = np.arange(0, height, step), np.arange(0, width, step)

    def pooled(values: Texels) -> Array:
        sums = np.add.reduceat(np.add.reduceat(values, rows, 0), columns, 1)
        return np.asarray(sums / step**2, np.float64)

    side = round(2 * GLINT_WIDTH * len(rows) / math.pi)
    large = grey_opening(pooled(excess).mean(2), (side | 1, side | 1), mode="wrap")
    large = 2 * grey_dilation(large, (side | 1, side | 1), mode="wrap")
    large = large.repeat(step, 0).repeat(step, 1)[:height, :width, None].astype(np.float32)
    small = excess * (1 - large / np.maximum(excess.mean(2, keepdims=True), large + 1e-30))
    small *= excess > 0
    if side < 2 or not small.any():
        return np.zeros_like(excess)
    glow = _blurred(pooled(small)).astype(np.float32)
    if step > 1:
        glow = zoom(glow, (step, step, 1), order=1, mode="nearest", grid_mode=True)
    glow = glow[:height, :width]
    change: Texels = glow * np.float32(_mean(small.mean(2)) / _mean(glow.mean(2))) - small
    return change
