"""The splat's work on a coarse grid, in plain torch. `CompiledCoarse` fuses it in kernels.

A coarse voxel is about one particle spacing wide and holds `ratio`³ of the volume's voxels, so each
coarse brick holds `ratio`³ of the volume's bricks, its children. Lengths are in particle spacings.
"""

import math

import torch
from torch import Tensor

from volfluid.core.maths.tensors import lattice, smoothstep
from volfluid.core.runtime import Backend
from volfluid.core.transfer import constant
from volfluid.solids.obstacles import Obstacles
from volfluid.volume.bricks import BRICK, Bricks, keys_of, with_constants
from volfluid.volume.padding import APRON, pad_bricks
from volfluid.volume.splatting import boundaries

# Thickness is the blurred fill plus its scaled slope. At the surface of deep liquid it is 1, for a
# sheet two particles thick 0.7, and for a droplet 0.03.
THIN, THICK = 0.55, 0.9
DEEP, DEEP_BONUS = (0.7, 0.95), 0.2  # the fills at which the slope fades, but all is thick
LEAST_SLOPE = 2e-4  # of the enclosed volume against the shift
RATIOS = 1, 2, 4, 8


def gaussian_taps(sigma: float) -> tuple[float, ...]:
    """Return the weights of a blur of `sigma` voxels, cut off at one brick."""
    taps = [math.exp(-0.5 * (offset / sigma) ** 2) for offset in range(-BRICK, BRICK + 1)]
    return tuple(tap / sum(taps) for tap in taps)


class Coarse:
    """Values are (n, 8, 8, 8), or (n, 12, 12, 12) where they are called padded."""

    backend: Backend = "torch"

    def __init__(self, bricks: Bricks, ratio: int, voxel: float, obstacles: Obstacles) -> None:
        self.bricks, self.ratio, self.voxel, self.obstacles = bricks, ratio, voxel, obstacles

    def padded(self, values: Tensor) -> Tensor:
        return pad_bricks(values, self.bricks.neighbours, self.backend)

    def blur(self, values: Tensor, sigma: float) -> Tensor:
        """Blur by a Gaussian. Absent bricks count as 0."""
        if sigma < 0.1 * self.voxel:
            return values
        taps = constant(gaussian_taps(sigma / self.voxel), values.device, values.dtype)
        return self._blurred(values, taps)

    def _blurred(self, values: Tensor, taps: Tensor) -> Tensor:
        for step in (9, 3, 1):
            values = self._blur_first_axis(values, taps, step)
        return values

    def _blur_first_axis(self, values: Tensor, taps: Tensor, step: int) -> Tensor:
        """That axis comes out last, so three turns bring the axes back in order.

        Its neighbours lie `step` apart among the 27 around a brick.
        """
        line = self.bricks.neighbours.view(-1, 27)[:, 13 - step : 14 + step : step]
        rows = with_constants(values, 0.0)[line].view(-1, 3 * BRICK, BRICK**2)
        matrix = torch.stack([torch.nn.functional.pad(taps, (i, 7 - i)) for i in range(BRICK)], 1)
        return (rows.mT @ matrix).view_as(values)

    def _shares(self, sigma: float) -> tuple[Tensor, Tensor]:
        return boundaries.shares(self.obstacles, self.bricks, self.voxel, sigma)

    def open_share(self, sigma: float) -> Tensor:
        """Return the share of a Gaussian of `sigma` around each voxel that nothing solid fills."""
        tank, solid = self._shares(sigma)
        if not self.obstacles.solids:
            return tank
        return tank - self.blur(solid, math.sqrt(max(sigma**2 - self.voxel**2 / 12, 0.0)))

    def thickness(self, smooth: Tensor, reach: float) -> tuple[Tensor, Tensor]:
        """Return the thickness, and how far thin liquid takes over, from the padded `smooth`.

        The slope counts over `reach` voxels.
        """
        here, before, after = (slice(APRON + shift, APRON + shift + BRICK) for shift in (0, -1, 1))
        x = smooth[:, after, here, here] - smooth[:, before, here, here]
        y = smooth[:, here, after, here] - smooth[:, here, before, here]
        z = smooth[:, here, here, after] - smooth[:, here, here, before]
        own, slope = smooth[:, here, here, here], (x * x + y * y + z * z + 1e-12).sqrt() / 2
        thickness = own + reach * slope + DEEP_BONUS * smoothstep(own, *DEEP)
        return thickness, 1 - smoothstep(thickness, THIN, THICK)

    def children(self, smooth: Tensor, level: float, stamped: Bricks) -> tuple[Bricks, Bricks]:
        """Return the children that vary, with the `stamped` bricks, and the others that are full.

        A child is full if the padded `smooth` is high all around it, and nothing solid is near.
        """
        low = high = smooth.detach()[:, 1:-1, 1:-1, 1:-1]
        ratio, width = self.ratio, BRICK // self.ratio
        for axis in (1, 2, 3):
            low = low.unfold(axis, width + 2, width).amin(-1)
            high = high.unfold(axis, width + 2, width).amax(-1)
        coords = self.bricks.coords[:, None] * ratio + lattice((ratio,) * 3, smooth.device)
        wet = (high > level / 2).reshape(coords.shape[:2])
        beyond, near = boundaries.classify(self.obstacles, coords[wet], self.voxel / ratio)
        deep, keys = (low.reshape(wet.shape)[wet] > (1 + level) / 2) & ~near, keys_of(coords[wet])
        varying = Bricks(torch.cat([keys[~(deep | beyond)], stamped.keys]).unique())
        return varying, Bricks(keys[deep & (varying.slots(keys) == len(varying))].unique())

    def shift(self, lack: Tensor, loss: Tensor, gain: Tensor, most: float) -> Tensor:
        """Return the shift that makes up the `lack`, by a parabola through the three."""
        slope, bend = (gain + loss) / 2 + LEAST_SLOPE, (gain - loss) / 2
        root = (slope**2 + 4 * bend * lack).clamp_min(1e-12).sqrt()
        return most * (2 * lack / (slope + root)).clamp(-1, 1)
