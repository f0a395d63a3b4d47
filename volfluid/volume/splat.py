"""From particles to a volume.

1. The particles are spread on a coarse grid and blurred. Dividing by the share of the blur that
   walls and solids leave open makes the liquid meet them flat.
2. A blur erases sheets, threads and droplets. Where the blurred field shows that the liquid is
   thin, its particles are stamped again with anisotropic kernels, and those take over.
3. A blur also shrinks what is convex. So the volume inside the surface is compared with that of
   the particles, place by place, and the fill is shifted by the difference. A single level for the
   whole liquid would conserve the volume too, but would let a splash move calm water far away.
4. The fill is cut off at the tank's walls, and a little inside the solids, which leaves them wet.
"""

import math

import torch
from torch import Tensor

from volfluid.core.errors import InputError
from volfluid.core.limits import MOST_BRICKS, require_memory
from volfluid.core.particles import Particles, local_origin, require_spacing
from volfluid.core.runtime import Backend, floats
from volfluid.core.tensors import smoothstep
from volfluid.scene.schema import Scene
from volfluid.solids.obstacles import Obstacles
from volfluid.solids.shapes import Array
from volfluid.volume import confines
from volfluid.volume.anisotropy import fit_kernels
from volfluid.volume.bricks import BRICK, REACH, Bricks, blur
from volfluid.volume.coarse import Refinement, child_ranges, gradient_length, padded
from volfluid.volume.fine import MOST_SHIFT, Fine, Thin
from volfluid.volume.fine_kernels import CompiledFine
from volfluid.volume.stamps import deposit, sample, stamp_ellipsoids
from volfluid.volume.volume import Volume

# Thickness is the blurred fill plus its scaled slope. At the surface of deep liquid it is 1, for a
# sheet two particles thick 0.7, and for a droplet 0.03.
_THIN, _THICK, _BURIED = 0.55, 0.9, 1.05
_BALANCE_RANGE = 2.6  # spacings: the blur within which volume is conserved
_DROPLET_FILL = 0.1  # a blurred fill below this means threads and drops
_CUT = 1.4  # of a droplet's volume, per squared voxel


def splat_particles(particles: Particles, scene: Scene, poses: Array, backend: Backend) -> Volume:
    """Return the volume of `particles` among the scene's solids in their (S, 4, 4) `poses`."""
    surface, positions = scene.surface, particles.positions
    spacing = scene.fluid.spacing or (require_spacing(particles) if len(particles) else 1.0)
    cell = spacing / surface.cells_per_spacing
    ratio = 2 ** round(math.log2(surface.cells_per_spacing))
    anchor = local_origin(positions, BRICK * ratio * cell)
    x = (positions - anchor) / spacing
    x = floats(x) if backend == "compiled" else x.to(positions.dtype)
    if len(x) == 0:
        nothing = Bricks(particles.ids)
        return Volume(cell, surface.level, anchor, nothing, x.new_zeros((0, *[BRICK] * 3)), nothing)
    farthest = (REACH - 16) * BRICK * cell
    if float(x.detach().abs().max()) * spacing > farthest:
        raise InputError(
            f"particle {int(x.abs().amax(1).argmax())} lies over {farthest:.3g} m from the others, "
            "farther than a volume reaches at this spacing; remove it"
        )
    obstacles = Obstacles.of(scene, spacing, anchor.cpu().numpy()).posed(poses)
    work = _Splat(x, scene, ratio, obstacles, backend)
    return Volume(cell, surface.level, anchor, *work.fill())


def _require_room(bricks: int, copies: int) -> None:
    cure = "lower surface.cells_per_spacing, or check that fluid.spacing is not too small"
    if bricks > MOST_BRICKS:
        raise InputError(
            f"the volume needs {bricks:,} bricks, over the limit of {MOST_BRICKS:,}; {cure}"
        )
    require_memory(4 * BRICK**3 * copies * bricks, f"a volume of {bricks:,} bricks", cure)


class _Splat:
    """The steps above, in particle spacings. Making one does the first."""

    def __init__(
        self, x: Tensor, scene: Scene, ratio: int, obstacles: Obstacles, backend: Backend
    ) -> None:
        self.x, self.ratio, self.obstacles, self.backend = x, ratio, obstacles, backend
        self.level, self.smoothing = scene.surface.level, scene.surface.smoothing
        self.voxel = 1 / scene.surface.cells_per_spacing
        self.coarse_voxel = coarse_voxel = ratio * self.voxel

        self.points = x / coarse_voxel
        half_bricks = Bricks.at((self.points.detach() / (BRICK / 2)).floor().long())
        middles = (half_bricks.coords + 0.5) * (BRICK / 2)
        self.coarse = Bricks.covering(middles - BRICK / 2, middles + BRICK / 2)
        _require_room(len(self.coarse), 20)
        self.mass = deposit(self.coarse, self.points, backend) / coarse_voxel**3
        smooth = blur(self.coarse, self.mass, self.smoothing / coarse_voxel)
        self.sigma = math.hypot(self.smoothing, coarse_voxel / 2)  # with the B-spline's own width
        if confines.has_tank(obstacles) or obstacles.solids:
            # A particle stands for a cube of liquid, whose variance is 1/12.
            sigma = math.sqrt(self.sigma**2 - 1 / 12)
            open_share = confines.open_share(obstacles, self.coarse, coarse_voxel, sigma)
            smooth = smooth / open_share.clamp_min(0.02)
        self.smooth, self.padded_smooth = smooth, padded(self.coarse, smooth, backend)

    def _thickness(self) -> Tensor:
        slope = gradient_length(self.padded_smooth) * (self.sigma / self.coarse_voxel)
        deep = smoothstep(self.smooth, 0.7, 0.95)  # where the slope fades, but all is thick
        return self.smooth + math.sqrt(math.pi / 2) * slope + 0.2 * deep

    def _choose_bricks(self, stamped: Bricks | None) -> tuple[Bricks, Bricks]:
        """Return the bricks near the surface, and those deep inside."""
        coords, least, most = child_ranges(self.coarse, self.padded_smooth, self.ratio)
        wet = most > self.level / 2
        coords, deep = coords[wet], least[wet] > (1 + self.level) / 2
        beyond, near = confines.classify(self.obstacles, coords, self.voxel)
        varying = coords[(near | ~deep) & ~beyond]
        if stamped is not None:
            varying = torch.cat([varying, stamped.coords])
        fine, inner = Bricks.at(varying), coords[deep & ~near]
        return fine, Bricks.at(inner[fine.find(inner) == len(fine)])

    def _shift(self, enclosed: Tensor, refinement: Refinement) -> Tensor:
        """Return the shift at which the surface encloses the particles' volume."""
        deep = (self.smooth > 0.5).to(enclosed)
        less, inside, more = (refinement.coarsened(part, deep) for part in enclosed.unbind(4))
        # Flat triangles cut into a droplet, by a share that goes as the voxel squared.
        kept = 1 - min(_CUT * self.voxel**2, 0.5) * (1 - self.smooth / _DROPLET_FILL).clamp(0, 1)
        parts = self.mass - kept * inside, inside - less, more - inside
        lack, loss, gain = (
            blur(self.coarse, part, _BALANCE_RANGE / self.coarse_voxel) for part in parts
        )
        slope, bend = (gain + loss) / 2 + 2e-4, (gain - loss) / 2  # of a parabola through the three
        share = (2 * lack / (slope + (slope**2 + 4 * bend * lack).clamp_min(1e-12).sqrt())).clamp(
            -1, 1
        )
        return padded(self.coarse, MOST_SHIFT * share, self.backend)

    def _thin(self) -> Thin | None:
        thickness = self._thickness()
        share = 1 - smoothstep(
            sample(self.coarse, thickness, self.points, self.backend), _THICK, _BURIED
        )
        chosen = (share > 0).nonzero()[:, 0]
        if len(chosen) == 0:
            return None
        kernels = fit_kernels(self.x, self.x[chosen], share[chosen], 1 / self.voxel, self.backend)
        bricks = Bricks.covering(kernels.centre - kernels.extent, kernels.centre + kernels.extent)
        _require_room(len(bricks), 4)
        weight = padded(self.coarse, 1 - smoothstep(thickness, _THIN, _THICK), self.backend)
        return Thin(bricks, stamp_ellipsoids(bricks, kernels, self.backend), weight)

    def fill(self) -> tuple[Bricks, Tensor, Bricks]:
        """Return the bricks that vary, their fill, and the bricks that are full."""
        thin = self._thin()
        bricks, full = self._choose_bricks(thin.bricks if thin else None)
        _require_room(len(bricks), 6)
        kind = CompiledFine if self.backend == "compiled" else Fine
        fine = kind(self.coarse, bricks, self.ratio, self.voxel, self.obstacles)
        fill = fine.draft(self.padded_smooth, thin)
        slope = 1 / (math.sqrt(2 * math.pi) * max(self.sigma, 1.5))  # that of the liquid's own edge
        shift = (
            self._shift(fine.enclosed(fill), fine.refinement)
            if self.smoothing
            else 0 * self.padded_smooth
        )
        return bricks, fine.finish(fill, shift, self.level, slope), full
