"""The splat's work on the volume's own voxels, in plain torch.

`CompiledFineGrid` does it in kernels. Lengths are in particle spacings.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.volume.bricks import BRICK, Bricks
from volfluid.volume.padding import APRON, pad_bricks
from volfluid.volume.splatting.boundaries import solid_distance, tank_distance
from volfluid.volume.splatting.coarse import CoarseGrid
from volfluid.volume.splatting.refinement import GridTransfer

# An *offset* s takes a fill f to f + 4 s f (1 - f), so that 0 and 1 stay. Below ¼ it keeps their
# order.
MAX_OFFSET = 0.18


def _fill_taken_to_half(offset: float) -> float:
    """Solve the quadratic f + 4 s f (1 - f) = ½ for f, in a form that holds at s = 0 too."""
    return 0.5 - 2 * offset / (1 + float((1 + 16 * offset * offset) ** 0.5))


OFFSET_LEVELS = tuple(_fill_taken_to_half(offset) for offset in (-MAX_OFFSET, 0.0, MAX_OFFSET))
# The next four are tuned, and derive from nothing. tests/volume/splatting bounds their effect.
MIN_FILL = 0.15  # a voxel with less counts as wholly outside, however steep the slope
DROPLET_FILL = 0.1  # a blurred fill below this means threads and drops
FILLET = 0.16  # rounds the maximum of thin and bulk liquid, as where a jet meets the pool
WET_DEPTH = 0.15  # how far the liquid reaches into a solid, so that no air lies between them
MIN_SQUARED_SLOPE = 1e-6  # of the fill, per voxel, which is divided by


class ThinLiquid(NamedTuple):
    """Sheets, threads and droplets, as their anisotropic kernels give them."""

    bricks: Bricks  # of the fine grid
    fill: Tensor  # on those bricks
    padded_weight: Tensor  # on the coarse grid: how far this takes over from the blurred fill


def meshed_fraction(blurred: Tensor, tessellation_loss: float) -> Tensor:
    """Return how much of the volume within the surface its flat triangles will enclose.

    They cut off nothing of a pool, and `tessellation_loss` of a lone droplet.
    """
    return 1 - tessellation_loss * (1 - blurred / DROPLET_FILL).clamp(0, 1)


class FineGrid:
    """The volume's bricks in which the fill varies, and the steps that work on their voxels."""

    def __init__(self, coarse: CoarseGrid, bricks: Bricks, voxel_size: float) -> None:
        self.coarse_bricks = coarse.bricks
        self.ratio = coarse.ratio
        self.obstacles = coarse.obstacles
        self.bricks = bricks
        self.voxel_size = voxel_size

    @functools.cached_property
    def _transfer(self) -> GridTransfer:
        return GridTransfer(self.coarse_bricks, self.bricks, self.ratio)

    @functools.cached_property
    def _clearance(self) -> Tensor:
        """How far the liquid may reach beyond each voxel: negative in a wall or a solid."""
        clearance = tank_distance(self.obstacles, self.bricks, self.voxel_size)
        near, to_solid = solid_distance(self.obstacles, self.bricks, self.voxel_size)
        clearance[near] = clearance[near].minimum(to_solid + WET_DEPTH)
        return clearance

    def blend(self, padded_blurred: Tensor, thin: ThinLiquid | None) -> Tensor:
        """Return the coarse blurred fill at the fine voxels, raised to that of the thin liquid."""
        fill = self._transfer.refine(padded_blurred)
        if thin is None:
            return fill
        slots = self.bricks.slots(thin.bricks.keys)
        weight = GridTransfer(self.coarse_bricks, thin.bricks, self.ratio).refine(
            thin.padded_weight
        )

        # A smooth max(thin - bulk, 0), which is exact where either is 0.
        difference = thin.fill - fill[slots]
        rounded = (difference**2 + FILLET * thin.fill * fill[slots].abs() + 1e-12).sqrt()
        excess = (difference + rounded) / 2
        return fill.index_put((slots,), fill[slots] + weight * excess)

    def _squared_slope(self, fill: Tensor) -> Tensor:
        """Return the fill's squared slope per voxel, from one-sided differences toward 0.5.

        Those are the differences that marching cubes interpolates along.
        """
        padded = pad_bricks(fill, self.bricks.neighbours, "torch")
        is_stored = pad_bricks(torch.ones_like(fill), self.bricks.neighbours, "torch")
        toward_surface = (0.5 - fill).sign()

        def change_toward(axis: int, step: int) -> Tensor:
            starts = (APRON + (step if other == axis else 0) for other in range(3))
            neighbour = (slice(None), *(slice(start, start + BRICK) for start in starts))
            return is_stored[neighbour] * (padded[neighbour] - fill) * toward_surface

        squared = torch.full_like(fill, MIN_SQUARED_SLOPE)
        for axis in range(3):
            steeper = change_toward(axis, -1).maximum(change_toward(axis, 1))
            squared = squared + steeper.clamp_min(0) ** 2
        return squared

    def volume_balance(
        self, fill: Tensor, target_volume: Tensor, blurred: Tensor, tessellation_loss: float
    ) -> Tensor:
        """Return the deficit, the loss and the gain of each coarse voxel, as (3, n, 8, 8, 8).

        The deficit is the `target_volume` less what the surface encloses. The loss and the
        gain are as in `CoarseGrid.solve_offset`. All are fractions of the coarse voxel.
        """
        squared_slope = self._squared_slope(fill)
        open_fraction = (0.5 + self._clearance / self.voxel_size).clamp(0, 1)
        open_fraction = open_fraction.where(fill > MIN_FILL, 0.0)
        without_children = (blurred > 0.5).to(fill)  # such a voxel is full or empty

        def enclosed_above(level: float) -> Tensor:
            # The distance from the level's surface, in voxels, tells how much of a voxel it covers.
            depth = (fill - level) * squared_slope.rsqrt()
            coverage = (0.5 + depth).clamp(0, 1)
            means = self._transfer.means(open_fraction * coverage)
            return self._transfer.coarsen(means, without_children)

        shrunk, enclosed, grown = (enclosed_above(level) for level in OFFSET_LEVELS)
        deficit = target_volume - meshed_fraction(blurred, tessellation_loss) * enclosed
        return torch.stack([deficit, enclosed - shrunk, grown - enclosed])

    def offset_and_clip(
        self, fill: Tensor, padded_offset: Tensor, level: float, slope: float
    ) -> Tensor:
        """Apply the coarse offset, and cut the fill off at the walls and the solids.

        There it falls through `level` with this `slope` per spacing. `fill` may be overwritten.
        """
        bounded = fill.clamp(0, 1)
        offset = self._transfer.refine(padded_offset)
        fill = torch.addcmul(fill, offset, 4 * bounded * (1 - bounded))
        return fill.minimum(level + slope * self._clearance).clamp(0, 1)
