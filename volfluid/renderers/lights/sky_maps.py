"""Split a sky's map into lamps, such as its sun or its soft boxes, and ambient light.

The lamps are the light above a ceiling of brightness, and what lies below is ambient. The two add
up to the sky, texel by texel. A map is (H, W, 3) and equirectangular, and its first and last rows
are the poles.
"""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from volfluid.core.maths.tensors import R2_STEPS
from volfluid.renderers.lights.directional import GLINT_WIDTH, DirectionalLight
from volfluid.solids.transforms import Array

Texels = NDArray[np.float32]
Cluster = NDArray[np.int64]  # the indices of some lamp points

_CEILING = 4.0  # times the mean radiance: cosine sampling copes with that much
_LEAST_SHARE = 0.01  # of a sky's light. Lamps with less stay ambient
_POINTS = 4096
_LEAST_ERROR = 0.004  # of a cluster that is split: its share of all light, times its radius
_WIDEST = 1024  # texels. A wider map is pooled for finding and widening its smallest lamps


@dataclass(frozen=True, eq=False)
class LampPoints:
    """A sky's lamps, as N directional lights of equal brightness."""

    directions: Array  # (N, 3) unit, toward them
    irradiances: Array  # (N, 3) on a surface that faces each
    _clusters: dict[tuple[int, float, bool], list[Cluster]] = field(default_factory=dict)

    @classmethod
    def none(cls) -> "LampPoints":
        return cls(np.zeros((0, 3)), np.zeros((0, 3)))

    def clusters(self, most: int, other_light: float, above_floor: bool) -> list[Cluster]:
        """Divide the points into at most so many compact clusters, the brightest first.

        `other_light` is the brightness of all that is not a lamp. With `above_floor`, the points
        below the horizon are left out. The result is kept, since every frame asks for the same.
        """
        key = most, other_light, above_floor
        if key not in self._clusters:
            self._clusters[key] = self._split(*key)
        return self._clusters[key]

    def _split(self, most: int, other_light: float, above_floor: bool) -> list[Cluster]:
        """Cut the cluster with the greatest error across its longest axis, again and again."""
        points = np.arange(len(self.directions))
        if above_floor:
            points = points[self.directions[:, 1] > 0]
        if len(points) == 0:
            return []

        brightness = self.irradiances.mean(1)
        share = brightness / (brightness.sum() + other_light)
        clusters = [points]
        while len(clusters) < most:
            errors = [share[cluster].sum() * self.merged(cluster).radius for cluster in clusters]
            if max(errors) < _LEAST_ERROR:
                break
            cluster = clusters.pop(int(np.argmax(errors)))
            offsets = self.directions[cluster] - self.directions[cluster].mean(0)
            longest_axis = np.linalg.eigh(offsets.T @ offsets).eigenvectors[:, -1]
            is_ahead = offsets @ longest_axis > 0
            clusters += [cluster[is_ahead], cluster[~is_ahead]]
        return sorted(clusters, key=len, reverse=True)

    def merged(self, cluster: Cluster) -> DirectionalLight:
        """Return one light that equals a `cluster` on any surface which sees all its points."""
        mean = self.directions[cluster].mean(0)
        length = float(np.linalg.norm(mean))
        direction = mean / max(length, 1e-12)
        irradiance = self.irradiances[cluster].sum(0) * length
        radius = math.sqrt(max(1 - length**2, 0))
        return DirectionalLight(tuple(direction.tolist()), tuple(irradiance.tolist()), radius)


def _edge_heights(rows: Array, height: int) -> Array:
    """Return the y of the directions at fractional `rows` of a map."""
    return np.asarray(np.cos(np.clip(rows * math.pi / (height - 1), 0, math.pi)))


def solid_angles(height: int, width: int) -> Array:
    """Return the solid angle of one texel in each row of a map, as (H, 1)."""
    edges = _edge_heights(np.arange(height + 1, dtype=np.float64) - 0.5, height)
    return np.asarray(-np.diff(edges)[:, None] * 2 * math.pi / width)


def _spherical_mean(values: Texels) -> float:
    """Return the mean of an (H, W) map over all directions."""
    row_angles = solid_angles(len(values), 1)[:, 0]
    return float((values.mean(1, np.float64) * row_angles).sum()) / (4 * math.pi)


def ceiling_of(texels: Texels) -> float:
    """Return the brightness above which light counts as lamps. With no lamps it is infinite."""
    brightness = texels.mean(2)
    mean = _spherical_mean(brightness)
    mean_without_lamps = _spherical_mean(np.minimum(brightness, _CEILING * mean))
    ceiling = _CEILING * mean_without_lamps

    lamp_light = _spherical_mean((brightness - ceiling).clip(0))
    return ceiling if lamp_light > _LEAST_SHARE * mean else math.inf


def excess_over(texels: Texels, ceiling: float) -> Texels:
    """Return the lamps' part of each texel. It has the texel's hue."""
    ambient_share = ceiling / np.maximum(texels.mean(2, keepdims=True), ceiling)
    excess: Texels = texels * (1 - ambient_share)
    return excess


def lamp_points(excess: Texels, turn: float) -> LampPoints:
    """Draw stratified points from the lamps' light, in a sky that is turned by whole `turn`s."""
    height, width = excess.shape[:2]
    rows, columns = np.nonzero(excess.any(2))
    power = excess[rows, columns] * solid_angles(height, width)[rows]

    index = np.arange(_POINTS)
    running_power = np.cumsum(power.sum(1))
    chosen = np.searchsorted(running_power, (index + 0.5) / _POINTS * running_power[-1])

    # Each point lies somewhere within its texel.
    down = index * R2_STEPS[0] % 1
    across = index * R2_STEPS[1] % 1
    top = _edge_heights(rows[chosen] - 0.5, height)
    bottom = _edge_heights(rows[chosen] + 0.5, height)
    y = top + down * (bottom - top)
    longitude = 2 * math.pi * ((columns[chosen] + across) / width - turn)
    ring = np.sqrt(1 - y * y)
    directions = np.stack([ring * np.sin(longitude), y, -ring * np.cos(longitude)], 1)

    hues = power[chosen] / power[chosen].sum(1, keepdims=True)
    return LampPoints(directions, hues * power.sum(0) / hues.sum(0).clip(1e-30))


def _blurred_on_sphere(texels: Array) -> Array:
    """Blur a map by a Gaussian of `GLINT_WIDTH`."""
    from scipy.ndimage import gaussian_filter1d

    height, width = texels.shape[:2]
    areas = solid_angles(height, width)[..., None]
    rows_wide = GLINT_WIDTH * (height - 1) / math.pi
    blurred = gaussian_filter1d(texels * areas, rows_wide, 0)
    blurred /= gaussian_filter1d(areas, rows_wide, 0)

    for row in np.flatnonzero(blurred.any((1, 2))):
        ring = max(math.sin(row * math.pi / (height - 1)), GLINT_WIDTH / 2)
        columns_wide = GLINT_WIDTH * width / (2 * math.pi * ring)
        blurred[row] = gaussian_filter1d(blurred[row], columns_wide, 0, mode="wrap")
    return np.asarray(blurred)


def _pooled(texels: Texels, factor: int) -> Array:
    """Average a map over squares of `factor` texels."""
    height, width = texels.shape[:2]
    sums = np.add.reduceat(texels, np.arange(0, height, factor), 0)
    sums = np.add.reduceat(sums, np.arange(0, width, factor), 1)
    return np.asarray(sums / factor**2, np.float64)


def _small_lamps(excess: Texels, factor: int, window: int) -> Texels:
    """Return what a morphological opening removes, by a `window` of texels pooled by `factor`."""
    from scipy.ndimage import grey_dilation, grey_opening

    height, width = excess.shape[:2]
    large = grey_opening(_pooled(excess, factor).mean(2), (window, window), mode="wrap")
    large = 2 * grey_dilation(large, (window, window), mode="wrap")  # with room for their edges
    large = large.repeat(factor, 0).repeat(factor, 1)[:height, :width, None].astype(np.float32)

    large_share = large / np.maximum(excess.mean(2, keepdims=True), large + 1e-30)
    small: Texels = np.where(excess > 0, excess * (1 - large_share), 0)
    return small


def widening(excess: Texels) -> Texels:
    """Return what to add to a sky so that no lamp is smaller than the sun's glint. It sums to 0.

    Only the small lamps are blurred, so a large one keeps its sharp edge.
    """
    from scipy.ndimage import zoom

    height, width = excess.shape[:2]
    factor = math.ceil(width / _WIDEST)
    glint_rows = round(2 * GLINT_WIDTH * math.ceil(height / factor) / math.pi)
    if glint_rows < 2:
        return np.zeros_like(excess)
    small = _small_lamps(excess, factor, window=glint_rows | 1)
    if not small.any():
        return np.zeros_like(excess)

    widened = _blurred_on_sphere(_pooled(small, factor)).astype(np.float32)
    if factor > 1:
        widened = zoom(widened, (factor, factor, 1), order=1, mode="nearest", grid_mode=True)
    widened = widened[:height, :width]

    gain = _spherical_mean(small.mean(2)) / _spherical_mean(widened.mean(2))
    change: Texels = widened * np.float32(gain) - small
    return change
