"""The splat's work on the volume's own voxels, in plain torch. `CompiledFine` fuses it in kernels.

Lengths are in particle spacings.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from volfluid.solids.obstacles import Obstacles
from volfluid.volume import confines
from volfluid.volume.bricks import Bricks
from volfluid.volume.coarse import Refinement

BAND = 0.3  # of fill, over which a voxel counts as partly inside the surface
FILLET = 0.16  # of the soft maximum of thin and thick liquid, where a jet meets the pool
WET_DEPTH = 0.15  # that the liquid reaches into a solid


class Thin(NamedTuple):
    """Sheets, threads and droplets."""

    bricks: Bricks
    fill: Tensor  # on those bricks
    weight: Tensor  # padded coarse values: how far they take over from the blurred fill


class Fine:
    def __init__(
        self, coarse: Bricks, bricks: Bricks, ratio: int, voxel: float, obstacles: Obstacles
    ) -> None:
        self.coarse, self.bricks, self.ratio = coarse, bricks, ratio
        self.voxel, self.obstacles = voxel, obstacles
        self.refinement = Refinement(coarse, bricks, ratio)
        self.near_solid, self.to_solid = confines.solid_distance(obstacles, bricks, voxel)

    def _clearance(self) -> Tensor:
        clearance = confines.tank_distance(self.obstacles, self.bricks, self.voxel)
        clearance[self.near_solid] = clearance[self.near_solid].minimum(self.to_solid + WET_DEPTH)
        return clearance

    def draft(self, smooth: Tensor, thin: Thin | None) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fill from the padded coarse `smooth`, and two means over each coarse voxel.

        They are the share that is inside the surface, and its growth as the fill is shifted.
        """
        fill = self.refinement.refine(smooth)
        if thin is not None:
            slots = self.bricks.find(thin.bricks.coords)
            weight = Refinement(self.coarse, thin.bricks, self.ratio).refine(thin.weight)
            ahead = thin.fill - fill[slots]
            excess = (
                ahead + (ahead**2 + FILLET * thin.fill * fill[slots].abs() + 1e-12).sqrt()
            ) / 2
            fill = fill.index_add(0, slots, weight * excess)
        t = ((fill - 0.5) / BAND + 0.5).clamp(0, 1)
        tapered = t * (0.5 + self._clearance() / self.voxel).clamp(0, 1)
        means = map(
            self.refinement.means, (tapered * t * (3 - 2 * t), tapered * (1 - t) * (6 / BAND))
        )
        return fill, next(means), next(means)

    def finish(self, fill: Tensor, shift: Tensor, level: float, slope: float) -> Tensor:
        """Apply the padded coarse `shift` at the surface, and cut the fill off at the confines."""
        bounded = fill.clamp(0, 1)
        fill = torch.addcmul(fill, self.refinement.refine(shift), 4 * bounded * (1 - bounded))
        return fill.minimum(level + slope * self._clearance()).clamp(0, 1)
