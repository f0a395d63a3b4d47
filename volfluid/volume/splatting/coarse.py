"""The splat's work on its coarse grid, in plain torch. `CompiledCoarseGrid` does it in kernels.

A coarse voxel is about one particle spacing wide and holds `ratio`³ of the volume's voxels. So each
coarse brick holds `ratio`³ of the volume's bricks, its *children*. Lengths are in spacings.
"""

import math

import torch
from torch import Tensor

from volfluid.core.maths.tensors import lattice, smoothstep
from volfluid.core.pytorch.transfer import constant
from volfluid.core.runtime import Backend
from volfluid.solids.obstacles import Obstacles
from volfluid.volume.bricks import (
    BRICK,
    NEIGHBOUR_STRIDES,
    NEIGHBOURHOOD,
    OWN_PLACE,
    Bricks,
    keys_of,
    with_constants,
)
from volfluid.volume.padding import APRON, pad_bricks
from volfluid.volume.splatting.boundaries import boundary_fractions, classify_bricks

RATIOS = 1, 2, 4, 8  # the powers of two that divide a brick's edge

# *Bulkiness* is a score: the blurred fill plus its slope times the blur's reach. At the surface of
# deep liquid it is 1, for a sheet two particles thick 0.7, and for a droplet 0.03. The ellipsoids
# count fully below THIN, and not at all above BULKY, which lie either side of that sheet.
THIN = 0.55
BULKY = 0.9
# Below the surface the slope fades before the fill reaches 1. So that the liquid does not seem thin
# there, its bulkiness gains a bonus as the fill rises through this range.
DEEP_FILLS = 0.7, 0.95
DEEP_BONUS = 0.2
# Is added to the slope of the enclosed volume against the offset, which is 0 far from the surface.
MIN_VOLUME_SLOPE = 2e-4
_MIN_BLUR = 0.1  # voxels: a narrower Gaussian gives the neighbours less than 1e-21


def gaussian_taps(sigma: float) -> tuple[float, ...]:
    """Return the 17 weights of a blur of `sigma` voxels, which is cut off at one brick."""
    taps = [math.exp(-0.5 * (offset / sigma) ** 2) for offset in range(-BRICK, BRICK + 1)]
    total = sum(taps)
    return tuple(tap / total for tap in taps)


def thin_weight(bulkiness: Tensor) -> Tensor:
    """Return how far the anisotropic kernels take over from the blurred fill, from 0 to 1."""
    return 1 - smoothstep(bulkiness, THIN, BULKY)


class CoarseGrid:
    """The coarse bricks, and the filters on them.

    Values are (n, 8, 8, 8), or (n, 12, 12, 12) where they are called padded.
    """

    backend: Backend = "torch"

    def __init__(self, bricks: Bricks, ratio: int, voxel_size: float, obstacles: Obstacles) -> None:
        self.bricks = bricks
        self.ratio = ratio
        self.voxel_size = voxel_size
        self.obstacles = obstacles

    def pad(self, values: Tensor) -> Tensor:
        return pad_bricks(values, self.bricks.neighbours, self.backend)

    def blur(self, values: Tensor, sigma: float) -> Tensor:
        """Blur by a Gaussian of `sigma` spacings. Absent bricks count as 0."""
        if sigma < _MIN_BLUR * self.voxel_size:
            return values
        taps = constant(gaussian_taps(sigma / self.voxel_size), values.device, values.dtype)
        return self._convolve(values, taps)

    def _convolve(self, values: Tensor, taps: Tensor) -> Tensor:
        """Convolve with the `taps` along each axis.

        Each pass works along the first axis and leaves it last, so three restore their order.
        """
        # Column i has the weights of three bricks' voxels in a line, for voxel i of the middle one.
        columns = [torch.nn.functional.pad(taps, (i, BRICK - 1 - i)) for i in range(BRICK)]
        matrix = torch.stack(columns, 1)
        neighbours = self.bricks.neighbours.view(-1, NEIGHBOURHOOD)
        for stride in NEIGHBOUR_STRIDES:
            in_line = neighbours[:, OWN_PLACE - stride : OWN_PLACE + stride + 1 : stride]
            planes = with_constants(values, 0.0)[in_line].view(-1, 3 * BRICK, BRICK**2)
            values = (planes.mT @ matrix).view_as(values)
        return values

    def _boundary_fractions(self, sigma: float) -> tuple[Tensor, Tensor]:
        return boundary_fractions(self.obstacles, self.bricks, self.voxel_size, sigma)

    def open_fraction(self, sigma: float) -> Tensor:
        """Return how much of a Gaussian around each voxel is within the tank and not in a solid."""
        tank_fraction, solid_fraction = self._boundary_fractions(sigma)
        if not self.obstacles.solids:
            return tank_fraction
        # The solid's fraction is a mean over the voxel, which has a variance of its own.
        remaining_variance = max(sigma**2 - self.voxel_size**2 / 12, 0.0)
        return tank_fraction - self.blur(solid_fraction, math.sqrt(remaining_variance))

    def bulkiness(self, padded_fill: Tensor, reach: float) -> tuple[Tensor, Tensor]:
        """Return the blurred fill's bulkiness and its `thin_weight`. `reach` is in voxels."""
        here, before, after = (slice(APRON + step, APRON + step + BRICK) for step in (0, -1, 1))
        dx = padded_fill[:, after, here, here] - padded_fill[:, before, here, here]
        dy = padded_fill[:, here, after, here] - padded_fill[:, here, before, here]
        dz = padded_fill[:, here, here, after] - padded_fill[:, here, here, before]
        fill = padded_fill[:, here, here, here]
        slope = (dx * dx + dy * dy + dz * dz + 1e-12).sqrt() / 2
        bulkiness = fill + reach * slope + DEEP_BONUS * smoothstep(fill, *DEEP_FILLS)
        return bulkiness, thin_weight(bulkiness)

    def select_fine_bricks(
        self, padded_fill: Tensor, level: float, thin: Bricks
    ) -> tuple[Bricks, Bricks]:
        """Choose the children in which the fill varies, with all `thin` ones, and the full ones.

        A child is left out if the blurred fill stays below half the level around it. It is full if
        that stays above halfway from the level to 1, and no wall or solid is near.
        """
        width = BRICK // self.ratio  # of a child, in coarse voxels
        lowest = padded_fill.detach()[:, 1:-1, 1:-1, 1:-1]
        highest = lowest
        for axis in (1, 2, 3):
            lowest = lowest.unfold(axis, width + 2, width).amin(-1)
            highest = highest.unfold(axis, width + 2, width).amax(-1)

        offsets = lattice((self.ratio,) * 3, padded_fill.device)
        coords = self.bricks.coords[:, None] * self.ratio + offsets
        is_wet = (highest > level / 2).reshape(coords.shape[:2])
        coords = coords[is_wet]
        lowest = lowest.reshape(is_wet.shape)[is_wet]

        is_outside, is_near = classify_bricks(self.obstacles, coords, self.voxel_size / self.ratio)
        is_deep = (lowest > (1 + level) / 2) & ~is_near
        keys = keys_of(coords)
        varying = Bricks(torch.cat([keys[~(is_deep | is_outside)], thin.keys]).unique())
        is_full = is_deep & (varying.slots(keys) == len(varying))
        return varying, Bricks(keys[is_full].unique())

    def solve_offset(
        self, deficit: Tensor, loss: Tensor, gain: Tensor, max_offset: float
    ) -> Tensor:
        """Return the offset of the fill's value that makes up each voxel's `deficit` of volume.

        The enclosed volume falls by `loss` at an offset of -`max_offset`, and rises by `gain` at
        +`max_offset`. In between it is taken to follow a parabola.
        """
        slope = (gain + loss) / 2 + MIN_VOLUME_SLOPE
        curvature = (gain - loss) / 2
        root = (slope**2 + 4 * curvature * deficit).clamp_min(1e-12).sqrt()
        return max_offset * (2 * deficit / (slope + root)).clamp(-1, 1)
