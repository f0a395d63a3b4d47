"""The splat's work on the volume's own voxels, in plain torch. `CompiledFine` fuses it in kernels.

Lengths are in particle spacings.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.solids.obstacles import Obstacles
from volfluid.volume.bricks import BRICK, Bricks
from volfluid.volume.padding import pad_bricks
from volfluid.volume.splatting import boundaries
from volfluid.volume.splatting.refinement import Refinement

MOST_SHIFT = 0.18
# The fills that a shift of minus that, of none and of plus that takes to the surface.
LEVELS = tuple(0.5 - 2 * s / (1 + (1 + 16 * s * s) ** 0.5) for s in (-MOST_SHIFT, 0.0, MOST_SHIFT))
FAINT = 0.15  # a voxel with less fill is outside, however steep the slope
DROPLET_FILL = 0.1  # a blurred fill below this means threads and drops
FILLET = 0.16  # of the soft maximum of thin and thick liquid, where a jet meets the pool
WET_DEPTH = 0.15  # that the liquid reaches into a solid


class Thin(NamedTuple):
    """Sheets, threads and droplets."""

    bricks: Bricks
    fill: Tensor  # on those bricks
    weight: Tensor  # padded coarse values: how far they take over from the blurred fill


class Fine:
    """Refines the coarse fill onto the volume's bricks, and corrects it there."""

    def __init__(
        self, coarse: Bricks, bricks: Bricks, ratio: int, voxel: float, obstacles: Obstacles
    ) -> None:
        self.coarse, self.bricks, self.ratio = coarse, bricks, ratio
        self.voxel, self.obstacles = voxel, obstacles

    @functools.cached_property
    def refinement(self) -> Refinement:
        return Refinement(self.coarse, self.bricks, self.ratio)

    @functools.cached_property
    def _clearance(self) -> Tensor:
        clearance = boundaries.tank_distance(self.obstacles, self.bricks, self.voxel)
        near, to_solid = boundaries.solid_distance(self.obstacles, self.bricks, self.voxel)
        clearance[near] = clearance[near].minimum(to_solid + WET_DEPTH)
        return clearance

    def draft(self, smooth: Tensor, thin: Thin | None) -> Tensor:
        """Return the fill from the padded coarse `smooth`, and from the thin liquid."""
        fill = self.refinement.refine(smooth)
        if thin is None:
            return fill
        slots = self.bricks.slots(thin.bricks.keys)
        weight = Refinement(self.coarse, thin.bricks, self.ratio).refine(thin.weight)
        ahead = thin.fill - fill[slots]
        excess = (ahead + (ahead**2 + FILLET * thin.fill * fill[slots].abs() + 1e-12).sqrt()) / 2
        return fill.index_put((slots,), fill[slots] + weight * excess)

    def _enclosed(self, fill: Tensor) -> Tensor:
        """Return the share of each coarse voxel that is above each of the `LEVELS`.

        A voxel's share follows from the slope toward the surface, as in marching cubes.
        """
        around = pad_bricks(fill, self.bricks.neighbours, "torch")[:, 1:, 1:, 1:]
        held = pad_bricks(torch.ones_like(fill), self.bricks.neighbours, "torch")[:, 1:, 1:, 1:]
        squares, inner = torch.full_like(fill, 1e-6), [slice(None), *[slice(1, 1 + BRICK)] * 3]
        for axis in (1, 2, 3):
            sides = [(*inner[:axis], slice(at, at + BRICK), *inner[axis + 1 :]) for at in (0, 2)]
            before, after = (
                held[side] * (around[side] - fill) * (0.5 - fill).sign() for side in sides
            )
            squares = squares + before.maximum(after).clamp_min(0) ** 2
        room = (0.5 + self._clearance / self.voxel).clamp(0, 1) * (fill > FAINT)
        shares = ((0.5 + (fill - level) * squares.rsqrt()).clamp(0, 1) for level in LEVELS)
        return torch.stack([self.refinement.means(room * share) for share in shares], 4)

    def balance(self, fill: Tensor, mass: Tensor, smooth: Tensor, cut: float) -> Tensor:
        """Return three volumes for each coarse voxel: `lack`, `loss` and `gain`.

        They are the particles' volume less what the surface encloses, what it would enclose less at
        the lowest shift, and what it would enclose more at the highest.
        Flat triangles will `cut` that share off a droplet.
        """
        enclosed = self._enclosed(fill)
        deep = (smooth > 0.5).to(enclosed)
        less, inside, more = (self.refinement.coarsened(part, deep) for part in enclosed.unbind(4))
        kept = 1 - cut * (1 - smooth / DROPLET_FILL).clamp(0, 1)
        return torch.stack([mass - kept * inside, inside - less, more - inside])

    def finish(self, fill: Tensor, shift: Tensor, level: float, slope: float) -> Tensor:
        """Apply the padded coarse `shift` at the surface, and cut the fill at the boundaries."""
        bounded = fill.clamp(0, 1)
        fill = torch.addcmul(fill, self.refinement.refine(shift), 4 * bounded * (1 - bounded))
        return fill.minimum(level + slope * self._clearance).clamp(0, 1)
